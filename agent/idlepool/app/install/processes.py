"""Finding and ending the programs of one install, and none of another's."""

import os
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path, PurePath

import psutil

import idlepool
from idlepool.app.install.plan import Role, Scope
from idlepool.home import ROOT_VARIABLE

_PATIENCE_SECONDS = 15


def arguments_of(command_line: Sequence[str]) -> list[str]:
    """What follows `idlepool`. Empty if the command is any other, even one that mentions it."""
    names = [PurePath(word).name.lower().removesuffix(".exe") for word in command_line]
    start = 0
    if names and names[0].startswith("python"):
        start = next((place for place, word in enumerate(command_line) if place and not word.startswith("-")), 0)
    return list(command_line[start + 1 :]) if names and names[start] in ("idlepool", "idlepoolw") else []


def running(commands: Collection[str], scope: Scope, account: str | None = None) -> list[psutil.Process]:
    """Those of this account, or for the system, those of `account` or of everyone."""
    own, found = psutil.Process(), []
    marks = (ROOT_VARIABLE, *(("IDLEPOOL_HOME", "HOME") if scope == "user" else ()))
    wanted = {"IDLEPOOL_HOME": ""} | {name: os.environ.get(name, "") for name in marks}
    account = own.username() if scope == "user" else account
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            arguments = arguments_of(process.cmdline())
            if not arguments or arguments[0] not in commands or account not in (None, process.username()):
                continue
            if arguments[0] == "agent" and ("--system" in arguments) != (scope == "system"):
                continue
            environment = process.environ()
            if all(environment.get(name, "") == value for name, value in wanted.items()) and _shares_root(process):
                found.append(process)
    return found


def run_as(words: Sequence[str]) -> list[psutil.Process]:
    """This account's processes whose command line ends with these words."""
    account, found = psutil.Process().username(), []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.cmdline()[-len(words) :] == list(words) and process.username() == account:
                found += [process] if _shares_root(process) else []
    return found


def end(processes: Sequence[psutil.Process]) -> None:
    for act in (psutil.Process.terminate, psutil.Process.kill):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                act(process)
        for _ in range(_PATIENCE_SECONDS * 20):
            if not (processes := [process for process in psutil.wait_procs(processes, 0.05)[1] if _lives(process)]):
                return


def end_all(role: Role, scope: Scope, account: str | None = None) -> None:
    """The role's own process first, so that an agent sends its jobs away while it can still be watched."""
    end(running([role], scope, account))
    if role == "agent":
        end(running(["tray", "window"], scope))


def is_outdated(process: psutil.Process) -> bool:
    """Whether idlepool's files have been replaced since it started."""
    files = (Path(sys.executable), Path(idlepool.__file__))
    with suppress(psutil.NoSuchProcess):
        # A process's start is known only to the second.
        return any(file.exists() and file.stat().st_ctime > process.create_time() + 1 for file in files)
    return True


def _lives(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def _shares_root(process: psutil.Process) -> bool:
    """An install inside a chroot or a container is another machine's."""
    return sys.platform != "linux" or os.path.samefile(f"/proc/{process.pid}/root", "/")
