"""On which day each machine was last seen, and with which release.

A day is all that is kept, so this tells nobody when an owner comes and goes, and a machine costs one write a day.
"""

import sqlite3
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from idlepool.database import transaction


class Sighting(NamedTuple):
    day: str = ""
    version: str = ""


class Sightings:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        rows = database.execute("SELECT id, seen_on, version FROM enrolments WHERE seen_on != ''")
        self._latest = {machine: Sighting(day, version) for machine, day, version in rows}
        self._unsaved: set[str] = set()

    def of(self, machine: str) -> Sighting:
        return self._latest.get(machine, Sighting())

    def note_call(self, machine: str, version: str, now: float) -> None:
        self._note(machine, Sighting(_day(now), version))

    def note_connected(self, machines: Iterable[str], now: float) -> None:
        today = _day(now)
        for machine in machines:
            if (latest := self.of(machine)).day != today:
                self._note(machine, latest._replace(day=today))

    def save(self) -> None:
        """All in one transaction, as when every machine reconnects at once."""
        if self._unsaved:
            rows = [(*self._latest[machine], machine) for machine in self._unsaved]
            with transaction(self._database) as database:
                database.executemany(
                    "UPDATE enrolments SET seen_on = ?, version = ? WHERE id = ? AND NOT forgotten", rows
                )
            self._unsaved = set()

    def _note(self, machine: str, sighting: Sighting) -> None:
        if sighting != self._latest.get(machine):
            self._latest[machine] = sighting
            self._unsaved.add(machine)


def _day(now: float) -> str:
    return datetime.fromtimestamp(now, UTC).date().isoformat()
