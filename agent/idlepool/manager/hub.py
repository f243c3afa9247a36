"""The shell around the manager's core: commits its writes in groups, and only then lets anything out."""

import asyncio
import logging
import math
import secrets
import sqlite3
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from idlepool import clock
from idlepool.garbage import collector_paused, search_seldom, thaw
from idlepool.manager.accountant import Account, Accountant
from idlepool.manager.batches import Batches
from idlepool.manager.core import ManagerCore
from idlepool.manager.events import AgentLeft, BurstEnded, Event, ShadowReported
from idlepool.manager.instructions import ForgetEvents, HangUp, QueueEvent, SaveJob, Send, Write
from idlepool.manager.intake import Intake
from idlepool.manager.ledger import Ledger
from idlepool.manager.limits import Limits
from idlepool.manager.overflow.core import Overflow, Setting
from idlepool.manager.room import Room
from idlepool.manager.roster import Entry, Roster
from idlepool.manager.schedd.leases import Leases
from idlepool.manager.schedd.store import QueueStore
from idlepool.manager.trends.tally import Tally, Totals
from idlepool.protocol.channel import FromManager
from idlepool.watchdog import waiting_for_the_disk

log = logging.getLogger(__name__)
T = TypeVar("T")

_SECONDS_BETWEEN_COMPLAINTS = 60
_MACHINES_OF_A_LARGE_POOL = 50
_GATHERING_SECONDS_A_MACHINE, _LONGEST_GATHERING_SECONDS = 1e-4, 0.1
"""The least time between a large pool's commits. Each has a sync and a pass of matching, which events should share."""

Outbox = asyncio.Queue[FromManager | None]
"""Messages on their way to one agent. None hangs up."""
_Reader = tuple[Callable[[], Any], asyncio.Future[Any]]


class CannotSave(Exception):
    pass


def load_core(store: QueueStore, lease_seconds: float, now: clock.Instant, seed: bytes | None = None) -> ManagerCore:
    """`seed` is for a run that must replay exactly."""
    queue = store.load()
    leases = Leases(lease_seconds, queue.placed, now.steady, earlier_seconds=store.setting("lease_seconds") or 0)
    accountant = Accountant(store.kept("account", Account), store.kept("rule", float).get("half_life"), now.steady)
    usage = Tally(queue, store.kept("usage", Totals), now.steady)
    ledger = Ledger(queue, accountant, Limits(store.kept("limit", int)), usage, now.steady)
    roster = Roster(store.kept("machine", Entry))
    batches, epoch = Batches(queue, store.batches.by_cluster(queue.clusters), now.wall), store.setting("epoch")
    overflow = Overflow(queue, store.kept("overflow", Setting).get("setting"), epoch)
    return ManagerCore(queue, batches, leases, ledger, roster, overflow, epoch, seed or secrets.token_bytes(32), now)


def _can_be_lost(event: Event, write: Write) -> bool:
    """A shadow knows an event that comes again, for as long as its job is not over. After that it forgets the job."""
    is_midway = isinstance(write, SaveJob) and not write.job.is_over
    return isinstance(event, ShadowReported) and (is_midway or isinstance(write, ForgetEvents))


