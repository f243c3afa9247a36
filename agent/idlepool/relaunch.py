"""Starting another process of our own, from a checkout, an installed package or a bundle with no Python."""

import subprocess
import sys
from pathlib import Path
from typing import Any

RUN_MODULE = "--run-module"
"""A bundle's stand-in for `python -m`."""
LOG_VARIABLE = "IDLEPOOL_STDERR_FILE"
"""Tells a daemon which file of ours its stderr is, so that it rotates it."""


def is_bundled() -> bool:
    return bool(getattr(sys, "frozen", False))


def own_command(*arguments: str | Path) -> list[str]:
    """Runs the idlepool command line. On Windows it opens no console."""
    return [_program(), *map(str, arguments)] if is_bundled() else module_command("idlepool", *arguments)


def module_command(module: str, *arguments: str | Path) -> list[str]:
    return [_program(), *([RUN_MODULE] if is_bundled() else ["-P", "-m"]), module, *map(str, arguments)]


def start_apart(command: list[str], **options: Any) -> "subprocess.Popen[bytes]":
    """A process that neither Ctrl-C nor the closing of this terminal reaches. `options` are those of `Popen`."""
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        try:
            # An ssh login ends everything in its job object.
            return subprocess.Popen(command, creationflags=flags | subprocess.CREATE_BREAKAWAY_FROM_JOB, **options)
        except PermissionError:
            return subprocess.Popen(command, creationflags=flags, **options)
    else:
        return subprocess.Popen(command, start_new_session=True, **options)


def _program() -> str:
    if sys.platform == "win32":
        windowless = Path(sys.executable).with_name("idlepoolw.exe" if is_bundled() else "pythonw.exe")
        if windowless.exists():
            return str(windowless)
    return sys.executable
