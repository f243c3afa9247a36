"""What a standard-universe job may see of its submit folder, and remove from it. The record of its submit decides."""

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
from idlepool.protocol.remote_files import may_be_served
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
        way = [self._top]
        for part in name.split("/") if name else ():
            step = _real(way[-1] / part)
            if step in way or not step.is_relative_to(self._top):
                return None
            if not may_be_served(step.relative_to(self._top).as_posix()):
                return None
            way.append(step)
        path = way[-1]
        if any(map(path.is_relative_to, self._own)) or not (path.is_file() or path.is_dir()):
            return None
        is_hidden = any(getattr(step.stat(), "st_file_attributes", 0) & stat.FILE_ATTRIBUTE_HIDDEN for step in way[1:])
        return None if is_hidden else path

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
            real = self.find(entry.name)
            if not real or not place or _real(place.path) != real or _real(path.parent) != path.parent:
                continue
            if entry.is_folder and real.is_dir() and not is_link(path.lstat()) and not os.listdir(path):
                path.rmdir()
            elif not entry.is_folder and real.is_file() and FileEntry.of(real, entry.name).sha256 == entry.sha256:
                path.unlink()
            else:
                log.warning("Job %s removed %s, which is not as the job saw it, so it stays", job, entry.name)
            sync_folder(path.parent)


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))
