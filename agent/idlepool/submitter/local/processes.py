"""The processes of a local job or a DAG's script: starting, finding and killing them."""

import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from idlepool.formats.endings import SIGNAL_NUMBERS, signed
from idlepool.formats.programs import HEADER_BYTES, needs_of
from idlepool.protocol.platforms import find_interpreter
from idlepool.submitter.summon import LOCAL_JOB_MARK, SHADOW


def interpreter_for(path: str) -> list[str]:
    """For a script that cannot start by itself. In the pool it would, for there it is made executable."""
    if not os.access(path, os.R_OK):
        return []
    with open(path, "rb") as file:
        header = file.read(HEADER_BYTES)
    if sys.platform != "win32" and header.startswith(b"#!"):
        return [] if os.access(path, os.X_OK) else os.fsdecode(header.splitlines()[0][2:]).strip().split(None, 1)
    needs = needs_of(path, header)
    found = find_interpreter(needs.interpreter) if needs and needs.interpreter else None
    return [found, *needs.options] if needs and found else []


def status_of(return_code: int) -> int:
    """The exit code, or minus the signal's number on Linux."""
    if return_code >= 0:
        return signed(return_code)
    name = next((known.name for known in signal.Signals if known == -return_code), "")
    return -SIGNAL_NUMBERS.get(name, -return_code)


def marked(mark: str, known: list[psutil.Process]) -> set[psutil.Process]:
    found = list(known)
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if (process := psutil.Process(pid)).environ().get(LOCAL_JOB_MARK) == mark:
                found.append(process)
    return _with_descendants(found)


def kill_all(find: Callable[[], set[psutil.Process]]) -> None:
    while remaining := find():
        killed = 0
        for process in remaining:
            with suppress(psutil.AccessDenied):  # It has become another user's.
                with suppress(psutil.NoSuchProcess):
                    process.kill()
                killed += 1
        if not killed:
            return
        time.sleep(0.02)


def _with_descendants(roots: list[psutil.Process]) -> set[psutil.Process]:
    """But not the shadow, which a job that submits others may have summoned, nor the jobs below that."""
    found = set()
    while roots:
        process = roots.pop()
        with suppress(psutil.Error):
            if process in found or process.status() == psutil.STATUS_ZOMBIE or process.cmdline()[-2:-1] == [SHADOW]:
                continue
            found.add(process)
            roots += process.children()
    return found
