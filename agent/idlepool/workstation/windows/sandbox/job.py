"""A running job. Its own threads do all the waiting and measuring, so the agent's loop does none."""

import _winapi
import asyncio
import logging
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack

assert sys.platform == "win32"

from idlepool.workstation.sandbox.interface import Excess, Exit, SandboxFailure, Usage
from idlepool.workstation.windows.sandbox import knock
from idlepool.workstation.windows.sandbox.job_object import KILLED, JobObject
from idlepool.workstation.windows.sandbox.patrol import Patrol

log = logging.getLogger(__name__)

_SIGKILL = 9
_ENDED_BY_A_KEY = 0xC000013A
_MOMENT_SECONDS = 0.01
_MOST_SECONDS_OF_CPU_WHILE_FROZEN = 0.5
_MOST_NEWS_AT_THE_END = 10_000


class Job:
    def __init__(self, tree: JobObject, first: int, patrol: Patrol, desktop: str, held: ExitStack) -> None:
        """`first` is a handle to its first process. What is `held` is released once the job has gone."""
        self.tree, self._first, self._patrol, self._desktop, self._held = tree, first, patrol, desktop, held
        self._excess: Excess | None = None
        self._asked_with: int | None = None
        self._over = threading.Event()
        self.ended: Future[Exit] = Future()
        self.ended.set_running_or_notify_cancel()  # So that a waiter who gives up does not cancel it.
        self._disk_watch = threading.Thread(target=self._watch_disk, name="job-disk", daemon=True)
        self._disk_watch.start()
        threading.Thread(target=self._see_through, name="job", daemon=True).start()

    def freeze(self) -> int:
        return self.tree.freeze()

    def thaw(self) -> None:
        self.tree.thaw()

    def soft_kill(self, signal: int) -> None:
        if signal == _SIGKILL:
            self.kill()
        elif not self._over.is_set():
            self._asked_with = signal
            self.thaw()
            whom = signal, self.tree.pids(), self._desktop
            threading.Thread(target=knock.ask_to_stop, args=whom, name="job-knock", daemon=True).start()

    def kill(self) -> None:
        self.tree.kill()

    def usage(self) -> Usage:
        return Usage(*self.tree.cpu_seconds(), self._patrol.peak_memory_kib, self._patrol.peak_disk_kib)

    def resident_kib(self) -> int:
        return 0 if self._over.is_set() else self._patrol.memory_kib

    async def wait(self) -> Exit:
        return await asyncio.wrap_future(self.ended)

    def _see_through(self) -> None:
        try:
            try:
                self._watch_processes()
            finally:
                self._clear_away()
            fate = self._fate(_winapi.GetExitCodeProcess(self._first))
        except Exception as failure:
            self._release()
            self.ended.set_exception(SandboxFailure(f"lost track of the job: {failure}"))
        else:
            self._release()
            self.ended.set_result(fate)

    def _release(self) -> None:
        try:
            self._held.close()
        except Exception as failure:  # Its result still stands.
            log.warning("Could not release all that a job held: %s", failure)

    def _watch_processes(self) -> None:
        due = time.monotonic() + self._patrol.round_seconds
        news = None
        # News of an exit comes a moment before the process counts as ended.
        while _winapi.WaitForSingleObject(self._first, 0) == _winapi.WAIT_TIMEOUT:
            news = self.tree.next_news(_MOMENT_SECONDS * 5 if news else max(due - time.monotonic(), _MOMENT_SECONDS))
            self._stop_for(self._patrol.excess_in(news))
            if self.tree.keep_frozen() > _MOST_SECONDS_OF_CPU_WHILE_FROZEN:
                log.warning("A frozen job kept running, and so was killed")
                self.kill()
            if time.monotonic() >= due:
                self._stop_for(self._patrol.look_at_processes())
                due = time.monotonic() + self._patrol.round_seconds

    def _clear_away(self) -> None:
        self._over.set()
        while self.tree.pids():
            self.kill()
            time.sleep(_MOMENT_SECONDS)
        for _ in range(_MOST_NEWS_AT_THE_END):  # A job that is refused memory often ends before that news is read.
            if not (news := self.tree.next_news(0)):
                break
            self._stop_for(self._patrol.excess_in(news))
        self._disk_watch.join()
        self._patrol.last_look()

    def _watch_disk(self) -> None:
        self._stop_for(self._patrol.watch_disk(self._over))

    def _stop_for(self, excess: Excess | None) -> None:
        if excess:
            self._excess = self._excess or excess
            self.kill()

    def _fate(self, code: int) -> Exit:
        signal = {KILLED: _SIGKILL, _ENDED_BY_A_KEY: self._asked_with}.get(code)
        return Exit(None if signal else code, signal, self.usage(), self._excess)
