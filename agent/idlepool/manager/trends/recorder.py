"""Looks at the pool now and then, and adds what it saw to the history."""

import asyncio
import logging
import sqlite3
from contextlib import suppress

from idlepool import clock
from idlepool.manager.accountant import Account
from idlepool.manager.core import ManagerCore
from idlepool.manager.hub import CannotSave, Hub
from idlepool.manager.trends import steps
from idlepool.manager.trends.census import count_cores
from idlepool.manager.trends.steps import Seen
from idlepool.manager.trends.tally import LONGEST_BLINK_SECONDS, Totals

log = logging.getLogger(__name__)

_LOOK_SECONDS = 15
_RECORD_SECONDS = 60


class Recorder:
    def __init__(self, database: sqlite3.Connection, hub: Hub, now: clock.Instant) -> None:
        self._database, self._hub = database, hub
        self.since_start = Totals()
        self._seen, self._looked_at, self._began = Seen(), now.steady, now.wall
        self._is_failing = False
        # What the last manager had no time to record belongs to its day, not to ours.
        with suppress(sqlite3.Error, OverflowError):
            steps.record(database, steps.last_written(database) or now.wall, Seen(), {})

    async def run(self) -> None:
        try:
            while True:
                await asyncio.sleep(_LOOK_SECONDS - clock.now().wall % _LOOK_SECONDS + 0.05)
                self.wake(clock.now())
        finally:
            self.record(clock.now())

    def wake(self, now: clock.Instant) -> None:
        if now.wall // _RECORD_SECONDS == self._began // _RECORD_SECONDS:
            self._look(now)
        else:
            self.record(now)

    def record(self, now: clock.Instant) -> None:
        """If that fails, what was seen becomes a gap, and users' totals wait for the next time."""
        self._look(now)
        at, seen = self._began, self._seen
        self._began, self._seen = now.wall, Seen()
        try:
            self._hub.core.ledger.usage.settle(now.steady)
            self._hub.commit()
            gained = steps.record(self._database, at, seen, _priorities(self._hub.core))
        except (CannotSave, sqlite3.Error, OverflowError) as failure:
            if not self._is_failing:
                log.warning("Cannot add to the pool's history: %s", failure)
            self._is_failing = True
        else:
            self.since_start, self._is_failing = self.since_start.plus(gained), False

    def _look(self, now: clock.Instant) -> None:
        seconds, self._looked_at = now.steady - self._looked_at, now.steady
        if 0 < seconds <= LONGEST_BLINK_SECONDS:
            core = self._hub.core
            state = (1, *count_cores(core), core.queue.waiting.by_account.total())
            self._seen = Seen(*(so_far + seconds * each for so_far, each in zip(self._seen, state, strict=True)))


def _priorities(core: ManagerCore) -> dict[str, float]:
    """A user whose usage has faded away takes no room."""
    accounts = core.ledger.accountant.accounts
    return {name: each.effective for name, each in accounts.items() if each.real > Account(each.factor).real}
