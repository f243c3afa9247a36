"""One job, from its keeper's start until its last process has gone."""

import asyncio
import json
import os
import signal as signals
import subprocess
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

assert sys.platform != "win32"  # Before the imports that have the same guard.

from idlepool import relaunch
from idlepool.workstation.macos.sandbox import keeper
from idlepool.workstation.macos.sandbox.patrol import Patrol
from idlepool.workstation.macos.sandbox.tree import Tree
from idlepool.workstation.sandbox.interface import Excess, Exit, Usage

_QUICK_ROUND_SECONDS, _ROUND_SECONDS = 0.05, 0.5
_REST_FOR_EACH_SECOND_OF_WORK = 50
_LONGEST_REST_SECONDS = 30
_MOST_WAKINGS = 4


class Keeper:
    """Only the agent holds the keeper's standard input, so that closes however the agent ends."""

    def __init__(self, orders: dict[str, object]) -> None:
        command, pipe = relaunch.module_command(keeper.__name__), subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd="/", start_new_session=True)
        self._words: asyncio.Queue[list[Any]] = asyncio.Queue()
        self._told = threading.Event()
        talk = (orders, asyncio.get_running_loop())
        threading.Thread(target=self._talk, args=talk, name="keeper", daemon=True).start()

    async def next_words(self) -> list[Any]:
        """Empty once it has gone."""
        if not (words := await self._words.get()):
            self._words.put_nowait(words)
        return words

    def hang_up(self) -> None:
        if self._told.is_set() and self._process.stdin:
            with suppress(OSError):
                self._process.stdin.close()
        else:
            self._process.terminate()

    def _talk(self, orders: dict[str, object], loop: asyncio.AbstractEventLoop) -> None:
        assert self._process.stdin and self._process.stdout
        with suppress(RuntimeError):  # The loop has closed.
            with suppress(OSError, ValueError), self._process:
                self._process.stdin.write(f"{json.dumps(orders)}\n".encode())
                self._process.stdin.flush()
                self._told.set()
                for line in self._process.stdout:
                    loop.call_soon_threadsafe(self._words.put_nowait, json.loads(line))
            loop.call_soon_threadsafe(self._words.put_nowait, [])


class Job:
    def __init__(self, its_keeper: Keeper, first: int, tree: Tree, patrol: Patrol) -> None:
        self._keeper, self.first, self.tree, self._patrol = its_keeper, first, tree, patrol
        self._excess: Excess | None = None
        self._frozen = self._doomed = False
        self._wakings = 0
        self._stirred_at = time.monotonic()
        self._census_is_due = asyncio.Event()
        # The tree is walked by one thread, so that its killing never overlaps a census.
        self._census_taker = ThreadPoolExecutor(1, "census")
        self.ending = asyncio.create_task(self._see_out())

    def freeze(self) -> int:
        if self._doomed:
            return 0
        self._set_frozen(True)
        return max(len(self.tree.members), 1)

    def thaw(self) -> None:
        if self._frozen and not self._doomed:
            self._set_frozen(False)

    def soft_kill(self, signal: int) -> None:
        self.thaw()
        if not self._doomed:
            with suppress(OSError):
                os.kill(self.first, signal)

    def kill(self) -> None:
        if not self._doomed:
            self._doomed = True
            self.tree.signal(signals.SIGSTOP)
            self._keeper.hang_up()

    def usage(self) -> Usage:
        return self._patrol.usage

    def resident_kib(self) -> int:
        return 0 if self.ending.done() else self._patrol.memory_kib

    async def wait(self) -> Exit:
        return await asyncio.shield(self.ending)

    def _set_frozen(self, frozen: bool) -> None:
        self._frozen, self._wakings, self._stirred_at = frozen, 0, time.monotonic()
        self.tree.signal(signals.SIGSTOP if frozen else signals.SIGCONT)
        self._census_is_due.set()

    async def _see_out(self) -> Exit:
        watches = [asyncio.create_task(self._stop_at(each)) for each in (self._watch_processes, self._watch_disk)]
        try:
            words = await self._keeper.next_words()
        finally:  # Also when the loop shuts down.
            self.kill()
            for watch in watches:
                watch.cancel()
            # The keeper may have been killed, and never saw what only the census remembers.
            await asyncio.wrap_future(self._census_taker.submit(self.tree.kill))
            self._census_taker.shutdown(wait=False)
        await self._keeper.next_words()
        await asyncio.to_thread(self._patrol.look_at_disk)
        _, status, user, system = words or ("", signals.SIGKILL, 0.0, 0.0)
        self._patrol.used_at_least(user, system)
        code = os.waitstatus_to_exitcode(status)
        if code < 0:
            return Exit(None, -code, self.usage(), self._excess)
        return Exit(code, None, self.usage(), self._excess if code else None)

    async def _stop_at(self, watch: Callable[[], Awaitable[Excess | None]]) -> None:
        try:
            excess = await watch()
            self._excess = self._excess or excess
        finally:  # A job that cannot be watched does not run on.
            self.kill()

    async def _watch_processes(self) -> Excess | None:
        while self._wakings <= _MOST_WAKINGS:
            self._census_is_due.clear()
            was_frozen, known, before = self._frozen, self.tree.members.keys(), self.usage().user_seconds
            if excess := await asyncio.wrap_future(self._census_taker.submit(self._look)):
                return excess
            if self._frozen:  # It may have had children unseen, or have been woken by a timer or a sibling.
                self.tree.signal(signals.SIGSTOP)
                ran = self.usage().user_seconds > before + 0.001
                self._wakings += was_frozen and (ran or not self.tree.members.keys() <= known)
            seconds = min(_QUICK_ROUND_SECONDS + (time.monotonic() - self._stirred_at) / 10, _ROUND_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._census_is_due.wait()
        return None

    def _look(self) -> Excess | None:
        return self._patrol.look_at_processes(self.tree.census().values())

    async def _watch_disk(self) -> Excess:
        while True:
            began = time.monotonic()
            if excess := await asyncio.to_thread(self._patrol.look_at_disk):
                return excess
            rest = (time.monotonic() - began) * _REST_FOR_EACH_SECOND_OF_WORK
            await asyncio.sleep(min(max(rest, _ROUND_SECONDS), _LONGEST_REST_SECONDS))
