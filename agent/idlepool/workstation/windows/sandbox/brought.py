"""The programs in a job's own software."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from idlepool.workstation.sandbox.interface import Launch
from idlepool.workstation.windows.sandbox.command import last_name

_NUMBERED_PYTHON = re.compile(r"python3(\.\d+)?")


def program_called(path: str, launch: Launch, endings: Sequence[str]) -> Path | None:
    """By its last name, along the job's PATH. The rest of that is passed over, since the agent does the looking."""
    if not launch.software:
        return None
    search = {name.upper(): value for name, value in launch.environment.items()}.get("PATH", "")
    folders = [Path(os.path.normpath(each.strip('"'))) for each in search.split(";")]
    name = last_name(path)
    files = [name] if name.endswith(tuple(endings)) else [name + ending for ending in endings]
    files += ["python.exe"] if _NUMBERED_PYTHON.fullmatch(name) else []  # On Windows it has no other name.
    found = (folder / file for folder in folders if folder.is_relative_to(launch.software.path) for file in files)
    return next(filter(os.path.isfile, found), None)
