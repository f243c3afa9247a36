"""Putting outputs and log events in the submitter's folders. Both are safe to do again after a crash."""

import errno
import hashlib
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

from idlepool.durable import replacing, sync_folder
from idlepool.protocol.files import FileEntry, is_link
from idlepool.submitter.destination import Place
from idlepool.submitter.ledger import Append

Fetch = Callable[[FileEntry, IO[bytes]], None]

_AFTER_EACH_EVENT = re.compile(rb"(?<=\n\.\.\.\n)")


def enclosed_or(download: Fetch, enclosed: Mapping[str, bytes]) -> Fetch:
    """A damaged enclosure is downloaded instead, which has the manager check its copy."""

    def fetch(entry: FileEntry, into: IO[bytes]) -> None:
        content = enclosed.get(entry.sha256)
        if content is not None and (len(content), hashlib.sha256(content).hexdigest()) == (entry.size, entry.sha256):
            into.write(content)
        else:
            download(entry, into)

    return fetch


def write_output(entry: FileEntry, place: Place, fetch: Fetch) -> Path | None:
    """Returns the folder, if any, that must still be synced."""
    path = Path(os.path.realpath(place.named))
    if os.devnull in (place.named, str(path)):
        return None
    _make_folder(path.parent)
    for part in place.below:
        _make_folder(path)
        path /= part
        if path.is_dir() and is_link(path.lstat()):
            raise OSError(errno.ELOOP, "a link is in the way, and outputs are not written through links", str(path))
        if os.name == "nt" and "~" in part and path.resolve().name.lower() != part.lower():
            raise OSError(errno.EEXIST, f"Windows takes it for the short name of {path.resolve().name}", str(path))
    if entry.is_folder:
        _make_folder(path)
        return None
    if path.exists() and not path.is_file():
        raise OSError(errno.EEXIST, "something that is not a file is in the way", str(path))
    draft_name = f".idlepool-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:8]}{entry.sha256[:8]}"
    mode = 0o777 if entry.executable else 0o666
    try:
        with replacing(path, mode, draft_name=draft_name, syncs_folder=False) as file:
            fetch(entry, file)
    except OSError as failure:
        raise OSError(failure.errno, failure.strerror, str(path)) from None
    return path.parent


def _make_folder(path: Path) -> None:
    if not path.is_dir():
        _make_folder(path.parent)
        path.mkdir()
        sync_folder(path.parent)


def log_length(log: str) -> int:
    with _open_log(log) as file:
        return file.seek(0, os.SEEK_END)


def finish_append(append: Append) -> None:
    try:
        with _open_log(append.log) as file:
            file.seek(append.offset)
            file.write(_still_to_write(append.text, file.read()))
            file.flush()
            os.fsync(file.fileno())
    except OSError:
        with suppress(OSError):
            _take_back_torn_event(append)
        raise
    if append.offset == 0:
        sync_folder(Path(append.log).parent)


def _take_back_torn_event(append: Append) -> None:
    """If its job is removed it is never finished, and half an event would garble the next."""
    with _open_log(append.log) as file:
        file.seek(append.offset)
        torn = _AFTER_EACH_EVENT.split(file.read())[-1]
        if torn and any(event.startswith(torn) for event in _AFTER_EACH_EVENT.split(append.text)):
            file.truncate(file.tell() - len(torn))
            os.fsync(file.fileno())


def _still_to_write(text: bytes, written: bytes) -> bytes:
    """A crash may have cut `text` anywhere, and other programs may have added their own events around it."""
    done = position = 0
    for event in _AFTER_EACH_EVENT.split(text):
        if (found := written.find(event, position)) < 0:
            break
        done, position = done + len(event), found + len(event)
    torn = _AFTER_EACH_EVENT.split(written[position:])[-1]
    return text[done:].removeprefix(torn)


def _open_log(log: str) -> IO[bytes]:
    if os.path.exists(log) and not os.path.isfile(log):
        raise OSError(errno.EINVAL, "the log is not a file", log)
    return open(log, "a+b")
