"""Room on the manager's disk. To remove a job the queue must be written, so some room is held back for it in a file."""

import logging
import math
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from idlepool import clock
from idlepool.database import DiskFull
from idlepool.full_disk import is_full
from idlepool.protocol.ids import JobId

log = logging.getLogger(__name__)
T = TypeVar("T")

_MIB = 1 << 20
_RESERVE_BYTES = 64 * _MIB
_LEAST_FREE_BYTES = 16 * _MIB
_TO_START_BYTES = 2 * _MIB
_REMEMBERED_SECONDS = 45
"""Longer than a workstation waits before it tries again."""
HOW_TO_MAKE_ROOM = "`idlepool rm` frees the room that a job's files take; or tell the pool's administrator."


class NoRoom(Exception):
    pass


class Room:
    def __init__(self, folder: Path) -> None:
        self._folder, self._reserve = folder, folder / "reserve"
        self._refused_at: dict[JobId | None, float] = {}
        self._was_short = False
        if is_full(folder):
            self._give_up(_TO_START_BYTES)

    def require(self) -> None:
        """For whatever would add to the pool's files or jobs."""
        if not self._has_enough():
            raise NoRoom("the manager's disk is full")

    @property
    def was_short(self) -> bool:
        """At the last review."""
        return self._was_short

    def note_refusal(self, job: JobId | None = None) -> None:
        self._refused_at[job] = clock.steady()

    def note_arrival(self, job: JobId) -> None:
        self._refused_at.pop(job, None)

    def keeps_waiting(self, job: JobId) -> bool:
        return clock.steady() - self._refused_at.get(job, -math.inf) < _REMEMBERED_SECONDS

    def at_any_cost(self, write: Callable[[], T]) -> T:
        """The reserve goes little by little, since whatever filled the disk may take all that comes free."""
        step = _MIB // 4
        while True:
            try:
                return write()
            except DiskFull:
                if not self._give_up(step):
                    raise
                step *= 2

    def review(self) -> bool:
        """Makes the reserve whole again if it can. Returns whether room is short."""
        long_ago = clock.steady() - _REMEMBERED_SECONDS
        self._refused_at = {job: at for job, at in self._refused_at.items() if at > long_ago}
        if has_enough := self._has_enough():
            with suppress(OSError):
                self._replenish()
        is_short = bool(self._refused_at) or not has_enough
        if is_short and not self._was_short:
            free = shutil.disk_usage(self._folder).free // _MIB
            log.warning("The disk of %s has %d MiB free, so jobs or files are being turned away.", self._folder, free)
        elif self._was_short and not is_short:
            log.info("The disk has room again.")
        self._was_short = is_short
        return is_short

    def _held(self) -> int:
        try:
            return self._reserve.stat().st_size
        except FileNotFoundError:
            return 0

    def _has_enough(self) -> bool:
        disk = shutil.disk_usage(self._folder)
        return not disk.total or disk.free + self._held() >= _RESERVE_BYTES + _LEAST_FREE_BYTES

    def _give_up(self, size: int) -> bool:
        with suppress(OSError):
            if held := self._held():
                os.truncate(self._reserve, max(held - size, 0))
                return True
        return False

    def _replenish(self) -> None:
        if (lacking := _RESERVE_BYTES - self._held()) <= 0:
            return
        with self._reserve.open("ab") as file:
            if allocate := getattr(os, "posix_fallocate", None):
                allocate(file.fileno(), 0, _RESERVE_BYTES)
            else:
                file.writelines(bytes(_MIB) for _ in range(-(-lacking // _MIB)))
