"""A job's variables: what Windows programs cannot do without, and nothing of the owner's."""

import errno
from collections.abc import Mapping
from pathlib import PurePath, PureWindowsPath

from idlepool.workstation.sandbox.interface import CannotExecute, Launch
from idlepool.workstation.windows.sandbox.command import Interpreters

_OF_THE_MACHINE = ("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "OS", "PROCESSOR_ARCHITECTURE", "PROGRAMDATA")
_OF_THE_MACHINE_TOO = ("PROGRAMFILES", "PROGRAMFILES(X86)", "PROGRAMW6432", "COMMONPROGRAMFILES")
_TEMPORARY = ("TEMP", "TMP", "TMPDIR", "APPDATA", "LOCALAPPDATA")
_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBER_OF_PROCESSORS")


def environment_for(
    launch: Launch, temporary: PurePath, agents: Mapping[str, str], interpreters: Interpreters
) -> dict[str, str]:
    """Names are in capitals, because Windows takes `Path` and `PATH` for one."""
    system = PureWindowsPath(agents["SYSTEMROOT"], "System32")
    folders = [system, system.parent, *(program.parent for program in interpreters.values())]
    variables = {name: agents[name] for name in (*_OF_THE_MACHINE, *_OF_THE_MACHINE_TOO) if name in agents}
    variables |= {"PATH": ";".join(dict.fromkeys(map(str, folders))), "PATHEXT": ".COM;.EXE;.BAT;.CMD"}
    variables |= {"COMSPEC": str(system / "cmd.exe"), "USERNAME": "job", "PYTHONUTF8": "1"}
    variables |= dict.fromkeys(("HOME", "USERPROFILE", "_CONDOR_SCRATCH_DIR"), str(launch.scratch))
    variables |= dict.fromkeys(_TEMPORARY, str(temporary)) | dict.fromkeys(_THREAD_COUNTS, str(launch.cpus))
    for name, value in launch.environment.items():
        if not name or "=" in name or "\0" in name + value:
            raise CannotExecute(errno.EINVAL, f"Windows cannot hold the environment variable {name!r}")
        variables[name.upper()] = value
    return variables
