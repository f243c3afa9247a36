"""Making sure that a home with jobs out has its shadow.

A running shadow holds the file `lock`. One that is still loading holds `starting`, which its summoner locked and
handed down. It gives that up before it first tries for `lock`, so whoever finds either held can leave their jobs to it.
"""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from idlepool.durable import private_folder
from idlepool.home import Home
from idlepool.locks import is_locked, try_lock
from idlepool.relaunch import LOG_VARIABLE, module_command, start_apart

if TYPE_CHECKING:
    from subprocess import Popen

    from idlepool.protocol.pool_client import PoolClient

SHADOW = "idlepool.submitter.shadow"
LOCAL_JOB_MARK = "IDLEPOOL_LOCAL_JOB"
"""In the environment of a local job's processes, so that they can be found even once their parent has gone."""
AHEAD = "IDLEPOOL_SHADOW_AHEAD"
"""In the environment of a shadow that is to wait for the end of its stdin."""


def summon_shadow(home: Home, client: "PoolClient | None" = None) -> None:
    """With a `client`, also for jobs that the home has finished with but a restored manager has not."""
    if not home.ledger_file.exists() or _is_running(home) or not _is_needed(home, client):
        return
    from subprocess import DEVNULL

    with _starting(home) as inherited:
        if inherited is not None:
            _start(home, {}, stdin=DEVNULL, pass_fds=inherited)


def note_loaded(home: Home) -> None:
    """For the shadow. Removing the file ends its meaning, whoever else has inherited the lock."""
    with suppress(FileNotFoundError):
        _starting_file(home).unlink()


@contextmanager
def summoning_ahead(home: Home) -> Iterator[None]:
    """The shadow loads while the block submits a DAG, and sets to work when the block ends or this process dies."""
    from subprocess import PIPE

    early = None
    if home.credentials_file.exists():
        private_folder(home.shadow_folder)
        early = None if _is_running(home) else _start(home, {AHEAD: "1"}, stdin=PIPE)
    try:
        yield
    finally:
        if early and early.stdin:
            early.stdin.close()
        else:
            summon_shadow(home)


def _is_needed(home: Home, client: "PoolClient | None") -> bool:
    # Slow to import, and most callers never get here.
    from idlepool.database import DiskFull
    from idlepool.submitter.ledger import Ledger

    with suppress(DiskFull), closing(Ledger(home)) as ledger:
        return not ledger.is_empty() or bool(client and client.open_clusters())
    return True  # A shadow waits for room.


@contextmanager
def _starting(home: Home) -> Iterator[list[int] | None]:
    """The descriptors that a new shadow is to inherit, or None if one is starting already.

    Windows hands down no lock, and a full disk may allow none. Then a second shadow may start, and soon leaves.
    """
    lock, is_anothers = None, False
    if sys.platform != "win32":
        with suppress(OSError):
            lock = try_lock(_starting_file(home))
            is_anothers = lock is None
    if lock:
        with lock:
            yield [lock.fileno()]
    else:
        yield None if is_anothers else []


def _start(home: Home, variables: dict[str, str], **options: Any) -> "Popen[bytes]":
    log_file = home.shadow_folder / "shadow.log"
    variables = variables | {LOG_VARIABLE: str(log_file)}
    with log_file.open("ab") as log:
        return start_apart(
            module_command(SHADOW, home.state),
            env={name: value for name, value in os.environ.items() if name != LOCAL_JOB_MARK} | variables,
            stdout=log,
            stderr=log,
            cwd=home.state.anchor,
            **options,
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


def _is_starting(home: Home) -> bool:
    return _starting_file(home).exists() and is_locked(_starting_file(home))


def _is_running(home: Home) -> bool:
    return is_locked(home.shadow_folder / "lock")
