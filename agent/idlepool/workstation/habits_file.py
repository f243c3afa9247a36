"""The owner's weekly pattern, kept up to date on disk, where only the agent's account can read it."""

import logging
from collections.abc import Callable
from functools import partial

import msgspec

from idlepool.clock import Instant
from idlepool.durable import write_file
from idlepool.home import Home
from idlepool.workstation.control.messages import MachineStatus
from idlepool.workstation.habits import Habits, Pattern

log = logging.getLogger(__name__)

_NAME = "habits.json"
_MOST_BYTES = 16 << 10


class HabitKeeper:
    def __init__(self, home: Home, write_later: Callable[[Callable[[], None]], None], now: Instant) -> None:
        self._home, self._write_later = home, write_later
        self._habits = Habits(load_pattern(home), now)
        self._is_free = False

    def learn(self, status: MachineStatus, now: Instant) -> int | None:
        """Gives the seconds for which the machine should now stay free."""
        if status.state != "Preempting":  # It may be the manager that sends a job away.
            self._is_free = status.state != "Owner" and status.activity != "Suspended"
        if self._habits.observe(now, free=self._is_free):
            self.save()
        return self._habits.expected_free_seconds(now)

    def save(self) -> None:
        self._write_later(partial(save_pattern, self._home, self._habits.if_switched_off()))


def load_pattern(home: Home) -> Pattern | None:
    try:
        with (home.agent_folder / _NAME).open("rb") as file:
            return msgspec.json.decode(file.read(_MOST_BYTES), type=Pattern)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError, UnicodeDecodeError) as failure:
        log.warning("Learning afresh when this machine is free, because %s cannot be read: %s", _NAME, failure)
        return None


def save_pattern(home: Home, pattern: Pattern) -> None:
    try:
        write_file(home.agent_folder / _NAME, msgspec.json.encode(pattern))
    except OSError as failure:
        log.warning("Could not note when this machine is free: %s", failure)
