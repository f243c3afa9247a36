"""What a standard-universe job may see of the submitter's files, and remove. The record of its submit decides."""

import errno
import logging
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from idlepool.durable import sync_folder
from idlepool.formats.file_names import unstorable
from idlepool.formats.systems import THIS_SYSTEM
from idlepool.home import Home
from idlepool.protocol.files import MAX_FILES_PER_JOB, FileEntry, is_link
from idlepool.protocol.ids import JobId
from idlepool.protocol.remote_files import is_named, may_be_served
from idlepool.submitter.destination import Destination

log = logging.getLogger(__name__)


class ServedFolder:
    def __init__(self, destination: Destination, home: Home) -> None:
        self._destination = destination
        self._top = _real(destination.folder)
        streams = [path for path in (destination.log, destination.stdout, destination.stderr) if path]
        self._own = [_real(home.config), _real(home.state), *map(_real, streams)]

    def is_present(self) -> bool:
        return self._top.is_dir()

    def find(self, name: str) -> Path | None:
        """The real path of the file or folder, if it is there and the job may see it."""
        if not self._destination.is_served or (name and (not may_be_served(name) or unstorable([name], THIS_SYSTEM))):
            return None
        top, parts = self._start_of(name)
        if not top:
            return None
        way = [top]
        for part in parts:
            step = _real(way[-1] / part)
            if step in way or not step.is_relative_to(top):
                return None
            if is_named(below := step.relative_to(top).as_posix()) or not may_be_served(below):
                return None
            way.append(step)
        path = way[-1]
        if any(map(path.is_relative_to, self._own)) or not (path.is_file() or path.is_dir()):
            return None
        return None if any(map(_is_marked_hidden, way[1:])) else path

    def _start_of(self, name: str) -> tuple[Path | None, list[str]]:
        """The real path that `name` may not leave, and the steps from there."""
        if not is_named(name):
            return self._top, name.split("/") if name else []
        _, number, *parts = name.split("/")
        written = {str(at): path for at, path in enumerate(self._destination.named)}.get(number)
        if written is None:
            return None, []
        given = os.path.join(self._destination.folder, written)
        for path, folder in (Path(os.path.abspath(given)), Path(self._destination.folder)), (_real(given), self._top):
            # The submit folder may itself lie in a hidden one.
            steps = [step for step in (path, *path.parents[:-1]) if not folder.is_relative_to(step)]
            if _has_dot(step.name for step in steps) or any(
                step.exists() and _is_marked_hidden(step) for step in steps
            ):
                return None, []
        return _real(given), parts

    def listing(self, name: str) -> tuple[FileEntry, ...]:
        folder = self.find(name)
        children = sorted(os.listdir(folder)) if folder and folder.is_dir() else []
        if len(children) > MAX_FILES_PER_JOB:
            raise OSError(errno.EMFILE, f"it holds over {MAX_FILES_PER_JOB:,} files")
        found = ((child, self.find(f"{name}/{child}" if name else child)) for child in children)
        return tuple(FileEntry(child, is_folder=path.is_dir()) for child, path in found if path)

    def remove(self, job: JobId, entries: Iterable[FileEntry]) -> None:
        """Safe to do again. A file that has changed since the job saw it stays, as does a folder that is not empty."""
        if self._destination.wanted is not None:  # A renamed file might not come home under its new name.
            return
        for entry in sorted(entries, key=lambda entry: entry.name, reverse=True):
            path, place = self._top / entry.name, self._destination.place(entry.name, job)
            real = None if is_named(entry.name) else self.find(entry.name)
            if not real or not place or _real(place.path) != real or _real(path.parent) != path.parent:
                continue
            if entry.is_folder and real.is_dir() and not is_link(path.lstat()) and not os.listdir(path):
                path.rmdir()
            elif not entry.is_folder and real.is_file() and FileEntry.of(real, entry.name).sha256 == entry.sha256:
                path.unlink()
            else:
                log.warning("Job %s removed %s, which is not as the job saw it, so it stays", job, entry.name)
            sync_folder(path.parent)


def _has_dot(parts: Iterable[str]) -> bool:
    return any(part.startswith(".") for part in parts)


def _is_marked_hidden(path: Path) -> bool:
    return bool(getattr(path.stat(), "st_file_attributes", 0) & stat.FILE_ATTRIBUTE_HIDDEN)


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))
