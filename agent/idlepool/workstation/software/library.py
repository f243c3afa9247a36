"""The software that this workstation keeps, apart for each user. Every method may wait for the disk.

Each copy has a folder of its own, whose name is never used again:

    software/NAME/files       what the build wrote, and what jobs see
    software/NAME/label.json  written last and removed first, so a folder without it is rubbish
    software/NAME.build/      the build's working folder, for as long as it runs
"""

import errno
import hashlib
import logging
import os
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec

from idlepool.durable import sync_folder, write_file
from idlepool.protocol.holdings import holding_key
from idlepool.protocol.software import Software
from idlepool.workstation.sandbox import wipe
from idlepool.workstation.sandbox.interface import Level
from idlepool.workstation.software import contents
from idlepool.workstation.starter.ledger import Item, Ledger
from idlepool.workstation.starter.transfers import be_last_for_the_disk

log = logging.getLogger(__name__)

_WAIT_SECONDS = 0.25

Pace = Callable[[int], None]


class Unbuildable(Exception):
    """It would fail like this on any machine."""


class Label(msgspec.Struct, frozen=True):
    identity: str
    holding: str
    pool: str
    census: contents.Census
    variables: dict[str, str]
    program_folders: dict[str, int]
    """Within the files, with when each last changed: enough to notice at once that a program has gone."""


@dataclass
class Copy:
    folder: Path
    identity: str
    item: Item = field(init=False)
    label: Label | None = None
    failure: str = ""

    @property
    def files(self) -> Path:
        return self.folder / "files"

    @property
    def workshop(self) -> Path:
        return self.folder.with_suffix(".build")

    @property
    def label_file(self) -> Path:
        return self.folder / "label.json"

    def looks_untouched(self) -> bool:
        assert self.label is not None
        return all(contents.changed_at(self.files, inner) == at for inner, at in self.label.program_folders.items())


class Library:
    def __init__(self, folder: Path, ledger: Ledger, level: Level) -> None:
        self.folder, self._ledger, self._level = folder, ledger, level
        self._copies: dict[str, Copy] = {}
        self._clearings = 0

    def recover(self) -> None:
        """Takes up what an earlier run of the agent finished, and clears the rest."""
        whole = []
        with self._ledger.changed:
            for folder in self.folder.glob("*"):
                try:
                    file = Copy(folder, "").label_file
                    label = msgspec.json.decode(file.read_bytes(), type=Label)
                    whole.append((file.stat().st_mtime, folder, label))
                except (OSError, msgspec.DecodeError):
                    self._clear(folder, 0)
            for used_at, folder, label in sorted(whole, key=lambda each: each[0]):
                copy = self._copy(folder, label.identity, label.census.disk_bytes, label.holding)
                copy.label, copy.item.used_at, copy.item.is_whole, copy.item.users = label, used_at, True, 0
                self._ledger.enter(folder.name, copy.item)
                if label.pool != self._pool() or self._copies.setdefault(label.identity, copy) is not copy:
                    self._ledger.drop(folder.name)
            self._ledger.tend()

    def find(self, user: str, software: Software) -> Copy | None:
        """One that is ready, to be released."""
        with self._ledger.changed:
            copy = self._current(user, software)
            if not copy or not copy.item.is_whole:
                return None
            self._ledger.use(copy.folder.name)
            return copy

    def obtain(self, user: str, software: Software, pace: Pace) -> Copy:
        """One that is ready, or else a new one to build, to be released. Waits while another job builds it."""
        with self._ledger.changed:
            copy = self._current(user, software)
        while True:
            pace(0)
            with self._ledger.changed:
                if copy and copy.failure:
                    raise Unbuildable(copy.failure)
                if ready := self.find(user, software):
                    return ready
                if not (copy := self._current(user, software)):
                    return self._begin(user, software)
                self._ledger.changed.wait(_WAIT_SECONDS)

    def seal(self, copy: Copy, variables: dict[str, str], program_folders: list[str], pace: Pace) -> None:
        census = contents.census(copy.files, pace)
        contents.flush(copy.files, pace)
        changes = {inner: contents.changed_at(copy.files, inner) for inner in ("", *program_folders)}
        label = Label(copy.identity, copy.item.holding, self._pool(), census, variables, changes)
        write_file(copy.label_file, msgspec.json.encode(label))
        with self._ledger.changed:
            copy.label = label
            self._ledger.complete(copy.folder.name, census.disk_bytes)

    def audit(self, copy: Copy, pace: Pace) -> bool:
        """Whether it is still whole. If not, no other job gets it."""
        assert copy.label is not None
        with suppress(OSError):
            if not contents.census(copy.files, pace).lacks_some_of(copy.label.census):
                folders = copy.label.program_folders
                folders.update({inner: contents.changed_at(copy.files, inner) for inner in folders})
                return True
        log.warning("Files have gone from %s, perhaps through antivirus software. It will be built again", copy.files)
        with self._ledger.changed, suppress(OSError):
            self._ledger.drop(copy.folder.name)
            copy.label_file.unlink()
        return False

    def release(self, copy: Copy) -> None:
        with suppress(OSError):
            os.utime(copy.label_file)
        with self._ledger.changed:
            self._ledger.release(copy.folder.name)

    def finish_clearing(self) -> None:
        with self._ledger.changed:
            self._ledger.changed.wait_for(lambda: not self._clearings)

    def _pool(self) -> str:
        """The level counts too. Where a copy is seen, who can read it and who could have changed it depend on that."""
        return hashlib.sha256(f"software of {self._ledger.enrolment()} at {self._level}".encode()).hexdigest()

    def _identity(self, user: str, software: Software) -> str:
        return hashlib.sha256(repr((self._pool(), user, software.key)).encode()).hexdigest()

    def _current(self, user: str, software: Software) -> Copy | None:
        copy = self._copies.get(self._identity(user, software))
        return None if not copy or copy.item.is_dropped else copy

    def _copy(self, folder: Path, identity: str, size: int, holding: str) -> Copy:
        copy = Copy(folder, identity)
        copy.item = Item(size, partial(self._remove, copy), holding, is_software=True)
        return copy

    def _begin(self, user: str, software: Software) -> Copy:
        folder = self.folder / secrets.token_hex(5)  # Short, for the sake of Windows' limit on paths.
        copy = self._copy(
            folder, self._identity(user, software), software.disk_kib << 10, holding_key(user, software.key)
        )
        if not self._ledger.admit(folder.name, copy.item):
            raise OSError(errno.ENOSPC, f"no room for the job's software, which needs {software.disk_kib >> 10:,} MiB")
        self._copies[copy.identity] = copy
        return copy

    def _remove(self, copy: Copy) -> None:
        if self._copies.get(copy.identity) is copy:
            del self._copies[copy.identity]
        self._clear(copy.folder, copy.item.size if copy.label else 0)

    def _clear(self, folder: Path, size: int) -> None:
        def clear() -> None:
            be_last_for_the_disk()
            copy = Copy(folder, "")
            try:
                with suppress(FileNotFoundError, NotADirectoryError):
                    copy.label_file.unlink()
                    sync_folder(folder)
                wipe(folder)
            except OSError as failure:
                log.warning("Could not wipe %s; the next start will try again: %s", folder, failure)
            with self._ledger.changed:
                self._clearings -= 1
                self._ledger.being_freed -= size
                if not self._copies and not self._clearings:
                    with suppress(OSError):
                        self.folder.rmdir()
                self._ledger.changed.notify_all()

        self._clearings += 1
        self._ledger.being_freed += size
        threading.Thread(target=clear, daemon=True).start()
