"""The mounts that make an unpacked image a job's root, with a place for each thing that the sandbox puts on top.

bubblewrap follows links as it mounts, and cannot make a mount point in a read-only folder. So a folder of the image is
bound whole only if it has every mount point beneath it, with no link on the way. Any other is put together afresh,
entry by entry.
"""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from idlepool.workstation.sandbox.interface import CannotExecute

_MOST_ENTRIES = 1000  # Each is a mount, and bubblewrap takes 9,000 arguments.
_MOST_LINKS = 40

_Points = dict[str, "_Points | int"]
"""By name: the points beneath a folder, or the kind of file that is to be mounted there."""


def mounts(image: Path, at: str, folders: Iterable[str], files: Iterable[str]) -> list[str]:
    """Options that show `image` at `at`, ready for mounts on the `folders` and `files`, as the job names them."""
    points: _Points = {}
    wanted = {**dict.fromkeys(files, stat.S_IFREG), **dict.fromkeys(folders, stat.S_IFDIR)}
    for path in sorted(wanted, key=len, reverse=True):  # The outer of two comes last, and covers the inner.
        *way, name = PurePosixPath(path).parts[1:]
        level = points
        for part in way:
            inner = level.setdefault(part, {})
            assert isinstance(inner, dict)
            level = inner
        level[name] = wanted[path]
    if _has_all(image, points):
        return ["--ro-bind", str(image), at]
    entries = list(_rebuilt(image, "", points))
    if len(entries) > _MOST_ENTRIES:
        raise CannotExecute(errno.E2BIG, "The image has too many files beside a folder that the sandbox adds")
    return ["--tmpfs", at, *(word for *option, path in entries for word in (*option, at + path))]


def _kind(path: Path) -> int:
    try:
        return stat.S_IFMT(path.lstat().st_mode)
    except OSError:
        return 0


def _has_all(path: Path, points: _Points | int) -> bool:
    if isinstance(points, int):
        return _kind(path) == points
    return _kind(path) == stat.S_IFDIR and all(_has_all(path / name, inner) for name, inner in points.items())


def _rebuilt(image: Path, folder: str, points: _Points) -> Iterator[tuple[str, ...]]:
    """A link in the folder's place gives way to a folder of links, which lead where its names led."""
    real = _real_folder(image, folder)
    for name in sorted(os.listdir(f"{image}{real}")) if real is not None else ():
        source, path = Path(f"{image}{real}/{name}"), f"{folder}/{name}"
        if name in points:
            continue
        if real != folder:
            yield "--symlink", f"{real}/{name}", path
        elif _kind(source) == stat.S_IFLNK:
            yield "--symlink", os.readlink(source), path
        else:
            yield "--ro-bind", str(source), path
    for name, inner in points.items():
        source, path = Path(f"{image}{folder}/{name}"), f"{folder}/{name}"
        if isinstance(inner, int):
            continue
        if real == folder and _has_all(source, inner):
            yield "--ro-bind", str(source), path
        else:
            yield from _rebuilt(image, path, inner)


def _real_folder(image: Path, path: str) -> str | None:
    """Where the path leads with the image as the root, which is "". None if that is no folder."""
    real, pending, links = "", path.split("/")[::-1], 0
    while pending:
        name = pending.pop()
        if name == "..":
            real = real.rpartition("/")[0]
        elif name not in ("", "."):
            kind = _kind(entry := Path(f"{image}{real}/{name}"))
            if kind == stat.S_IFDIR:
                real += f"/{name}"
            elif kind == stat.S_IFLNK and (links := links + 1) <= _MOST_LINKS:
                target = os.readlink(entry)
                real = "" if target.startswith("/") else real
                pending += target.split("/")[::-1]
            else:
                return None
    return real
