"""The small scripts that give the commands HTCondor's names."""

import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from idlepool.cli.condor import TOOLS
from idlepool.durable import write_file
from idlepool.errors import UserError
from idlepool.relaunch import module_command

_MARK = "Written by `idlepool shims`, which may write it again."
_ENDING = ".cmd" if sys.platform == "win32" else ""
_RIVAL_ENDINGS = (".exe", ".com", ".bat") if sys.platform == "win32" else ()
_HEAD_BYTES = 200


def write_shims(folder: Path) -> None:
    """All of them, or none if anything of anyone else's is in the way."""
    for name in TOOLS:
        for path in (folder / f"{name}{ending}" for ending in (_ENDING, *_RIVAL_ENDINGS)):
            if os.path.lexists(path) and not is_a_shim(path):
                fix = "Nothing was changed. Choose another folder, and put that first in your PATH."
                raise UserError("this is not one of idlepool's shims", file=path, fix=fix)
    scripts = {name: _script(name) for name in TOOLS}
    if folder.exists() and not folder.is_dir():
        raise UserError("this is not a folder", file=folder)
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK | os.X_OK):
        raise UserError("you may not write in this folder", file=folder)
    for name, script in scripts.items():
        write_file(folder / f"{name}{_ENDING}", script, 0o755)


def is_a_shim(path: Path) -> bool:
    if path.is_file() and not path.is_symlink():
        with suppress(OSError), path.open("rb") as file:
            return _MARK.encode() in file.read(_HEAD_BYTES)
    return False


def _script(name: str) -> bytes:
    # On Windows the module would be run by the program that has no console.
    command = [sys.executable, *module_command("idlepool.cli.condor", name)[1:]]
    if sys.platform != "win32":
        return os.fsencode(f'#!/bin/sh\n# {_MARK}\nexec {shlex.join(command)} "$@"\n')
    program = command[0].replace("%", "%%")
    lines = [f"@rem {_MARK}", "@setlocal DisableDelayedExpansion", f'@"{program}" {" ".join(command[1:])} %*', ""]
    try:
        return "\r\n".join(lines).encode("oem")
    except UnicodeEncodeError:
        fix = "Install idlepool in a folder with a plainer name."
        raise UserError("a batch file cannot spell this program's path", file=command[0], fix=fix) from None
