"""Whether the manager can do its work. One that answers but cannot save takes no job and no result."""

import logging
import math
import sqlite3

from idlepool import clock
from idlepool.manager.hub import Hub
from idlepool.manager.instructions import Keep
from idlepool.manager.room import NoRoom, Room
from idlepool.watchdog import waiting_for_the_disk

log = logging.getLogger(__name__)

_TRUSTED_SECONDS = 5
"""Anyone may ask, so a trial write is not made for each of them."""
_DOUBTED_SECONDS = 30
"""A small write may fit where the queue's did not."""


class Health:
    def __init__(self, hub: Hub, room: Room) -> None:
        self._hub, self._room = hub, room
        self._tried_at, self._trouble = -math.inf, ""

    def is_good(self) -> bool:
        if clock.steady() - self._tried_at >= _TRUSTED_SECONDS:
            earlier, self._trouble = self._trouble, self._try()
            self._tried_at = clock.steady()
            if self._trouble and not earlier:
                log.warning("The health check fails: %s", self._trouble)
        return not self._trouble and clock.steady() - self._hub.commit_failed_at >= _DOUBTED_SECONDS

    def _try(self) -> str:
        try:
            self._room.require()
            with waiting_for_the_disk():
                # SQLite would not write the same bytes again.
                self._hub.store.commit([Keep("health", "tried", clock.steady())])
        except (NoRoom, sqlite3.Error, OSError) as failure:
            return str(failure)
        return ""
