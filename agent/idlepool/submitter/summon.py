"""Making sure that a home with jobs out has its shadow."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING

from idlepool.durable import private_folder
from idlepool.home import Home
from idlepool.locks import is_locked
from idlepool.relaunch import LOG_VARIABLE, module_command, start_apart

if TYPE_CHECKING:
    from idlepool.protocol.pool_client import PoolClient

SHADOW = "idlepool.submitter.shadow"
LOCAL_JOB_MARK = "IDLEPOOL_LOCAL_JOB"
"""In the environment of a local job's processes, so that they can be found even once their parent has gone."""
AHEAD = "IDLEPOOL_SHADOW_AHEAD"
"""In the environment of a shadow that is to wait for the end of its stdin."""


def summon_shadow(home: Home, client: "PoolClient | None" = None) -> None:
    """With a `client`, also for jobs that the home has finished with but a restored manager has not."""
    # Slow to import, and `summoning_ahead` is in a hurry.
    from idlepool.database import DiskFull
    from idlepool.submitter.ledger import Ledger

    if not Ledger.exists(home):
        return
    with suppress(DiskFull), closing(Ledger(home)) as ledger:  # A shadow waits for room.
        if ledger.is_empty() and not (client and client.open_clusters()):
            return
    if not _is_running(home):
        _start(home, {}, subprocess.DEVNULL)


@contextmanager
def summoning_ahead(home: Home) -> Iterator[None]:
    """The shadow loads while the block submits a DAG, and sets to work when the block ends or this process dies."""
    early = None
    if home.credentials_file.exists():
        private_folder(home.shadow_folder)
        early = None if _is_running(home) else _start(home, {AHEAD: "1"}, subprocess.PIPE)
    try:
        yield
    finally:
        if early and early.stdin:
            early.stdin.close()
        else:
            summon_shadow(home)


def _start(home: Home, variables: dict[str, str], stdin: int) -> "subprocess.Popen[bytes]":
    log_file = home.shadow_folder / "shadow.log"
    variables = variables | {LOG_VARIABLE: str(log_file)}
    with log_file.open("ab") as log:
        return start_apart(
            module_command(SHADOW, home.state),
            env={name: value for name, value in os.environ.items() if name != LOCAL_JOB_MARK} | variables,
            stdin=stdin,
            stdout=log,
            stderr=log,
            cwd=home.state.anchor,
        )


def dismiss_shadow(home: Home) -> None:
    """Stop it now. Nothing is lost: the next one carries on from the ledger."""
    pid_file = home.shadow_folder / "pid"
    while home.shadow_folder.exists() and _is_running(home):
        with suppress(OSError, ValueError):
            for pid in map(int, pid_file.read_text().split() or _search(home)):
                os.kill(pid, signal.SIGTERM)
        time.sleep(0.05)
    with suppress(OSError):
        pid_file.unlink()  # Or its guardian would summon another.


def _search(home: Home) -> list[str]:
    """On a full disk a shadow cannot write down its process id."""
    import psutil

    shadows = psutil.process_iter(["cmdline"])
    return [str(each.pid) for each in shadows if (each.info["cmdline"] or [])[-2:] == [SHADOW, str(home.state)]]


def _is_running(home: Home) -> bool:
    return is_locked(home.shadow_folder / "lock")
