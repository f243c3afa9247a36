"""Trees that a job has had. It may have left junctions, locked or read-only files, and names that Explorer refuses."""

import ctypes
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

assert sys.platform == "win32"

import win32con
import win32file

from idlepool.protocol.files import is_link
from idlepool.workstation.windows.sandbox import access, native
from idlepool.workstation.windows.sandbox.confinement import discard_container

_PAUSES_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2)
_IN_USE = 32
_DISPOSITION_EX, _DELETE_AT_ONCE_EVEN_IF_READ_ONLY = 21, 0x13
_T = TypeVar("_T")


def wipe(path: Path) -> None:
    """Remove the tree, if there is one. A virus scanner may hold a file for a moment, so it tries for a few seconds."""
    discard_container(path)
    for pause in _PAUSES_SECONDS:
        with suppress(OSError):
            return _remove_tree(path)
        time.sleep(pause)
    return _remove_tree(path)


def reclaim(path: Path) -> None:
    """Make every folder and file readable by the agent. Links are removed, because a junction passes for a folder."""
    for name, details in walk(path):
        if is_link(details):
            _unlocking(name, partial(_remove, details=details))
        elif stat.S_ISREG(details.st_mode):
            _unlocking(name, lambda name: os.close(os.open(name, os.O_RDONLY)))


def walk(path: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Everything in the tree, contents first, unlocking folders. No link is followed.

    What cannot be read hides nothing else: its error is raised last.
    """
    unvisited, failure = [(_verbatim(path), False)], None
    while unvisited:
        name, is_entered = unvisited.pop()
        try:
            details = _unlocking(name, os.lstat)
            if stat.S_ISDIR(details.st_mode) and not is_entered and not is_link(details):
                unvisited += [(name, True), *((f"{name}\\{each}", False) for each in _unlocking(name, os.listdir))]
            else:
                yield name, details
        except FileNotFoundError:
            continue
        except OSError as error:
            failure = failure or error
    if failure:
        raise failure


def _verbatim(path: Path) -> str:
    """The form in which a name may be overlong, end in a dot, or be NUL."""
    name = os.path.join(os.path.realpath(path.parent), path.name)
    if name.startswith("\\\\?\\"):
        return name
    return f"\\\\?\\UNC{name[1:]}" if name.startswith("\\\\") else f"\\\\?\\{name}"


def _unlocking(name: str, action: Callable[[str], _T]) -> _T:
    try:
        return action(name)
    except PermissionError as error:
        if error.winerror == _IN_USE:  # Resetting its permissions would only lock a running job out of it.
            raise
        with suppress(OSError), native.os_errors():
            access.take_back(name)
        return action(name)


def _remove_tree(path: Path) -> None:
    """Removes all that it can before it complains."""
    failure = None
    for name, details in walk(path):
        try:
            with suppress(FileNotFoundError):
                _unlocking(name, partial(_remove, details=details))
        except OSError as error:
            failure = failure or error
    if failure:
        raise failure


def _remove(name: str, details: os.stat_result) -> None:
    if details.st_file_attributes & stat.FILE_ATTRIBUTE_READONLY:
        if _remove_read_only(name):
            return
        with native.os_errors():
            win32file.SetFileAttributesW(name, win32con.FILE_ATTRIBUTE_NORMAL)
    (os.rmdir if details.st_file_attributes & stat.FILE_ATTRIBUTE_DIRECTORY else os.unlink)(name)


def _remove_read_only(name: str) -> bool:
    """Leaves the attribute alone, which a hard link shares with a file elsewhere. Only NTFS can, since 2018."""
    order = ctypes.c_uint32(_DELETE_AT_ONCE_EVEN_IF_READ_ONLY)
    with native.os_errors(), access.opened(name, win32con.DELETE) as handle:
        return bool(native.SetFileInformation(int(handle), _DISPOSITION_EX, ctypes.byref(order), ctypes.sizeof(order)))
