"""What the Python API raises."""

from collections.abc import Iterator
from contextlib import contextmanager

from idlepool.errors import UserError
from idlepool.protocol.https import Unreachable
from idlepool.protocol.ids import JobId


class Error(Exception):
    """The base of idlepool's exceptions."""

    __module__ = "idlepool"


class SubmitError(Error):
    """The jobs cannot run as they are described. Nothing was queued."""

    __module__ = "idlepool"


class RefusedError(Error):
    """There is no such job, it is someone else's, the constraint is no expression, or this home is in no pool."""

    __module__ = "idlepool"


class UnreachableError(Error, ConnectionError):
    """The manager does not answer. The same call may work later."""

    __module__ = "idlepool"


class JobError(Error):
    """A job cannot give its result: it is held or undeliverable or, in an Executor, was killed or removed."""

    __module__ = "idlepool"

    def __init__(self, message: str, job: JobId, reason: str) -> None:
        super().__init__(message, job, reason)
        self.job, self.reason = job, reason

    def __str__(self) -> str:
        return str(self.args[0])


def job_error(job: JobId, what: str, reason: str = "") -> JobError:
    """`reason` is the pool's own, where it gave one."""
    return JobError(f"job {job} {what}{reason and f': {reason}'}", job, reason or f"it {what}")


class RemoteError(Error):
    """A call raised or returned something that cannot be brought back."""

    __module__ = "idlepool"


class MissingPackageError(Error, ModuleNotFoundError):
    """A call needs a module that its job does not have. `name` is the module's."""

    __module__ = "idlepool"


class SubmitWarning(UserWarning):
    """The jobs were queued, but may not do what was meant."""

    __module__ = "idlepool"


@contextmanager
def in_public_terms() -> Iterator[None]:
    try:
        yield
    except Unreachable as obstacle:
        raise UnreachableError(str(obstacle)) from None
    except UserError as mistake:
        raise RefusedError(str(mistake)) from None
