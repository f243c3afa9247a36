"""What every system's sensor of conditions shares: the pace of its looks, and the reporting of what they find."""

import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from idlepool.workstation.conditions.reading import Conditions, Needs

MEMORY_SECONDS, POWER_SECONDS = 0.25, 1.0
"""Between looks, while there are jobs."""
FIRST_LOOK_SECONDS = 1.5
"""How long the first report may wait for the battery, lest a laptop pass for a machine with none."""
_MEMORY_STEP_MIB = 32


class Pace(NamedTuple):
    """The seconds between looks while there are no jobs."""

    idle: float = 10.0
    awake: float = 10.0
    aftermath: float = 0.0
    """For this long after the jobs have gone, the watch stays as close as it was."""


class Watch:
    """Safe to use from any thread."""

    def __init__(self, pace: Pace) -> None:
        self.needs = Needs()
        self.closed = False
        self._pace = pace
        self._closely_until = 0.0
        self._changes_of_needs = 0
        self._conditions = Conditions()
        self._report: Callable[[Conditions], None] | None = None
        self._news, self._reporting = threading.Condition(), threading.Lock()

    def configure(self, needs: Needs) -> None:
        with self._news:
            before, self.needs = self.needs, needs
            if before.has_jobs and not needs.has_jobs:
                self._closely_until = time.monotonic() + self._pace.aftermath
            if needs != before:
                self._changes_of_needs += 1
                self._news.notify_all()

    def close(self) -> None:
        with self._news:
            self.closed, self.needs = True, Needs()
            self._news.notify_all()

    def rounds(self, seconds_with_jobs: float) -> Iterator[Needs]:
        """One at once, and then one after each rest, until the watch is closed. New needs cut a rest short."""
        while not self.closed:
            changes_met = self._changes_of_needs
            yield self.needs
            self._rest(changes_met, seconds_with_jobs)

    def wait_for_jobs_to_leave(self, seconds: float) -> None:
        with self._news:
            self._news.wait_for(lambda: not self.needs.has_jobs, seconds)

    def begin_reporting(self, report: Callable[[Conditions], None]) -> None:
        with self._reporting:
            self._report = report
            report(self._conditions)

    def change(self, **changes: Any) -> None:
        with self._reporting:
            if any(getattr(self._conditions, name) != value for name, value in changes.items()):
                self._conditions = replace(self._conditions, **changes)
                if self._report and not self.closed:
                    self._report(self._conditions)

    def steadied(self, available_mib: int | None) -> int | None:
        """The available memory as last reported, unless it has moved by enough to matter."""
        reported = self._conditions.available_memory_mib
        if available_mib is None or reported is None or abs(available_mib - reported) >= _MEMORY_STEP_MIB:
            return available_mib
        return reported

    def _rest(self, changes_met: int, seconds_with_jobs: float) -> None:
        with self._news:
            if self.needs.has_jobs or time.monotonic() < self._closely_until:
                seconds = seconds_with_jobs
            else:
                seconds = self._pace.awake if self.needs.stay_awake else self._pace.idle
            self._news.wait_for(lambda: self.closed or self._changes_of_needs != changes_met, seconds)


def in_background(work: Callable[[], None]) -> None:
    threading.Thread(target=work, name="conditions", daemon=True).start()
