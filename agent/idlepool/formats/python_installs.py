"""The folders that a job must be able to read, to run a Python that is installed where it is submitted."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib64")
_FULL_PATH = re.compile(r""""(/[^"\n]*)"|'(/[^'\n]*)'|(?<![^\s;&|(=])(/[^\s;&|)'"]+)""")
_OF_AN_INSTALL = re.compile(r"(/[^$:*]+?)/(?:bin/(?:python[\d.]*|activate|[\w.]+\.py)|etc/profile\.d/conda\.sh)")
_MOST_LINKS = 10


def programs_in(script: str) -> list[str]:
    """The full paths in a shell script of Pythons, of their installed scripts, and of what activates them."""
    lines = "\n".join(line for line in script.splitlines() if not line.lstrip().startswith("#"))
    paths = (next(filter(None, groups)) for groups in _FULL_PATH.findall(lines))
    return [path for path in paths if _OF_AN_INSTALL.fullmatch(path)]


def folders_for(programs: Iterable[str]) -> list[str]:
    """A program that is not on this machine is taken to need only its own install."""
    installs = (found[1] for found in map(_OF_AN_INSTALL.fullmatch, programs) if found)
    return beyond_the_system(folder for install in installs for folder in (install, *_bases_of(install)))


def beyond_the_system(folders: Iterable[str], had: Iterable[str] = ()) -> list[str]:
    """Without those that every job may read, or that lie within another or within one that is `had`."""
    kept: list[str] = []
    given = [*_SYSTEM_FOLDERS, *had]
    for folder in sorted({os.path.normpath(each) for each in folders} - {"/"}):
        if not any(map(PurePosixPath(folder).is_relative_to, (*given, *kept))):
            kept.append(folder)
    return kept


def _bases_of(install: str) -> Iterator[str]:
    """A virtual environment links to the Python that it was made from, or else names it."""
    python = os.path.join(install, "bin", "python")
    for _ in range(_MOST_LINKS):
        if not os.path.islink(python):
            break
        python = os.path.normpath(os.path.join(os.path.dirname(python), os.readlink(python)))
        if os.path.basename(folder := os.path.dirname(python)) == "bin":
            yield os.path.dirname(folder)
    with suppress(OSError, ValueError):
        if home := re.search(r"(?m)^home\s*=\s*(/.*)/bin\s*$", Path(install, "pyvenv.cfg").read_text("utf-8")):
            yield home[1]
