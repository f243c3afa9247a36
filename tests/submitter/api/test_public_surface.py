"""These names and signatures are promised for ever. Add to them with care, and take nothing away."""

import dataclasses
import inspect
import pickle
import subprocess
import sys

import idlepool

SURFACE = """
Error < Exception
Executor < Executor
  __init__(*, packages=(), modules=(), cpus=None, memory=None, disk=None, gpus=None, commands=None, \
bring_python=True, home=None)
  map(fn, *iterables, timeout=None, chunksize=1, buffersize=None)
  shutdown(wait=True, *, cancel_futures=False)
  submit(fn, /, *args, **kwargs)
Job: id status exit_code signal reason ad
JobError < Error
  __init__(message, job, reason)
JobId: cluster proc
JobStatus: IDLE RUNNING REMOVED COMPLETED HELD SUSPENDED
MissingPackageError < Error ModuleNotFoundError
Pool < object
  __init__(home=None)
  cancel(jobs, *, reason='')
  close()
  events(jobs, *, timeout=None)
  history(jobs=None, *, constraint=None, all_users=False, limit=None)
  hold(jobs, *, reason='')
  jobs(jobs=None, *, constraint=None, all_users=False)
  machines(*, constraint=None)
  release(jobs, *, reason='')
  submit(description, *, count=None, items=None)
  wait(jobs, *, timeout=None)
RefusedError < Error
RemoteError < Error
Submission: jobs cluster
SubmitError < Error
SubmitWarning < UserWarning
Template: text
UnreachableError < Error ConnectionError
classad: ERROR UNDEFINED ClassAd ClassAdSyntaxError Expr parse
Event: job time
Evicted: job time reason
Finished: job time exit_code signal
Held: job time reason code
Released: job time
Removed: job time reason
Resumed: job time
Started: job time machine
Submitted: job time
Suspended: job time
"""


def described(module):
    for name in module.__all__:
        thing = getattr(module, name)
        if name == "classad":
            yield f"{name}: {' '.join(thing.__all__)}"
        elif inspect.ismodule(thing):
            yield from described(thing)
        elif dataclasses.is_dataclass(thing):
            yield f"{name}: {' '.join(field.name for field in dataclasses.fields(thing))}"
        elif members := getattr(thing, "_fields", None) or getattr(thing, "__members__", None):
            yield f"{name}: {' '.join(members)}"
        else:
            yield f"{name} < {' '.join(base.__name__ for base in thing.__bases__)}"
            for method, function in sorted(vars(thing).items()):
                if method == "__init__" or not method.startswith("_"):
                    _, *parameters = inspect.signature(function).parameters.values()
                    yield f"  {method}{inspect.Signature([each.replace(annotation=each.empty) for each in parameters])}"


def test_the_public_surface_is_as_promised():
    assert list(described(idlepool)) == SURFACE.strip().splitlines()
    assert dir(idlepool) == sorted(idlepool.__all__)


def test_importing_the_package_imports_nothing_else():
    program = "import sys; before = set(sys.modules); import idlepool; print(*set(sys.modules) - before)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "idlepool\n"


def test_the_public_modules_need_no_import_of_their_own():
    program = "import idlepool; print(idlepool.classad.parse('1 + 2').evaluate(), idlepool.events.Held.__name__)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "3 Held\n"


def test_an_exception_survives_pickling():
    copy = pickle.loads(pickle.dumps(idlepool.JobError("job 3.1 is held: why", idlepool.JobId(3, 1), "why")))
    assert (copy.job, copy.reason, str(copy)) == ((3, 1), "why", "job 3.1 is held: why")
