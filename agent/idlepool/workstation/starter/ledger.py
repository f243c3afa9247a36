"""The one account of all that a workstation keeps for later jobs, inputs and software alike, and of what must go."""

import shutil
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from idlepool.protocol.holdings import MAX_HOLDS
from idlepool.workstation.disk_reserve import reserve_kib

_MOST_BYTES = 20 << 30
_MOST_ITEMS = 20_000
_LOW_DISK_BYTES = 5 << 30
_INPUT_UNUSED_SECONDS = 86400
_SOFTWARE_UNUSED_SECONDS = 14 * 86400
_BETWEEN_JOBS_SECONDS = 60
_BUSY_LOOK_SECONDS = 1
_IDLE_LOOK_SECONDS = 10
_SOFTWARE_LOOK_SECONDS = 60


class Room(NamedTuple):
    """In bytes."""

    easy: int = 0
    """Half of what neither the owner nor the jobs that are here may need."""
    most: int = 0
    """For software that jobs are using: all that the owner's cap and reserve allow."""

    @classmethod
    def of(cls, free: int, total: int, held: int, claimed: int, cap: int | None) -> "Room":
        unclaimed = free + held - claimed
        most = unclaimed - (reserve_kib(total) << 10)
        most = most if cap is None else min(most, cap - claimed)
        easy = min(_MOST_BYTES, (unclaimed - min(_LOW_DISK_BYTES, total // 10)) // 2, most)
        return cls(max(easy, 0), max(most, 0))


@dataclass(slots=True)
class Item:
    size: int
    remove: Callable[[], None]
    holding: str = ""
    """What the manager is told of it once it is whole, if anything."""
    is_software: bool = False
    used_at: float = field(default_factory=time.time)
    is_whole: bool = False
    is_dropped: bool = False
    users: int = 1


class Ledger:
    """Only `bound`, `close` and `tend` may be called without holding `changed`, for which the loop must not wait."""

    def __init__(self, disk: Path, enrolment: Callable[[], str], announce: Callable[[tuple[str, ...]], None]) -> None:
        self.enrolment = enrolment
        self.changed = threading.Condition()
        self.items: dict[str, Item] = {}
        """Least recently used first. One that is dropped stays, and counts, until its last user has let go."""
        self.being_freed = 0
        """Bytes that are off the account, but not yet off the disk."""
        self._disk, self._announce, self._filled_under = disk, announce, ""
        self._held = 0
        self._holds: tuple[str, ...] = ()
        self._bounds: tuple[int | None, int] = (None, 0)
        self._look_now = threading.Event()
        self._is_kept = self._is_closed = False

    def bound(self, cap: int | None, claimed: int) -> None:
        """The owner's cap and the jobs' claims, in bytes. Never waits."""
        self._bounds = cap, claimed
        self._look_now.set()

    def close(self) -> None:
        """Only software outlasts the agent."""
        with self.changed:
            self._is_closed = True
            for name in [name for name, item in self.items.items() if not item.is_software]:
                self.drop(name)
        self._look_now.set()

    def tend(self) -> None:
        """Drops what is old, what there is no longer room for, and everything once the machine has left its pool."""
        with self.changed:
            self._shrink_to(self._room())
            self._tell_of_changes()

    def admit(self, name: str, item: Item) -> bool:
        """Makes room for it, if there can be any."""
        room = self._room()
        limit = room.most if item.is_software else room.easy
        in_use = sum(each.size for each in self.items.values() if each.users) if self._held + item.size > limit else 0
        if self._is_closed or in_use + item.size > limit:
            return False
        left = Room(room.easy - item.size, room.most - item.size)
        self._shrink_to(left, sparing_used=True)
        if self._held + item.size > limit:
            return False
        self.enter(name, item)
        return True

    def enter(self, name: str, item: Item) -> None:
        self._follow_enrolment()
        self.items[name] = item
        self._held += item.size
        if not self._is_kept:
            self._is_kept = True
            threading.Thread(target=self._keep, daemon=True).start()

    def use(self, name: str) -> None:
        self.items[name].users += 1
        self._touch(name)

    def complete(self, name: str, size: int) -> None:
        item = self.items[name]
        self._held += size - item.size
        item.size, item.is_whole = size, not item.is_dropped
        if item.holding:
            self._tell_of_changes()
        self.changed.notify_all()

    def release(self, name: str) -> None:
        item = self.items[name]
        item.users -= 1
        self._touch(name)
        if item.is_dropped or not item.is_whole:
            self.drop(name)
        elif item.is_software:
            self._look_now.set()
        self.changed.notify_all()

    def drop(self, name: str) -> None:
        item = self.items[name]
        item.is_dropped = True
        if not item.users:
            self._held -= self.items.pop(name).size
            item.remove()
        if item.holding:
            self._tell_of_changes()

    def _touch(self, name: str) -> None:
        self.items[name] = self.items.pop(name)
        self.items[name].used_at = time.time()

    def _keep(self) -> None:
        while True:
            with self.changed:
                if self._is_closed or not self.items:
                    self._is_kept = False
                    return
                has_inputs = not all(item.is_software for item in self.items.values())
            when_idle = _IDLE_LOOK_SECONDS if has_inputs else _SOFTWARE_LOOK_SECONDS
            self._look_now.wait(_BUSY_LOOK_SECONDS if self._bounds[1] else when_idle)
            self._look_now.clear()
            self.tend()

    def _follow_enrolment(self) -> None:
        if (enrolment := self.enrolment()) != self._filled_under:
            self._filled_under = enrolment
            for name in list(self.items):
                self.drop(name)

    def _room(self) -> Room:
        self._follow_enrolment()
        try:
            disk = shutil.disk_usage(self._disk)
        except OSError:
            return Room()
        cap, claimed = self._bounds
        # What is still being built has not yet taken its room from the disk.
        promised = sum(item.size for item in self.items.values() if item.is_software and not item.is_whole)
        return Room.of(disk.free + self.being_freed - promised, disk.total, self._held, claimed, cap)

    def _shrink_to(self, room: Room, *, sparing_used: bool = False) -> None:
        now, held, count, doomed = time.time(), self._held, len(self.items), []
        for name, item in self.items.items():
            unused = now - item.used_at
            is_crowded = held > room.easy or count > _MOST_ITEMS
            if not is_crowded and unused < _INPUT_UNUSED_SECONDS:
                break
            if not item.is_software:
                goes = not (sparing_used and item.users)
            elif 0 <= unused < _BETWEEN_JOBS_SECONDS:  # Or each job of a sweep would build it again.
                goes = held > room.most and not item.users
            else:
                goes = (is_crowded or unused > _SOFTWARE_UNUSED_SECONDS) and not item.users
            if goes:
                doomed.append(name)
                held, count = held - item.size, count - 1
        for name in doomed:
            self.drop(name)

    def _tell_of_changes(self) -> None:
        told = [item for item in self.items.values() if item.holding and item.is_whole and not item.is_dropped]
        told.sort(key=lambda item: (not item.is_software, -item.size, item.holding))
        if (holds := tuple(sorted({item.holding for item in told[:MAX_HOLDS]}))) != self._holds:
            self._holds = holds
            self._announce(holds)
