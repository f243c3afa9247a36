"""Applies an image's layers, as an errand in the sandbox. Its arguments are the most KiB, and the layers.

It first makes the folder its own root. From then on the kernel sees to it that no name or link leads anywhere else.
"""

import io
import os
import shutil
import stat
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from tarfile import TarInfo
from typing import IO

assert sys.platform == "linux"

from idlepool.formats import layers
from idlepool.text import printable
from idlepool.workstation.sandbox import wipe
from idlepool.workstation.sandbox.bubblewrap import MADE_UP_FILES, MOUNT_POINTS, SOFTWARE
from idlepool.workstation.sandbox.launcher import kernel
from idlepool.workstation.sandbox.launcher.main import main

_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_KEPT_BITS = 0o755


class _Refused(Exception):
    pass


class _Layer:
    def __init__(self) -> None:
        self._own = {"/"}
        """The real paths of what this layer holds, and of their folders. Its whiteouts spare these."""
        self._left_out: set[str] = set()

    def apply(self, entry: TarInfo, content: IO[bytes] | None) -> None:
        folder, name = os.path.split(_rooted(entry.name))
        if not name or f"/{_WHITEOUT}" in folder:  # Such folders are the notes of AUFS, an early file system.
            return
        if name.startswith(_WHITEOUT):
            self._white_out(os.path.realpath(folder), name)
            return
        path = os.path.join(_made(folder), name)
        if not (entry.isdir() and _is_folder(path)):
            if os.path.lexists(path):
                wipe(Path(path))
            self._create(path, entry, content)
        if entry.isdir():  # The job is the owner of all, and stands in for the image's root, whom no mode stops.
            os.chmod(path, entry.mode & _KEPT_BITS | stat.S_IRWXU)
        while path not in self._own:
            self._own.add(path)
            path = os.path.dirname(path)

    def _create(self, path: str, entry: TarInfo, content: IO[bytes] | None) -> None:
        if content:
            with open(path, "xb") as file:
                shutil.copyfileobj(content, file)
            os.chmod(path, entry.mode & _KEPT_BITS | stat.S_IRUSR | (stat.S_IXUSR if entry.mode & 0o111 else 0))
            with suppress(OverflowError, ValueError):  # Python's compiled files go by the time of their sources.
                os.utime(path, (entry.mtime, entry.mtime))
        elif entry.isdir():
            os.mkdir(path)
        elif entry.issym():
            os.symlink(entry.linkname, path)
        elif entry.islnk() and _rooted(entry.linkname) not in self._left_out:
            os.link(_rooted(entry.linkname), path, follow_symlinks=False)
        else:  # A device; or a pipe, through which two jobs could talk.
            self._left_out.add(_rooted(entry.name))

    def _white_out(self, folder: str, name: str) -> None:
        hidden = name.removeprefix(_WHITEOUT)
        if hidden in ("", ".", "..") or not _is_folder(folder):
            return
        pending = _contents(folder) if name == _OPAQUE else [os.path.join(folder, hidden)]
        while pending:
            if (path := pending.pop()) not in self._own:
                wipe(Path(path))
            elif _is_folder(path):
                pending += _contents(path)


def _rooted(name: str) -> str:
    return os.path.normpath("/" + name.lstrip("/"))


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _contents(folder: str) -> list[str]:
    return [os.path.join(folder, name) for name in os.listdir(folder)]


def _made(folder: str) -> str:
    """Returns its real path."""
    try:
        os.chdir(folder)
    except FileNotFoundError:
        os.makedirs(real := os.path.realpath(folder))
        return real
    return os.getcwd()


def _apply_all(files: list[io.BufferedReader], most_kib: int) -> None:
    kib = count = 0
    for number, file in enumerate(files, 1):
        layer, place = _Layer(), f"layer {number}"
        try:
            for entry, content in layers.entries(layers.decompressed(file)):
                kib, count = kib + layers.kib_of(entry), count + 1
                if kib > most_kib:
                    raise _Refused(f"the image unpacks to more than the {most_kib:,} KiB that were stated")
                if count > layers.MAX_ENTRIES:
                    raise _Refused(f"the image has more than {layers.MAX_ENTRIES:,} files")
                place = f"{entry.name[:200]} of layer {number}"
                layer.apply(entry, content)
        except layers.DAMAGE as error:
            raise _Refused(f"layer {number} is damaged: {error}") from error
        except OSError as error:
            raise _Refused(f"cannot unpack {place}: {error.strerror}") from error


def _make_mount_points() -> None:
    """An image that has them all takes one mount, and so starts sooner."""
    for folder in *MOUNT_POINTS, *map(os.path.dirname, MADE_UP_FILES):
        with suppress(OSError):
            os.makedirs(folder)
    for file in MADE_UP_FILES:
        with suppress(OSError):
            Path(file).touch(0o644, exist_ok=False)


def _unpack(argv: list[bytes]) -> int:
    _, most_kib, *names = argv
    try:
        with ExitStack() as stack:
            files = [stack.enter_context(open(name, "rb")) for name in names]
            os.chroot(SOFTWARE)
            os.chdir("/")
            kernel.drop_capabilities()
            _apply_all(files, int(most_kib))
        _make_mount_points()
    except Exception as error:
        os.write(2, f"{printable(str(error) or repr(error))}\n".encode())
        return 1
    return 0


if __name__ == "__main__":
    main(_unpack)
