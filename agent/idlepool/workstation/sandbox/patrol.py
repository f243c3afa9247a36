"""Measures a job against its allowances. All the walking is done in threads, so that the freeze never waits for it."""

import asyncio
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

assert sys.platform == "linux"

from idlepool.workstation.sandbox.disk import DiskUse, written_kib
from idlepool.workstation.sandbox.interface import Excess, Launch
from idlepool.workstation.sandbox.launcher.process_tree import Process, ProcessTree
from idlepool.workstation.sandbox.memory import MemoryUse
from idlepool.workstation.sandbox.priority import set_autogroups

_FIRST_ROUND_SECONDS, _ROUND_SECONDS = 0.1, 1.0
_LEAST_ROUNDS_OF_REST = 2
_REST_FOR_EACH_SECOND_OF_WORK = 100
_LONGEST_REST_SECONDS = 30
_TRIFLE_KIB = 1024

# One thread for each kind of work, for all jobs, so that a slow disk delays no count of processes or memory.
_CENSUS, _MEMORY, _DISK = (ThreadPoolExecutor(1, f"patrol-{kind}") for kind in ("census", "memory", "disk"))
_T = TypeVar("_T")


class Patrol:
    """A costly measure is taken seldom, unless a cheap one shows that the job may have crossed its limit."""

    def __init__(self, launch: Launch, tree: ProcessTree, memory: MemoryUse, disk: DiskUse) -> None:
        self.memory_kib = self.peak_memory_kib = self.peak_disk_kib = 0
        self.allowed_memory_kib = launch.memory_mib << 10
        self._launch, self._tree, self._memory, self._disk = launch, tree, memory, disk
        self._disk_kib = self._spare_kib = 0
        self._began = time.monotonic()
        self._counting = asyncio.Lock()

    @property
    def round_seconds(self) -> float:
        """Shorter at first, when most jobs take what they need."""
        return min(_FIRST_ROUND_SECONDS + (time.monotonic() - self._began) / 10, _ROUND_SECONDS)

    async def census(self) -> list[Process]:
        return await _in(_CENSUS, self._tree.scan)

    async def lower_sessions(self, processes: list[Process]) -> bool:
        """Returns False if it must be called again soon.

        Known sessions are looked at too: a new one shows a moment before its autogroup does.
        """
        return await _in(_CENSUS, lambda: set_autogroups(processes, 19))

    def excess_of_processes(self) -> Excess | None:
        tasks = self._tree.tasks()
        return Excess("processes", tasks, self._launch.processes) if tasks > self._launch.processes else None

    async def until_memory_is_exceeded(self) -> Excess:
        due, resident_then, pauses = 0.0, 0, self._pauses()
        while True:
            await asyncio.sleep(next(pauses))
            resident = sum(process.resident_kib for process in self._tree.living())
            if time.monotonic() < due and self.memory_kib + resident - resident_then <= self.allowed_memory_kib:
                continue
            kib, seconds = await _in(_MEMORY, self._measure_memory)
            if kib > self.allowed_memory_kib:  # Shares shift while processes come and go, so look twice.
                kib = min(kib, (await _in(_MEMORY, self._measure_memory))[0])
            self.memory_kib, self.peak_memory_kib = kib, max(kib, self.peak_memory_kib)
            if kib > self.allowed_memory_kib:
                return Excess("memory", kib, self.allowed_memory_kib)
            due, resident_then = self._after_rest(seconds, longest=2), resident

    async def until_disk_is_exceeded(self) -> Excess:
        due, spare_then, pauses = 0.0, 0, self._pauses()
        while True:
            await asyncio.sleep(next(pauses))
            spare = self._spare_kib
            if time.monotonic() >= due or self._disk_kib + spare_then - spare > self._launch.disk_kib:
                due, spare_then = self._after_rest(await self._count_disk(), _LONGEST_REST_SECONDS), spare
                if self._disk_kib > self._launch.disk_kib:
                    return Excess("disk", self._disk_kib, self._launch.disk_kib)

    async def until_disk_runs_low(self) -> Excess:
        """A job that writes on into the owner's reserve is stopped, whatever it was allowed."""
        when_low: tuple[int, int, int] | None = None
        pauses = self._pauses()
        while True:
            await asyncio.sleep(next(pauses))
            self._spare_kib = spare = await _in(_DISK, self._disk.spare_kib)
            if spare >= 0:
                when_low = None
                continue
            written = await _in(_MEMORY, lambda: written_kib(self._tree.living()))
            spare_then, written_then, used_then = when_low = when_low or (spare, written, self._disk_kib)
            taken = min(spare_then - spare, max(written - written_then, self._disk_kib - used_then))
            if taken > _TRIFLE_KIB:
                return Excess("room", used_then + taken, used_then)

    async def excess_by_allocating(self, pid: int, descriptor: int, offset: int, length: int) -> Excess | None:
        kib, is_own = await _in(_DISK, lambda: self._disk.growth(pid, descriptor, offset, length))
        if is_own and self._disk_kib + kib > self._launch.disk_kib:
            await _in(_MEMORY, self._measure_memory)  # It may have closed or deleted files since they were counted.
            await self._count_disk()
            if self._disk_kib + kib > self._launch.disk_kib:
                return Excess("disk", self._disk_kib + kib, self._launch.disk_kib)
        if kib > _TRIFLE_KIB and kib > (spare := await _in(_DISK, self._disk.spare_kib)):
            return Excess("room", self._disk_kib + kib, self._disk_kib + max(spare, 0))
        self._disk_kib += kib * is_own
        return None

    async def last_look(self) -> None:
        """One slice of a count, which is all of it for most jobs."""
        kib = await asyncio.to_thread(lambda: next(self._disk.count({})))
        self.peak_disk_kib = max(kib, self.peak_disk_kib)

    def _pauses(self) -> Iterator[float]:
        """Before each round. A watch is begun when its first is due."""
        yield 0
        while True:
            yield self.round_seconds

    def _after_rest(self, seconds_of_work: float, longest: float) -> float:
        rest = max(seconds_of_work * _REST_FOR_EACH_SECOND_OF_WORK, self.round_seconds * _LEAST_ROUNDS_OF_REST)
        return time.monotonic() + min(rest, longest)

    def _measure_memory(self) -> tuple[int, float]:
        return _timed(lambda: self._memory.measure(self._tree.living()))

    async def _count_disk(self) -> float:
        """Returns the seconds that it took. It goes by slices, so that one vast tree cannot shield another job."""
        async with self._counting:
            seconds, kib, slices = 0.0, 0, self._disk.count(self._memory.nameless)
            while kib <= self._launch.disk_kib:
                more, spent = await _in(_DISK, lambda: _timed(lambda: next(slices, None)))
                if more is None:
                    break
                seconds, kib = seconds + spent, more
            self._disk_kib, self.peak_disk_kib = kib, max(kib, self.peak_disk_kib)
            return seconds


def _timed(work: Callable[[], _T]) -> tuple[_T, float]:
    began = time.thread_time()
    return work(), time.thread_time() - began


async def _in(thread: ThreadPoolExecutor, work: Callable[[], _T]) -> _T:
    return await asyncio.get_running_loop().run_in_executor(thread, work)
