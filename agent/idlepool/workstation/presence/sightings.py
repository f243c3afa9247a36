"""When the owner was last seen, and the reading that follows. No I/O: every time is given, on the steady clock."""

import math
from typing import NamedTuple

from idlepool.workstation.presence.load import Load
from idlepool.workstation.presence.reading import Reading

QUIET_SECONDS = 0.25
"""Input is news only after a pause this long, so that a moving mouse makes one report and not hundreds."""

_SHORTEST_SLEEP_SECONDS = 0.5


class Signs(NamedTuple):
    locked: bool = False
    kept_awake: bool = False
    playing: bool = False
    program: str = ""
    fault: str = ""


class Sightings:
    def __init__(self) -> None:
        self.fault = ""
        self.load: Load | None = None
        self.terminal_used_at = -math.inf
        self._input_at = -math.inf
        self._signs = Signs()
        self._screen_kept_awake = False
        self._screen_heard = False
        self._slept: float | None = None

    def screen_answered(self, now: float, idle_seconds: float, kept_awake: bool = False) -> None:
        self._note_sign(now)
        self.fault, self._screen_heard, self._screen_kept_awake = "", True, kept_awake
        self._input_at = max(self._input_at, now - idle_seconds)

    def signs_seen(self, now: float, signs: Signs) -> bool:
        """Whether they changed."""
        self._note_sign(now)
        before, self._signs = self._signs, signs
        if before.locked and not signs.locked:
            # A fingerprint or a card unlocks the screen with no key pressed.
            self._input_at = now
        return signs != before

    def input_arrived(self, now: float) -> bool:
        """Whether it is worth a report of its own."""
        is_news = now - self._input_at >= QUIET_SECONDS
        self._input_at = now
        return is_news

    def sleep_measured(self, now: float, total_sleep_seconds: float) -> None:
        """Someone woke the machine, though a lid or a power button is no input to the idle counter."""
        if self._slept is not None and total_sleep_seconds - self._slept > _SHORTEST_SLEEP_SECONDS:
            self._input_at = now
        self._slept = total_sleep_seconds

    def reading(self, now: float) -> Reading | None:
        """None until the load and the screen have each been heard from."""
        if self.load is None:
            return None
        if fault := self.fault or self._signs.fault:
            return Reading(0.0, 0.0, *self.load, fault)
        if not self._screen_heard:
            return None
        sign = self._note_sign(now)
        console_idle = max(0.0, now - self._input_at)
        terminal_idle = max(0.0, now - self.terminal_used_at)
        return Reading(console_idle, min(console_idle, terminal_idle), *self.load, sign=sign, locked=self._signs.locked)

    def _note_sign(self, now: float) -> str:
        """A sign counts as input for as long as it lasts."""
        if self._signs.program:
            sign = f"{self._signs.program} is running."
        elif self._signs.playing:
            sign = "A game controller is in use."
        # Nobody watches a video behind a locked screen, and a forgotten one would waste the night.
        elif (self._signs.kept_awake or self._screen_kept_awake) and not self._signs.locked:
            sign = "A video or a call is on."
        else:
            return ""
        self._input_at = now
        return sign
