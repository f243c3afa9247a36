"""The shell around the startd: feeds it events from sensors, manager, starters and owner, and obeys it."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar, assert_never

from msgspec.structs import replace

from idlepool import clock, watchdog
from idlepool.home import Home
from idlepool.protocol.channel import Peek
from idlepool.text import printable
from idlepool.workstation.conditions.sensor import system_conditions
from idlepool.workstation.control import messages
from idlepool.workstation.control.server import ControlServer
from idlepool.workstation.guest_book import FILE_NAME, GuestBook, Visit
from idlepool.workstation.habits_file import HabitKeeper
from idlepool.workstation.link import ManagerLink
from idlepool.workstation.pause import Pause, save_pause
from idlepool.workstation.presence import Presence
from idlepool.workstation.sandbox.interface import Sandbox
from idlepool.workstation.slots.machine import Machine
from idlepool.workstation.startd import events
from idlepool.workstation.startd.core import Startd
from idlepool.workstation.startd.instructions import Direct, Instruction, Record, Send, Stage, Wipe
from idlepool.workstation.startd.wishes import Wishes
from idlepool.workstation.starter.peeks import Peeks
from idlepool.workstation.starter.starters import Starters
from idlepool.workstation.watchers import PolicyWatcher, Surveyor, watch

log = logging.getLogger(__name__)

_FAREWELL_SECONDS = 3
_CATCH_UP_SECONDS = 0.2

T = TypeVar("T")


class Agent:
    def __init__(
        self,
        home: Home,
        machine: Machine,
        sandbox: Sandbox,
        presence: Presence,
        control: ControlServer,
        stop: asyncio.Event,
    ) -> None:
        self._home, self._sandbox, self._presence, self._stop = home, sandbox, presence, stop
        self._loop = asyncio.get_running_loop()
        self._startd = Startd(machine, clock.now())
        self._link = ManagerLink(home, self._tell, self._peek)
        self._starters = Starters(sandbox, self._link.file_store, self._tell, self._from_thread(self._tell))
        self._peeks = Peeks(sandbox.scratch_root, self._starters.network_throttle, self._link.send)
        self._control = control
        self._events: deque[events.Event] = deque()
        self._tick: asyncio.TimerHandle | None = None
        self._shown = self._startd.status
        self._wishes: Wishes | None = None
        self._condition_sensor = system_conditions()
        self._surveyor = Surveyor(self._tell, lambda: self._link.is_local, self._starters.memory_held_mib)
        self._guest_book = GuestBook(home.agent_folder / FILE_NAME)
        self._visits: list[Visit] = []
        self._scribe = ThreadPoolExecutor(1, "guest-book")
        self._habits = HabitKeeper(home, self._write_later, clock.now())
        self._cpu_seconds = 0.0
        self._all_said = asyncio.Event()
        self._failure: Exception | None = None

    async def run(self, policy: PolicyWatcher, on_ready: Callable[[], None]) -> None:
        stop_watching = threading.Event()
        self._tell(self._link.group)
        self._tell(policy.load())
        self._starters.recover()
        sensed = self._from_thread(self._tell)
        self._presence.start(lambda reading: sensed(events.Sensed(reading)), self._job_cpu_seconds)
        self._condition_sensor.start(self._from_thread(self._surveyor.hear_of_conditions))
        watching = (policy, self._sandbox, self._from_thread(self._surveyor.hear_of_disk), stop_watching)
        threading.Thread(target=watch, args=watching, daemon=True).start()
        await self._surveyor.first_survey()  # So that a laptop on battery is not offered even for a moment.
        await self._control.start(self._answer)
        link = asyncio.create_task(self._join_pool())
        link.add_done_callback(lambda _: self._stop.set())
        try:
            on_ready()
            await self._stop.wait()
            self._tell(events.StopRequested())
            with suppress(TimeoutError):
                await asyncio.wait_for(self._all_said.wait(), _FAREWELL_SECONDS)
            await self._starters.finish_wiping(_FAREWELL_SECONDS)
        finally:
            stop_watching.set()
            self._presence.close()
            self._condition_sensor.close()
            self._record_visits()
            self._habits.save()
            self._scribe.shutdown()
            self._control.close()
            link.cancel()
            with suppress(asyncio.CancelledError):
                await link
        if self._failure:
            raise self._failure

    async def _join_pool(self) -> None:
        await self._surveyor.first_grants()  # Or researchers would be told for a moment that nothing is granted.
        await self._link.run()

    def _tell(self, event: events.Event) -> None:
        """An event that arises while another is being handled takes its turn after it."""
        self._events.append(event)
        if len(self._events) > 1 or self._failure:
            return
        try:
            has_reviewed_all = has_new_job = False
            while self._events:
                for instruction in self._startd.handle(self._events[0], clock.now()):
                    self._carry_out(instruction)
                    has_new_job |= isinstance(instruction, Stage)
                self._events.popleft()
                has_reviewed_all |= self._startd.has_reviewed_all
            if has_reviewed_all:
                self._catch_up()
            else:
                self._catch_up_soon(has_new_job=has_new_job)
            if self._startd.stopping and not self._startd.slots and not self._startd.uplink.has_news_under_way:
                self._all_said.set()
        except Exception as failure:
            # An agent that can no longer obey the owner must go, and take its jobs with it.
            self._failure = failure
            self._all_said.set()
            self._stop.set()

    def _from_thread(self, take: Callable[[T], None]) -> Callable[[T], None]:
        def pass_on(news: T) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(take, news)

        return pass_on

    def _carry_out(self, instruction: Instruction) -> None:
        match instruction:
            case Direct(attempt, act):
                self._starters.direct(attempt, act)
            case Stage(offer):
                log.info("Job %s of %s has arrived", offer.attempt.job, printable(str(offer.ad.get("Owner"))))
                self._starters.stage(instruction)
            case Record(visit):
                log.info("Job %s of %s: %s", visit.job, visit.user, visit.outcome)
                self._visits.append(visit)
            case Wipe(attempt):
                self._starters.wipe(attempt)
            case Send(message):
                self._link.send(message)
            case _:
                assert_never(instruction)

    def _peek(self, peek: Peek) -> None:
        self._peeks.answer(peek)

    def _catch_up(self) -> None:
        self._tick_at(self._loop.time() + self._grant_wishes().tick_seconds)
        self._record_visits()
        self._show()

    def _catch_up_soon(self, *, has_new_job: bool) -> None:
        """The steps of short jobs share one tick. Only the coming of a job can call for a closer watch at once."""
        if has_new_job:
            self._grant_wishes()
        due = self._loop.time() + _CATCH_UP_SECONDS
        if not self._tick or due < self._tick.when():
            self._tick_at(due)

    def _tick_at(self, due: float) -> None:
        if self._tick:
            self._tick.cancel()
        self._tick = self._loop.call_at(due, self._tell, events.Ticked())

    def _grant_wishes(self) -> Wishes:
        startd = self._startd
        wishes, before = startd.wishes, self._wishes
        self._wishes = wishes
        watchdog.set_at_ease(not startd.slots)
        if before is None or wishes.watching != before.watching:
            self._presence.configure(wishes.watching)
        if before is None or wishes.needs != before.needs:
            self._condition_sensor.configure(wishes.needs)
        if before is None or wishes.pace != before.pace:
            self._starters.set_pace(wishes.pace)
        if before is None or wishes.disk_cap_kib != before.disk_cap_kib:
            self._starters.set_disk_cap(wishes.disk_cap_kib)
        return wishes

    def _record_visits(self) -> None:
        if self._visits:
            self._write_later(partial(self._guest_book.record, *self._visits))
            self._visits.clear()

    def _show(self) -> None:
        if (status := self._status()) != self._shown:
            _log_change(self._shown, status)
            if status.joined != self._shown.joined:
                self._starters.review_cache()
            self._shown = status
            self._control.publish(status)
        self._startd.machine.usually_free_seconds = self._habits.learn(status, clock.now())

    def _write_later(self, write: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # The agent has all but gone.
            self._scribe.submit(write)

    def _status(self) -> messages.MachineStatus:
        book = self._guest_book
        return replace(self._startd.status, core_hours_given=book.core_hours, guest_book=str(book.path))

    def _job_cpu_seconds(self) -> float:
        """For the sensor's thread. Jobs are only ever touched on the loop."""
        measured: Future[float] = Future()
        with suppress(TimeoutError, RuntimeError):
            self._loop.call_soon_threadsafe(lambda: measured.set_result(self._starters.cpu_seconds()))
            self._cpu_seconds = measured.result(1)
        return self._cpu_seconds

    def _answer(self, request: messages.Request) -> messages.MachineStatus:
        match request:
            case messages.Pause(seconds):
                self._change_pause(Pause.lasting(seconds, clock.now().wall))
            case messages.Resume():
                self._change_pause(None)
            case messages.PoolChanged():
                self._link.pool_changed()
            case messages.Quit():
                self._stop.set()
            case messages.GetViews():
                return replace(self._status(), views=self._startd.policy_views(clock.now()))
        return self._status()

    def _change_pause(self, pause: Pause | None) -> None:
        self._tell(events.PauseChanged(pause))
        try:
            save_pause(self._home, pause)
        except OSError as failure:
            log.warning("This will not last across a restart: %s", failure)


def _log_change(before: messages.MachineStatus, after: messages.MachineStatus) -> None:
    if after.connected and not before.connected:
        log.info("Connected to the manager as %s", after.name)
    for problem in after.problems:
        if problem not in before.problems:
            log.warning("%s", problem.sentence)
    for job in after.jobs:
        if job not in before.jobs:
            log.info("Job %s of %s is %s", job.job, job.user, job.activity)
    if after.mood != before.mood and not after.jobs:
        log.info("%s", after.reason)
