"""While jobs keep coming, the full sandbox gets its launchers from one that stays and makes copies of itself.

It saves time and nothing else: whoever gets no copy starts a process in the usual way.
"""

import asyncio
import marshal
import os
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from weakref import WeakSet

assert sys.platform == "linux"

from idlepool.workstation.sandbox.launcher.orders import Orders
from idlepool.workstation.sandbox.launcher.process_tree import Process, all_processes
from idlepool.workstation.sandbox.launching import Insider, Launcher

LINGER_SECONDS = 5.0
"""Longer than the gaps in a stream of short jobs. After that neither an idle agent nor a long job pays for it."""
_PATIENCE_SECONDS = 10


class Nursery:
    def __init__(self) -> None:
        self.is_ready = self._may_enter = self._owes_answer = False
        self._claimed: WeakSet[_Copy] = WeakSet()
        orders = Orders()
        orders.streams, orders.makes_copies = [], True
        self._original = Launcher.afresh(orders)
        self._turn, self._is_over = asyncio.Lock(), asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._wanted_at = self._loop.time()
        self._lingering = asyncio.create_task(self._linger(orders))
        self._lingering.add_done_callback(lambda _: self._dismiss())  # Also when the loop shuts down.

    @staticmethod
    def of_this_loop() -> "Nursery":
        loop = asyncio.get_running_loop()
        nursery = _nurseries[loop] = _nurseries.get(loop) or Nursery()
        nursery._wanted_at = loop.time()
        return nursery

    async def copy(
        self, descriptors: Sequence[int], cgroup: str | None = None, init: int | None = None
    ) -> Launcher | None:
        """A launcher that waits for its orders.

        To be born in a cgroup spares it the milliseconds of a move. To be born beside `init`, which is a pidfd, spares
        it a fork, but only root can do that.
        """
        self._wanted_at = self._loop.time()
        if not (launcher := await self._in_turn(descriptors, cgroup, init)):
            return None
        with ExitStack() as unless_ready:
            unless_ready.callback(launcher.dismiss)
            if await launcher.next_line() != "ready":
                return None
            unless_ready.pop_all()
        return launcher

    async def _in_turn(self, descriptors: Sequence[int], cgroup: str | None, init: int | None) -> Launcher | None:
        async with self._turn:
            if self._is_over.is_set():
                return None
            with suppress(OSError, ValueError), ExitStack() as unless_answered:
                unless_answered.callback(self._give_up)  # Or its answer would be taken for the next one.
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    if not self.is_ready:
                        await self._greet()
                    launcher = await self._ask(descriptors, cgroup, init if self._may_enter else None)
                unless_answered.pop_all()
                return launcher
            return None

    async def _greet(self) -> None:
        greeting = await self._original.next_line()
        self.is_ready, self._may_enter = greeting in ("ready", "ready to enter"), greeting == "ready to enter"

    async def _ask(self, descriptors: Sequence[int], cgroup: str | None, init: int | None) -> Launcher | None:
        beside = [] if init is None else [init]
        ours, theirs = socket.socketpair()
        with ExitStack() as unless_born:
            unless_born.enter_context(ours)
            with theirs:
                request = marshal.dumps((list(descriptors), cgroup, bool(beside)))
                self._original.hand(request, [theirs.fileno(), *descriptors, *beside])
            self._owes_answer = True
            pid = int(await self._original.next_line() or "")
            self._owes_answer = False
            if pid < 0:
                return None
            unless_born.pop_all()
        self._claimed.add(copy := _Copy(pid))
        return (Insider if beside else Launcher)(ours, copy)

    async def _linger(self, orders: Orders) -> None:
        await self._original.tell(orders.encode())
        while not self._is_over.is_set() and (seconds := self._wanted_at + LINGER_SECONDS - self._loop.time()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._is_over.wait()
        async with self._turn:
            self._give_up()
        await self._original.finish()

    def _give_up(self) -> None:
        """It does not wait: one that is stuck may be slow to die, and the loop may have a job to freeze."""
        self.is_ready = False
        self._is_over.set()
        if _nurseries.get(self._loop) is self:
            del _nurseries[self._loop]
        self._original.process.send_signal(signal.SIGKILL)

    def _dismiss(self) -> None:
        self._give_up()
        self._original.dismiss()
        if self._owes_answer:
            self._reap_unclaimed()

    def _reap_unclaimed(self) -> None:
        """A copy that we were never told of is still in the original's session. Until reaped, it holds its init up."""
        family, claimed = (os.getpid(), self._original.process.pid), {copy.pid for copy in self._claimed}
        for process in filter(None, map(Process.read, all_processes().keys() - claimed)):
            if (process.parent, process.session) == family:
                os.kill(process.pid, signal.SIGKILL)
                os.waitpid(process.pid, 0)


_nurseries: dict[asyncio.AbstractEventLoop, Nursery] = {}


class _Copy:
    """What `Popen` does, for a child that it did not start."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.returncode: int | None = None

    def poll(self) -> int | None:
        return self._reap(os.WNOHANG)

    def wait(self) -> int | None:
        return self._reap(0)

    def send_signal(self, number: int, /) -> None:
        if self.returncode is None:
            os.kill(self.pid, number)

    def _reap(self, options: int) -> int | None:
        if self.returncode is None and (ended := os.waitpid(self.pid, options))[0]:
            self.returncode = os.waitstatus_to_exitcode(ended[1])
        return self.returncode