class Hub:
    def __init__(self, store: QueueStore, lease_seconds: float, room: Room | None = None) -> None:
        if store.setting("epoch") is None:
            store.remember("epoch", secrets.randbits(31))
        self.store, self._room = store, room
        self._complained_at = self.commit_failed_at = -math.inf
        self.failed_commits = 0
        with collector_paused():
            self.core = load_core(store, lease_seconds, clock.now())
        # What is stored is the longest lease that an agent may be counting on, should this manager crash in its turn.
        earlier = store.setting("lease_seconds") or 0
        store.remember("lease_seconds", max(earlier, lease_seconds))
        self._longer_leases_end = clock.steady() + earlier if earlier > lease_seconds else math.inf
        self.outboxes: dict[str, Outbox] = {}
        self.closing = False
        self._lease_seconds = lease_seconds
        self.intake = Intake()
        self._writes: list[Write] = []
        self._unsent: defaultdict[str, list[Send | HangUp]] = defaultdict(list)
        self._readers: list[_Reader] = []
        self._commit_is_scheduled = self._must_sync = self._has_been_large = False
        self._last_scheduled_commit = -math.inf
        self._changes: defaultdict[str | None, asyncio.Event] = defaultdict(asyncio.Event)

    @property
    def is_large(self) -> bool:
        return self.core.has_more_to_match or len(self.core.collector.machines) > _MACHINES_OF_A_LARGE_POOL

    def handle(self, event: Event) -> None:
        """The effects are committed soon, together with those of whatever else is waiting."""
        self._decide(event)
        self._commit_soon()

    def commit(self) -> None:
        """Once this returns, the core holds nothing that the disk does not, so it is safe to answer from."""
        # A large pool is matched at the commit that is scheduled, and not for each caller.
        if not (self._commit_is_scheduled and self.is_large):
            self._decide(BurstEnded())
        if self.core.has_more_to_match:
            self._commit_soon()
        writes, unsent, self._writes, self._unsent = self._writes, self._unsent, [], defaultdict(list)
        save = self.store.commit if self._must_sync else self.store.commit_unsynced
        self._must_sync = False
        if writes:
            try:
                with waiting_for_the_disk():
                    self._room.at_any_cost(partial(save, writes)) if self._room else save(writes)
            except sqlite3.Error as failure:
                self.failed_commits, self.commit_failed_at = self.failed_commits + 1, clock.steady()
                if clock.steady() > self._complained_at + _SECONDS_BETWEEN_COMPLAINTS:
                    self._complained_at = clock.steady()
                    log.error("Cannot save the queue (%s). Going back to what is on disk.", failure)
                self._reload()
                raise CannotSave(str(failure)) from failure
            stirred = self.core.queue.homes_with_news
            stirred.update(write.home for write in writes if type(write) is QueueEvent)
            for home in (None, *sorted(stirred)):  # In a fixed order, so that a simulated run replays.
                self.wake(home)
            stirred.clear()
        for each in chain.from_iterable(unsent.values()):
            if isinstance(each, HangUp):
                self.hang_up(each.machine)
            elif each.machine in self.outboxes:
                self.outboxes[each.machine].put_nowait(each.message)
        for read, answer in self._take_readers():
            try:
                answer.set_result(read())
            except Exception as failure:
                answer.set_exception(failure)

    async def read_once_committed(self, read: Callable[[], T]) -> T:
        """As `commit` and then `read`, but a large pool's callers wait for a commit that they can share."""
        if not (self._commit_is_scheduled and self.is_large):
            self.commit()
            return read()
        self._readers.append((read, answer := asyncio.Future[T]()))
        return await answer

    def next_news(self, home: str) -> asyncio.Event:
        """For `wait_for`, which then misses nothing that has come in between."""
        return self._changes[home]

    async def change(self, deadline: float, home: str | None = None) -> bool:
        """Wait for a change to any job, or for news for one home. False once it is time to answer anyway."""
        return await self.wait_for(self._changes[home], deadline)

    async def wait_for(self, news: asyncio.Event, deadline: float) -> bool:
        if self.closing:
            return False
        try:
            await asyncio.wait_for(news.wait(), deadline - clock.steady())
        except TimeoutError:
            return False
        return True

    def wake(self, home: str | None) -> None:
        if waiting := self._changes.pop(home, None):
            waiting.set()

    def take_connection(self, machine: str, outbox: Outbox) -> None:
        """What was decided for an earlier connection does not reach this one."""
        self.hang_up(machine)
        # A machine that comes back to a restarted manager was never lost, so its jobs have nothing to log.
        if machine in self.core.collector.machines:
            self.handle(AgentLeft(machine))
        self._unsent.pop(machine, None)
        self.outboxes[machine] = outbox

    def hang_up(self, machine: str) -> None:
        if outbox := self.outboxes.pop(machine, None):
            outbox.put_nowait(None)

    def close(self) -> None:
        self.closing = True
        for home in list(self._changes):
            self.wake(home)
        self._hang_up_on_all()

    def _decide(self, event: Event) -> None:
        try:
            instructions = self.core.handle(event, clock.now())
        except Exception:
            # The core may be half changed. What is on disk is not.
            log.exception("Could not handle %s. Going back to what is on disk.", type(event).__name__)
            self._reload()
            raise CannotSave("an internal error, which is in the manager's log") from None
        for each in instructions:
            if isinstance(each, (Send, HangUp)):
                self._unsent[each.machine].append(each)
                self._must_sync = True
            else:
                self._writes.append(each)
                self._must_sync = self._must_sync or not _can_be_lost(event, each)

    def _commit_soon(self) -> None:
        if self._commit_is_scheduled:
            return
        self._commit_is_scheduled = True
        loop, machines = asyncio.get_running_loop(), len(self.core.collector.machines)
        if machines > _MACHINES_OF_A_LARGE_POOL:
            if not self._has_been_large:
                self._has_been_large = True
                self.store.suit_a_large_pool()
                search_seldom(is_pool_large=True)
            gathering = min(machines * _GATHERING_SECONDS_A_MACHINE, _LONGEST_GATHERING_SECONDS)
            loop.call_later(self._last_scheduled_commit + gathering - clock.steady(), self._commit_when_due)
        else:
            loop.call_soon(self._commit_when_due)

    def _commit_when_due(self) -> None:
        self._commit_is_scheduled, self._last_scheduled_commit = False, clock.steady()
        with suppress(CannotSave, sqlite3.Error):
            self.commit()
            if clock.steady() >= self._longer_leases_end:
                self.store.remember("lease_seconds", self._lease_seconds)
                self._longer_leases_end = math.inf

    def _take_readers(self) -> list[_Reader]:
        readers, self._readers = self._readers, []
        return [(read, answer) for read, answer in readers if not answer.cancelled()]

    def _reload(self) -> None:
        for _, answer in self._take_readers():
            answer.set_exception(CannotSave("it has gone back to what is on disk, and its log says why"))
        self._writes, self._unsent = [], defaultdict(list)
        self._hang_up_on_all()
        thaw()
        with collector_paused():
            self.core = load_core(self.store, self._lease_seconds, clock.now())

    def _hang_up_on_all(self) -> None:
        for machine in list(self.outboxes):
            self.hang_up(machine)
