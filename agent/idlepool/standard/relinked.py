"""Recognises a program that `idlepool compile` has linked, by the note that library/note.c leaves in it."""

import re
from pathlib import Path

NEEDED_CPU_FEATURES = ("sse2",)
"""What every relinked program needs, as /proc/cpuinfo names it. The library keeps the runtimes from using more."""

_NOTE = re.compile(rb"\A\x7fELF.*?idlepool\0{4}checkpoints:([a-z0-9_ ]*)\0", re.DOTALL)
_NOTES_LIE_WITHIN = 4096


def is_relinked(path: Path | str) -> bool:
    return bool(cpu_features_of(path))


def cpu_features_of(path: Path | str) -> tuple[str, ...]:
    """Those that it was linked for, or that its object files use. Empty if it was not relinked."""
    with open(path, "rb") as program:
        note = _NOTE.match(program.read(_NOTES_LIE_WITHIN))
    return tuple(dict.fromkeys((*NEEDED_CPU_FEATURES, *note[1].decode().split()))) if note else ()
