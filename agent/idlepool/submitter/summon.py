"""Making sure that a home with jobs out has its shadow."""

import os
import signal
import subprocess
import time
from contextlib import closing, suppress

from idlepool.home import Home
from idlepool.locks import try_lock
from idlepool.relaunch import module_command, start_apart
from idlepool.submitter.ledger import Ledger

SHADOW = "idlepool.submitter.shadow"
LOCAL_JOB_MARK = "IDLEPOOL_LOCAL_JOB"
"""In the environment of a local job's processes, so that they can be found even once their parent has gone."""
_LONGEST_LOG_BYTES = 1 << 20


def summon_shadow(home: Home) -> None:
    if not Ledger.exists(home):
        return
    with closing(Ledger(home)) as ledger:
        if ledger.is_empty():
            return
    if _is_running(home):
        return
    log_file = home.shadow_folder / "shadow.log"
    is_long = log_file.exists() and log_file.stat().st_size > _LONGEST_LOG_BYTES
    with log_file.open("wb" if is_long else "ab") as log:
        start_apart(
            module_command(SHADOW, home.state),
            env={name: value for name, value in os.environ.items() if name != LOCAL_JOB_MARK},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=home.state.anchor,
        )


def dismiss_shadow(home: Home) -> None:
    """Stop it now. Nothing is lost: the next one carries on from the ledger."""
    pid_file = home.shadow_folder / "pid"
    while home.shadow_folder.exists() and _is_running(home):
        with suppress(OSError, ValueError):
            os.kill(int(pid_file.read_text()), signal.SIGTERM)
        time.sleep(0.05)
    with suppress(OSError):
        pid_file.unlink()  # Or its guardian would summon another.


def _is_running(home: Home) -> bool:
    if lock := try_lock(home.shadow_folder / "lock"):
        lock.close()
    return lock is None
