"""What runs first inside the sandbox. The job's variables are set only there, so they cannot sway `sandbox-exec`."""

import errno
import os
import shlex
import sys
from pathlib import Path

assert sys.platform != "win32"  # Before the imports that have the same guard.

from idlepool.workstation.macos.sandbox.keeper import READY, SPARE_STDERR
from idlepool.workstation.macos.sandbox.tree import MARK_VARIABLE, Mark
from idlepool.workstation.sandbox.interface import CannotExecute, Launch

_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf")
_BINARIES = _MACH_O if sys.platform == "darwin" else (b"\x7fELF",)
_LONGEST_FIRST_LINE = 512
_PATH = "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin"
_THREADED = ("OMP", "OPENBLAS", "MKL", "NUMEXPR", "JULIA")
_THREAD_COUNTS = (
    *(f"{each}_NUM_THREADS" for each in _THREADED),
    "VECLIB_MAXIMUM_THREADS",
    "GOMAXPROCS",
    "PYTHON_CPU_COUNT",
)


def start_script(launch: Launch, temporary: Path, mark: Mark) -> bytes:
    environment = {
        "PATH": _PATH,
        "LANG": "en_US.UTF-8",
        **dict.fromkeys(("HOME", "_CONDOR_SCRATCH_DIR"), str(launch.scratch)),
        **dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temporary)),
        **dict.fromkeys(_THREAD_COUNTS, str(launch.cpus)),
        **launch.environment,
        MARK_VARIABLE: str(mark.script),
    }
    argv = list(launch.argv)
    if "=" in argv[0]:  # env would take it for a variable.
        argv[:0] = "/bin/sh", "-c", 'exec "$0" "$@"'
    command = shlex.join(["/usr/bin/env", "-i", *map("=".join, environment.items()), *argv])
    if "\0" in command or not all(name and "=" not in name for name in environment):
        raise CannotExecute(
            errno.EINVAL, "An argument or variable holds a NUL, or a variable is misnamed", launch.argv[0]
        )
    return os.fsencode(f"echo {READY} >&2\nexec {command} 2>&{SPARE_STDERR} {SPARE_STDERR}>&-\n")


def check_program(launch: Launch) -> None:
    """Behind `sandbox-exec`, a failed exec looks like an exit code of the job's own. So find its causes first."""
    name = launch.argv[0]
    head = _head_of(_program_of(launch), name)
    if head.startswith(b"#!") and (words := head[2:].partition(b"\n")[0].replace(b"\t", b" ").strip(b" ")):
        _head_of(launch.scratch / os.fsdecode(words.partition(b" ")[0]), name)
    elif not head.startswith(_BINARIES):
        raise CannotExecute(errno.ENOEXEC, os.strerror(errno.ENOEXEC), name)


def _program_of(launch: Launch) -> Path:
    """A bare name is looked for as `env` will look for it."""
    name = launch.argv[0]
    if "/" in name:
        return launch.scratch / name
    places = [launch.scratch / folder / name for folder in launch.environment.get("PATH", _PATH).split(":")]
    return next((place for place in places if os.path.isfile(place) and os.access(place, os.X_OK)), places[0])


def _head_of(program: Path, name: str) -> bytes:
    if not (os.path.isfile(program) and os.access(program, os.R_OK | os.X_OK)):
        number = errno.EACCES if os.path.exists(program) else errno.ENOENT
        raise CannotExecute(number, os.strerror(number), name)
    with program.open("rb") as file:
        return file.read(_LONGEST_FIRST_LINE)
