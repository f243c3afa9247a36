"""A job's processes over one attempt. A job that checkpoints is started many times, and counts as one run."""

import asyncio
import signal
from contextlib import suppress
from dataclasses import replace

from idlepool import clock
from idlepool.formats.endings import SIGNAL_NUMBERS, signed
from idlepool.workstation.sandbox.interface import ConfinedJob, Exit, Launch, Sandbox, Usage
from idlepool.workstation.starter.ration import Ration

_SECONDS_BETWEEN_STARTS = 1


class Run:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._job: ConfinedJob | None = None
        self.has_started = self.was_killed = False
        self.told_to_leave = asyncio.Event()
        self._not_frozen = asyncio.Event()
        self._not_frozen.set()
        self._ration = Ration(_SECONDS_BETWEEN_STARTS)
        self._past = Usage()
        self._past_seconds = 0.0
        self._running_since: float | None = None

    @property
    def seconds(self) -> float:
        """Spent running, and not frozen."""
        return self._past_seconds + (0 if self._running_since is None else clock.steady() - self._running_since)

    async def start(self, launch: Launch) -> None:
        self._job = await self._sandbox.start(launch)
        self.has_started = True
        if self.told_to_leave.is_set():  # It has done nothing yet that it could save.
            self.kill()
        elif self._not_frozen.is_set():
            self._time(running=True)
        else:
            self._job.freeze()

    async def wait(self) -> Exit:
        assert self._job is not None
        ended = await self._job.wait()
        self._job, self._past = None, _sum(self._past, ended.usage)
        self._time(running=False)
        return _as_the_pool_tells_it(ended)

    async def may_start_again(self) -> bool:
        """Waits for as long as the job is to be frozen."""
        if delay := self._ration.seconds_until_turn(clock.steady()):
            await self.listen_for_leave(delay)
        return await self.until_thawed()

    async def until_thawed(self) -> bool:
        """False if it is to leave."""
        while not self._not_frozen.is_set():
            await self._not_frozen.wait()
        return not self.told_to_leave.is_set()

    async def listen_for_leave(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.told_to_leave.wait(), seconds)

    async def signal_after(self, seconds: float, number: int) -> bool:
        """Counts only time spent running, and never thaws the job. Returns whether the signal was sent."""
        due = self.seconds + seconds
        while not self._not_frozen.is_set() or self.seconds < due:
            await self._not_frozen.wait()
            await asyncio.sleep(max(due - self.seconds, 0.01))
        if not self._job or self.told_to_leave.is_set():
            return False
        self._job.soft_kill(number)
        return True

    def freeze(self) -> int:
        if not self.told_to_leave.is_set():
            self._not_frozen.clear()
        self._time(running=False)
        return self._job.freeze() if self._job else 0

    def thaw(self) -> None:
        self._not_frozen.set()
        if self._job:
            self._job.thaw()
            self._time(running=True)

    def soft_kill(self, number: int) -> None:
        self._leave()
        if self._job:
            self._job.soft_kill(number)

    def kill(self) -> None:
        self._leave()
        self.abort()

    def abort(self) -> None:
        """A kill that is the starter's own decision: the startd has not told the job to leave."""
        if self._job:
            self.was_killed = True
            self._job.kill()

    def usage(self) -> Usage:
        return _sum(self._past, self._job.usage()) if self._job else self._past

    def resident_kib(self) -> int:
        return self._job.resident_kib() if self._job else 0

    def _leave(self) -> None:
        self.told_to_leave.set()
        self._not_frozen.set()

    def _time(self, *, running: bool) -> None:
        self._past_seconds, self._running_since = self.seconds, clock.steady() if running else None


def _sum(past: Usage, latest: Usage) -> Usage:
    return Usage(
        past.user_seconds + latest.user_seconds,
        past.system_seconds + latest.system_seconds,
        max(past.peak_memory_kib, latest.peak_memory_kib),
        max(past.peak_disk_kib, latest.peak_disk_kib),
    )


def _as_the_pool_tells_it(ended: Exit) -> Exit:
    if ended.code is not None:
        return replace(ended, code=signed(ended.code))
    name = next((known.name for known in signal.Signals if known == ended.signal), "")
    return replace(ended, signal=SIGNAL_NUMBERS.get(name, ended.signal))
