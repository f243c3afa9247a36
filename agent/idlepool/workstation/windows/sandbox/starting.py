"""Puts a job together: its identity, folders, desktop, job object and first process. All of it may block."""

import errno
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path, PurePath, PureWindowsPath

assert sys.platform == "win32"

from idlepool.workstation.sandbox.interface import CannotExecute, Launch, Level, SandboxFailure
from idlepool.workstation.windows.sandbox import access, brought, installed, names, native
from idlepool.workstation.windows.sandbox.command import Command, Interpreters, command_for, interpreter_called
from idlepool.workstation.windows.sandbox.confinement import confinement
from idlepool.workstation.windows.sandbox.desktop import own_desktop
from idlepool.workstation.windows.sandbox.environment import environment_for
from idlepool.workstation.windows.sandbox.job import Job
from idlepool.workstation.windows.sandbox.job_object import JobObject, agent_is_in_a_job
from idlepool.workstation.windows.sandbox.patrol import Patrol, committed_limit_kib
from idlepool.workstation.windows.sandbox.spawning import spawn

# Any other error, such as a lack of memory or a virus scanner's veto, is this machine's.
_FAULTS_OF_THE_PROGRAM = {
    191: "it is no program for Windows",
    193: "it is no program for Windows",
    216: "it is built for another kind of machine",
    740: "it asks for an administrator's rights",
    14001: "a library that its manifest names is missing",
}


def start_job(launch: Launch, level: Level, *, idle: bool = True) -> Job:
    """Raises `CannotExecute` or `SandboxFailure`."""
    try:
        with native.os_errors():
            return _start(launch, level, idle)
    except CannotExecute:
        raise
    except OSError as error:
        if cause := _FAULTS_OF_THE_PROGRAM.get(error.winerror):
            raise CannotExecute(errno.ENOEXEC, cause) from error
        raise SandboxFailure(f"could not start the job's program: {error.strerror}") from error


def _start(launch: Launch, level: Level, idle: bool) -> Job:
    attempt, interpreters, software = launch.scratch.parent, installed.interpreters(), launch.software
    if software and software.is_root:
        raise SandboxFailure("Windows cannot run a job in an image")
    built = [software.path] if software and software.is_writable else []
    temporary = attempt / "tmp"
    command = _command(launch, interpreters)
    environment = environment_for(launch, temporary, os.environ, interpreters)
    temporary.mkdir(exist_ok=True)
    with ExitStack() as held, ExitStack() as opened:
        identity, sid, storage = held.enter_context(confinement(level, attempt, launch.grants, software))
        if sid and built:
            # Installers move and link files from their working folders, and such a file keeps its permissions.
            for folder in (launch.scratch, temporary, *built):
                access.hand_over_to_build(folder, *built)
        elif sid:
            access.hand_over(launch.scratch, sid)
            access.hand_over(temporary, sid)
        if storage:  # Windows derives an AppContainer's TEMP and LOCALAPPDATA from this, and has made only those.
            environment["LOCALAPPDATA"] = str(storage[0].parents[2])
        desktop = held.enter_context(own_desktop(names.job_name(attempt), sid))
        # A job with limits on the desktop cannot nest in another. Only a restricted token depends on those limits.
        ui_limits = level is Level.REDUCED or not agent_is_in_a_job()
        tree = JobObject(committed_limit_kib(launch), launch.processes, idle=idle, ui_limits=ui_limits)
        held.callback(tree.close)
        source = opened.enter_context(open(launch.stdin or os.devnull, "rb"))
        sinks = {path: opened.enter_context(path.open("ab")) for path in {launch.stdout, launch.stderr}}
        streams = [source.fileno(), sinks[launch.stdout].fileno(), sinks[launch.stderr].fileno()]
        first = held.enter_context(
            spawn(command, environment, launch.scratch, streams, desktop=desktop, job=int(tree), identity=identity)
        )
        if not tree.pids():
            native.TerminateProcess(first.handle, 1)
            raise SandboxFailure("Windows did not put the job into its job object")
        tree.lower_priorities()
        first.resume()
        patrol = Patrol(launch, tree, (launch.scratch, temporary, *storage, *built))
        return Job(tree, first.handle, patrol, desktop, held.pop_all())


def _command(launch: Launch, interpreters: Interpreters) -> Command:
    def find(name: str, endings: Sequence[str] = (".exe",)) -> PurePath | None:
        return brought.program_called(name, launch, endings) or interpreter_called(name, interpreters)

    name, *arguments = launch.argv
    if name.startswith("./"):
        program = launch.scratch / name
    else:
        program = Path(name if Path(name).is_absolute() else find(name, (".exe", ".bat", ".cmd")) or name)
    try:
        if not program.is_absolute():
            raise FileNotFoundError(errno.ENOENT, "the workstation runs Windows, which has no such program")
        with program.open("rb") as file:
            head = file.readline(512)
    except OSError as error:
        raise CannotExecute(error.errno, error.strerror) from error
    return command_for(PureWindowsPath(program), head, arguments, find, installed.system_folder() / "cmd.exe")
