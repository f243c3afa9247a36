"""A job's worth of calls, its future, and reading what the job sent back."""

import linecache
import pickle
import re
import signal
import sys
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from idlepool.events import Finished
from idlepool.submitter.api.exceptions import RemoteError, job_error
from idlepool.submitter.executor.packages import Packages
from idlepool.submitter.executor.pickling import unpickled

_LAST_WORDS = 2000
_BARE_FRAME = re.compile(r'(?m)^  File "(.*)", line (\d+), in .*\n(?!    )')


class RemoteTraceback(Exception):
    """The `__cause__` of an exception from a job, so that both tracebacks are printed."""


class PoolFuture(Future[Any]):
    """To the base class it is pending until it is done, so that it can be cancelled even while it runs."""

    def __init__(self) -> None:
        super().__init__()
        self.is_on_a_machine = False
        self.add_done_callback(_tell_waiters_of_cancellation)

    def running(self) -> bool:
        return self.is_on_a_machine and not self.done()


def _tell_waiters_of_cancellation(future: Future[Any]) -> None:
    if future.cancelled():
        future.set_running_or_notify_cancel()


class Outcome(NamedTuple):
    values: list[Any]
    failure: BaseException | None
    """That of the call after the last value."""


@dataclass(eq=False)
class Call:
    function: bytes
    arguments: bytes
    """A list of (args, kwargs)."""
    count: int
    is_chunk: bool
    """The future's result is an Outcome, and not the one value."""
    future: PoolFuture = field(default_factory=PoolFuture)

    def settle(self, outcome: Outcome) -> None:
        with suppress(InvalidStateError):  # It was cancelled.
            if self.is_chunk:
                self.future.set_result(outcome)
            elif outcome.failure is not None:
                self.future.set_exception(outcome.failure)
            else:
                self.future.set_result(outcome.values[0])

    def fail(self, failure: BaseException) -> None:
        self.settle(Outcome([], failure))


def collect(folder: Path, ending: Finished, count: int, packages: Packages) -> Outcome:
    """Passes on what the job printed, and deletes its files."""
    printed = {}
    for suffix, stream in (("out", sys.stdout), ("err", sys.stderr)):
        path = folder / f"{ending.job.proc}.{suffix}"
        with suppress(OSError, ValueError, AttributeError):  # The stream may be closed, or there may be none.
            printed[suffix] = path.read_text(encoding="utf-8", errors="replace")
            path.unlink()
            stream.write(
                printed[suffix].encode(stream.encoding or "utf-8", "replace").decode(stream.encoding or "utf-8")
            )
    path = folder / f"{ending.job.proc}.result"
    values, failure = _read(path, ending, packages)
    path.unlink(missing_ok=True)
    if failure is None and len(values) < count:
        last_words = printed.get("err", "").strip()[-_LAST_WORDS:]
        failure = job_error(ending.job, _manner(ending) + (f". It printed:\n{last_words}" if last_words else ""))
    return Outcome(values, failure)


def _read(path: Path, ending: Finished, packages: Packages) -> Outcome:
    values: list[Any] = []
    # A killed worker's file ends early.
    with suppress(FileNotFoundError, EOFError, pickle.UnpicklingError), path.open("rb") as file:
        while (record := pickle.load(file))[0] == "value":
            try:
                values.append(unpickled(record[1]))
            except Exception as obstacle:
                failure = RemoteError(f"the result of job {ending.job} cannot be unpickled here: {obstacle!r}")
                failure.__cause__ = obstacle
                return Outcome(values, failure)
        _, content, summary, story = record
        raised = _exception(content, summary, packages)
        if story:
            raised.__cause__ = RemoteTraceback(f"in job {ending.job}\n{_BARE_FRAME.sub(_with_source, story).rstrip()}")
        return Outcome(values, raised)
    return Outcome(values, None)


def _with_source(frame: re.Match[str]) -> str:
    """The job has no source for what was pickled by value."""
    line = linecache.getline(frame[1], int(frame[2])).strip()
    return f"{frame[0]}    {line}\n" if line else frame[0]


def _exception(content: bytes | None, summary: str, packages: Packages) -> BaseException:
    raised = None
    with suppress(Exception):  # Such as one whose __init__ takes other arguments than it passes on.
        raised = content and unpickled(content)
    if isinstance(raised, ModuleNotFoundError) and raised.name and "." not in raised.name:
        return packages.missed_in_the_job(raised.name)
    return raised if isinstance(raised, BaseException) else RemoteError(summary)


def _manner(ending: Finished) -> str:
    if ending.signal is None:
        return f"exited with code {ending.exit_code} before the call returned"
    with suppress(ValueError):
        return f"was killed by signal {ending.signal} ({signal.Signals(ending.signal).name})"
    return f"was killed by signal {ending.signal}"
