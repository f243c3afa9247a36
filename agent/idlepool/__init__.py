"""idlepool: batch jobs on idle workstations.

The names in `__all__` and the command line are public. docs/python.md and
docs/executor.md describe them. Each loads on first use, since the agent and every command import this file too.
"""

TYPE_CHECKING = False  # Even `typing` takes time to import.
if TYPE_CHECKING:
    from idlepool import classad, events
    from idlepool.protocol.ids import JobId, JobStatus
    from idlepool.submitter.api.describing import Template
    from idlepool.submitter.api.exceptions import (
        Error,
        JobError,
        MissingPackageError,
        RefusedError,
        RemoteError,
        SubmitError,
        SubmitWarning,
        UnreachableError,
    )
    from idlepool.submitter.api.jobs import Job, Submission
    from idlepool.submitter.api.pool import Pool
    from idlepool.submitter.executor.executor import Executor

__all__ = [
    "Error",
    "Executor",
    "Job",
    "JobError",
    "JobId",
    "JobStatus",
    "MissingPackageError",
    "Pool",
    "RefusedError",
    "RemoteError",
    "Submission",
    "SubmitError",
    "SubmitWarning",
    "Template",
    "UnreachableError",
    "classad",
    "events",
]
_MODULES = {
    "Executor": "submitter.executor.executor",
    "Job": "submitter.api.jobs",
    "JobId": "protocol.ids",
    "JobStatus": "protocol.ids",
    "Pool": "submitter.api.pool",
    "Submission": "submitter.api.jobs",
    "Template": "submitter.api.describing",
    "classad": "classad",
    "events": "events",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        module = import_module(f"{__name__}.{_MODULES.get(name, 'submitter.api.exceptions')}")
        globals()[name] = module if name.islower() else getattr(module, name)
        return globals()[name]

    def __dir__():
        return __all__
