"""How a job's ad says that it saves its work, and what the files of a relinked program say of its ending."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path

from idlepool.text import printable

_LONGEST_FAULT_BYTES = 1000


@dataclass(frozen=True)
class Checkpointing:
    is_standard: bool
    exit_code: int | None
    signal: int | None
    interval_seconds: float | None
    files: list[str] | None
    """None is every new or changed file."""
    saves_when_evicted: bool
    count_so_far: int


def identity_of(path: Path) -> tuple[int, int, int] | None:
    """Tells one plain file from the next of that name. None if there is no such file."""
    try:
        details = path.lstat()
    except OSError:
        return None
    return (details.st_ino, details.st_size, details.st_mtime_ns) if stat.S_ISREG(details.st_mode) else None


def sentence_in(path: Path) -> str:
    """Call it once no job process is left to put a link in the file's place."""
    if identity_of(path) is None or not os.access(path, os.R_OK):
        return ""
    with path.open("rb") as file:
        return printable(file.read(_LONGEST_FAULT_BYTES).decode(errors="replace").strip())
