"""One job from its start until its last process has gone, at any level."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

assert sys.platform == "linux"

from signal import SIGCONT, SIGKILL, SIGSTOP

from idlepool.workstation.sandbox import priority, seccomp
from idlepool.workstation.sandbox.cgroups import Cgroup
from idlepool.workstation.sandbox.cpu_clock import CpuClock
from idlepool.workstation.sandbox.enclosure import Enclosure
from idlepool.workstation.sandbox.file_calls import FileCalls
from idlepool.workstation.sandbox.gate import Gate
from idlepool.workstation.sandbox.interface import Excess, Exit, Usage
from idlepool.workstation.sandbox.launcher.process_tree import ProcessTree
from idlepool.workstation.sandbox.patrol import Patrol

_MOST_READS_ON_THE_LOOP = 64  # About a millisecond. A larger tree is known from the patrol's last census.
_MOST_WAKINGS = 4
_LONGEST_HASTENING_SECONDS = 0.5


class Job:
    def __init__(
        self,
        enclosure: Enclosure,
        first: int,
        tree: ProcessTree,
        cgroup: Cgroup | None,
        clock: CpuClock,
        patrol: Patrol,
        gate: int | None,
        files: FileCalls | None,
        held: ExitStack,
    ) -> None:
        self._enclosure, self.first, self._tree = enclosure, first, tree
        self._cgroup, self._clock, self._patrol, self._held = cgroup, clock, patrol, held
        self._loop = asyncio.get_running_loop()
        self._usage = Usage()
        self._excess: Excess | None = None
        self._over = False
        self._stopped_by_signal = False
        self._wakings = 0
        self._user_seconds_when_stopped = 0.0
        self._signal_owed: int | None = None
        self._is_doomed = False
        self._census_is_due, self._end_is_due = asyncio.Event(), asyncio.Event()
        self._watches: list[asyncio.Task[None]] = []
        if gate is not None:
            self._watch(partial(self._keep_gate, opened := Gate(gate), files))
            held.callback(opened.close)
        # A job that is over before its first round costs no patrol.
        self._first_round = self._loop.call_later(priority.RATION_SECONDS, self._begin_patrol)
        self.ending = asyncio.create_task(self._see_out())

    def freeze(self) -> int:
        if self._over or self._is_doomed:
            return 0
        if self._cgroup:
            self._cgroup.set_frozen(True)
            return self._cgroup.count()
        count = self._signal(SIGSTOP)
        if not self._stopped_by_signal:
            self._stopped_by_signal, self._wakings = True, 0
            self._user_seconds_when_stopped = self._tree.cpu_seconds()[0]
        return count

    def thaw(self) -> None:
        if self._over or self._is_doomed:
            return
        if self._cgroup:
            self._cgroup.set_frozen(False)
        elif self._stopped_by_signal:
            self._stopped_by_signal = False
            self._signal(SIGCONT)

    def soft_kill(self, signal: int) -> None:
        self.thaw()
        if not self._over and any(process.pid == self.first for process in self._tree.scan(_MOST_READS_ON_THE_LOOP)):
            with suppress(ProcessLookupError):
                os.kill(self.first, signal)

    def kill(self) -> None:
        if not self._is_doomed:
            self.freeze()  # It is about to get the processor back, and must use that for nothing but dying.
            self._is_doomed = True
            self._end_is_due.set()

    def usage(self) -> Usage:
        if not self._over:
            if not self._cgroup:
                self._tree.scan(_MOST_READS_ON_THE_LOOP)
            self._measure()
        return self._usage

    def resident_kib(self) -> int:
        return 0 if self._over else self._patrol.memory_kib

    async def wait(self) -> Exit:
        return await asyncio.shield(self.ending)

    def _signal(self, number: int) -> int:
        self._tree.signal_groups(number)
        self._signal_owed = number
        self._census_is_due.set()
        self._begin_patrol()
        return self._tree.signal(number, _MOST_READS_ON_THE_LOOP)

    def _begin_patrol(self) -> None:
        if not self._first_round.cancelled():
            self._first_round.cancel()
            self._census_is_due.set()
            self._watch(self._until_too_many_processes)
            self._watch(self._patrol.until_memory_is_exceeded)
            self._watch(self._patrol.until_disk_is_exceeded)
            self._watch(self._patrol.until_disk_runs_low)

    def _watch(self, watch: Callable[[], Awaitable[Excess]]) -> None:
        self._watches.append(self._loop.create_task(self._stop_at(watch)))

    async def _see_out(self) -> Exit:
        ended = asyncio.create_task(self._enclosure.first_process_ended())
        ended.add_done_callback(lambda _: self._end_is_due.set())
        try:
            await self._end_is_due.wait()
        finally:  # Also when the loop shuts down.
            self._first_round.cancel()
            for watch in self._watches:
                watch.cancel()
            status = await self._end(ended)
        code = os.waitstatus_to_exitcode(status)
        excess = self._excess if code != 0 else None  # A job that got to its end keeps its result.
        return Exit(code, None, self._usage, excess) if code >= 0 else Exit(None, -code, self._usage, excess)

    async def _end(self, first_ended: asyncio.Task[None]) -> int:
        with self._held:
            if first_ended.done() and self._is_empty():
                status, reaped = await self._clear_away()
            else:
                status, reaped = await self._kill_all(first_ended)
            self._note(reaped)
            self._measure()
            if self._cgroup and self._cgroup.ran_out_of_memory():
                allowed = self._patrol.allowed_memory_kib
                self._excess = Excess("memory", max(allowed, self._usage.peak_memory_kib), allowed)
            self._over = True
        return status

    def _is_empty(self) -> bool:
        """False if that cannot be told at a glance."""
        return self._enclosure.is_airtight and self._cgroup is not None and not self._cgroup.count()

    async def _clear_away(self) -> tuple[int, Usage]:
        self._is_doomed = True
        self._enclosure.kill()
        try:
            await self._patrol.last_look()  # While the kernel takes the enclosure down.
        finally:
            outcome = await self._enclosure.finish()
        return outcome

    async def _kill_all(self, first_ended: asyncio.Task[None]) -> tuple[int, Usage]:
        try:
            self.kill()
            with suppress(TimeoutError):
                async with asyncio.timeout(_LONGEST_HASTENING_SECONDS):
                    await self._hasten()
        finally:
            self._enclosure.kill()
            if self._cgroup:
                self._cgroup.kill()
                self._cgroup.set_frozen(False)
        lifting = asyncio.create_task(self._lift_remaining_sessions())
        await asyncio.wait([first_ended])
        outcome = await self._enclosure.finish()
        # It finds any only if the job killed its keeper.
        while not self._enclosure.is_airtight and await asyncio.to_thread(self._tree.signal, SIGKILL) > 0:
            await asyncio.sleep(0.01)
        lifting.cancel()
        await self._patrol.last_look()
        return outcome

    async def _hasten(self) -> None:
        if self._is_empty():
            return
        if self._cgroup:
            self._cgroup.leave_idle()
        processes = await asyncio.to_thread(self._tree.scan)
        self._measure()  # The kernel keeps no account of processes that die with their namespace.
        self._excess = self._excess or self._patrol.excess_of_processes()
        if processes:
            self._tree.signal_groups(SIGSTOP)
            await asyncio.to_thread(priority.hasten_death, processes, self.first)

    async def _lift_remaining_sessions(self) -> None:
        while True:
            await asyncio.sleep(priority.RATION_SECONDS)
            await asyncio.to_thread(lambda: priority.set_autogroups(self._tree.scan(), 0))

    def _measure(self) -> None:
        user, system = (self._cgroup or self._tree).cpu_seconds()
        self._note(Usage(user, system, self._patrol.peak_memory_kib, self._patrol.peak_disk_kib))
        if (user := self._clock.seconds() - self._usage.system_seconds) > self._usage.user_seconds:
            self._usage = replace(self._usage, user_seconds=user)

    def _note(self, seen: Usage) -> None:
        self._usage = Usage(*map(max, vars(seen).values(), vars(self._usage).values()))

    async def _stop_at(self, watch: Callable[[], Awaitable[Excess]]) -> None:
        try:
            excess = await watch()
            self._excess = self._excess or excess
        finally:  # A job that cannot be watched does not run on.
            self.kill()

    async def _until_too_many_processes(self) -> Excess:
        is_calm = False
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._patrol.round_seconds if is_calm else priority.RATION_SECONDS):
                    await self._census_is_due.wait()
            self._census_is_due.clear()
            owed, self._signal_owed = self._signal_owed, None
            processes = await self._patrol.census()
            if excess := self._patrol.excess_of_processes():
                return excess
            is_calm = False
            if self._stopped_by_signal:
                self._stop_again()
            else:
                if owed == SIGCONT:
                    self._tree.signal_groups(SIGCONT)
                is_calm = await self._patrol.lower_sessions(processes)

    async def _keep_gate(self, gate: Gate, files: FileCalls | None) -> Excess:
        setsid = seccomp.number_of("setsid")
        while True:
            call = await gate.calls.get()
            if files and files.takes(call):
                if excess := await files.serve(gate, call):
                    return excess
                continue
            if call.number == setsid:
                await priority.admit_session(call.pid, partial(gate.let_through, call))
                continue
            descriptor, _, offset, length, *_ = call.arguments
            if excess := await self._patrol.excess_by_allocating(call.pid, descriptor & 0xFFFFFFFF, offset, length):
                return excess
            gate.let_through(call)

    def _stop_again(self) -> None:
        """A timer or a sibling can undo SIGSTOP. System time proves nothing: a long call runs to its end."""
        self._tree.signal_groups(SIGSTOP)
        if (user_seconds := self._tree.cpu_seconds()[0]) > self._user_seconds_when_stopped + 0.001:
            self._user_seconds_when_stopped = user_seconds
            self._wakings += 1
            if self._wakings > _MOST_WAKINGS:
                self.kill()
