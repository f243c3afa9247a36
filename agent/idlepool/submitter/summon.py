"""Making sure that a home with jobs out has its shadow.

A running shadow holds the file `lock`. One that is still loading holds `starting`, which its summoner locked and
handed down. It gives that up before it first tries for `lock`, so whoever finds either held can leave their jobs to it.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal

from idlepool.durable import private_folder
from idlepool.home import Home
from idlepool.locks import is_locked, lock_open_file
from idlepool.relaunch import LOG_VARIABLE, is_bundled, module_command, start_apart

if TYPE_CHECKING:
    from idlepool.protocol.pool_client import PoolClient

SHADOW = "idlepool.submitter.shadow"
LOCAL_JOB_MARK = "IDLEPOOL_LOCAL_JOB"
"""In the environment of a local job's processes, so that they can be found even once their parent has gone."""
AHEAD = "IDLEPOOL_SHADOW_AHEAD"
"""In the environment of a shadow that is to wait for the end of its stdin."""
_FEW_CORES = 2
_AFTER_A_MOMENT = ("/bin/sh", "-c", 'sleep 0.05; exec "$@"', "sh")
"""Python's own start would take as long as a job's sandbox does."""


def summon_shadow(home: Home, client: "PoolClient | None" = None, *, gives_way: bool = False) -> None:
    """With a `client`, also for jobs that the home has finished with but a restored manager has not.

    If it `gives_way`, its process exists at once, but may load only after a job has had time to start.
    """
    if home.ledger_file.exists() and not _is_there(home) and _is_needed(home, client):
        with _starting_mark(home) as mark:
            if _claim(mark):
                _start(home, {}, subprocess.DEVNULL, mark, _giving_way() if gives_way else ())


@contextmanager
def summoning_ahead(home: Home, purpose: Literal["jobs", "dag"]) -> Iterator[None]:
    """The shadow loads while the block submits, and sets to work when the block ends or this process dies.

    Nobody leaves their jobs to it before then, since the block may take hours.
    """
    with ExitStack() as stack:
        early = mark = None
        with suppress(OSError):  # The submit has better words for a full disk.
            if home.credentials_file.exists() and private_folder(home.shadow_folder) and not _is_there(home):
                mark = stack.enter_context(_starting_mark(home))
                early = _start(home, {AHEAD: purpose}, subprocess.PIPE, mark)
        try:
            yield
        finally:
            is_alive = early is not None and early.poll() is None
            if is_alive:
                _claim(mark)
            if early and early.stdin:
                early.stdin.close()
            if not is_alive:
                summon_shadow(home)


def note_loaded(home: Home) -> None:
    """For the shadow. Removing the file ends its meaning, whoever else has inherited the lock."""
    with suppress(OSError):
        _starting_file(home).unlink()


def _is_needed(home: Home, client: "PoolClient | None") -> bool:
    # Slow to import, and `summoning_ahead` is in a hurry.
    from idlepool.database import DiskFull
    from idlepool.submitter.ledger import Ledger

    with suppress(DiskFull), closing(Ledger(home)) as ledger:
        return not ledger.is_empty() or bool(client and client.open_clusters())
    return True  # A shadow waits for room.


def _starting_mark(home: Home) -> AbstractContextManager[BinaryIO | None]:
    """Windows hands down no lock, and a full disk may allow none. Then a second shadow may start, and soon leaves."""
    if sys.platform != "win32":
        with suppress(OSError):
            return _starting_file(home).open("ab")
    return nullcontext()


def _claim(mark: BinaryIO | None) -> bool:
    """False if another shadow is starting."""
    return mark is None or lock_open_file(mark)


def _giving_way() -> Sequence[str]:
    """Loading takes a whole core. Where there are few, a job on this machine would wait for it, at idle priority."""
    if sys.platform == "linux" and len(os.sched_getaffinity(0)) <= _FEW_CORES:
        # A bundle's libraries could keep the system's shell from starting.
        return _AFTER_A_MOMENT if not is_bundled() and os.access(_AFTER_A_MOMENT[0], os.X_OK) else ()
    return ()


def _start(
    home: Home, variables: dict[str, str], stdin: int, mark: BinaryIO | None, prefix: Sequence[str] = ()
) -> "subprocess.Popen[bytes]":
    log_file = home.shadow_folder / "shadow.log"
    variables = variables | {LOG_VARIABLE: str(log_file)}
    with log_file.open("ab") as log:
        return start_apart(
            [*prefix, *module_command(SHADOW, home.state)],
            env={name: value for name, value in os.environ.items() if name != LOCAL_JOB_MARK} | variables,
            stdin=stdin,
            stdout=log,
            stderr=log,
            cwd=home.state.anchor,
            pass_fds=[mark.fileno()] if mark else [],
        )


def dismiss_shadow(home: Home) -> None:
    """Stop it now. Nothing is lost: the next one carries on from the ledger."""
    pid_file = home.shadow_folder / "pid"
    while home.shadow_folder.exists() and ((is_starting := _is_starting(home)) or _is_running(home)):
        with suppress(OSError, ValueError):
            for pid in map(int, ([] if is_starting else pid_file.read_text().split()) or _search(home)):
                os.kill(pid, signal.SIGTERM)
        time.sleep(0.05)
    with suppress(OSError):
        pid_file.unlink()  # Or its guardian would summon another.


def _search(home: Home) -> list[str]:
    """For a shadow that has yet to write down its process id, or on a full disk cannot."""
    import psutil

    shadows = psutil.process_iter(["cmdline"])
    return [str(each.pid) for each in shadows if (each.info["cmdline"] or [])[-2:] == [SHADOW, str(home.state)]]


def _starting_file(home: Home) -> Path:
    return home.shadow_folder / "starting"


def _is_there(home: Home) -> bool:
    return _is_starting(home) or _is_running(home)


def _is_starting(home: Home) -> bool:
    return _starting_file(home).is_file() and is_locked(_starting_file(home))


def _is_running(home: Home) -> bool:
    return is_locked(home.shadow_folder / "lock")
