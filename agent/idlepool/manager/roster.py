"""Every machine that the pool has lately known, connected or not: its last ad, and whether it is being drained."""

from collections.abc import Iterator

import msgspec

from idlepool.manager.collector import Machine
from idlepool.manager.instructions import Keep
from idlepool.protocol.channel import Advert

_REMEMBERED_SECONDS = 30 * 86400
_SEEN_TO_WITHIN_SECONDS = 86400
_FLEETING = frozenset(
    {"State", "Activity", "Available", "Reason", "Start", "NumJobs", "Cpus", "Memory", "Disk", "TotalDisk", "Gpus"}
    | {"KeyboardIdle", "ConsoleIdle", "OwnerCpuPercent", "LoadAvg", "TotalLoadAvg", "CpuBusyTime"}
)
"""A change in these alone is not worth a write."""


class Drain(msgspec.Struct, frozen=True):
    by: str
    now: bool

    @property
    def reason(self) -> str:
        return f"drained by the administrator {self.by}"


class Entry(msgspec.Struct):
    home: str
    name: str
    advert: Advert
    seen_at: float
    drain: Drain | None = None


class Roster:
    def __init__(self, entries: dict[str, Entry]) -> None:
        self.entries = entries
        self._offline: dict[str, Machine] = {}
        self._unsaved: set[str] = set()
        self._stirred = set(entries)

    def note(self, machine: Machine, now: float, *, leaving: bool = False) -> None:
        earlier = self.entries.get(machine.id)
        advert = msgspec.structs.replace(machine.advert, holds=())
        entry = Entry(machine.home, machine.name, advert, now, self.drain_of(machine.id))
        self.entries[machine.id] = entry
        self._stirred.add(machine.id)
        self._offline.pop(machine.id, None)
        if leaving or earlier is None or _lasting(earlier) != _lasting(entry):
            self._unsaved.add(machine.id)

    def strike_off(self, machine_id: str) -> None:
        self._offline.pop(machine_id, None)
        if self.entries.pop(machine_id, None):
            self._stirred.add(machine_id)
            self._unsaved.add(machine_id)

    def tidy(self, connected: dict[str, Machine], now: float) -> None:
        for machine_id, entry in list(self.entries.items()):
            if machine_id in connected:
                self.note(connected[machine_id], now)
            elif now - entry.seen_at > _REMEMBERED_SECONDS and not entry.drain:
                self.strike_off(machine_id)

    def drain_of(self, machine_id: str) -> Drain | None:
        return entry.drain if (entry := self.entries.get(machine_id)) else None

    def set_drain(self, machine_id: str, drain: Drain | None) -> None:
        self.entries[machine_id].drain = drain
        self._offline.pop(machine_id, None)
        self._unsaved.add(machine_id)

    def offline(self, connected: dict[str, Machine]) -> list[Machine]:
        """As they last were, but unavailable."""
        for machine_id in self.entries.keys() - connected.keys() - self._offline.keys():
            entry = self.entries[machine_id]
            machine = self._offline[machine_id] = Machine(machine_id, entry.home, entry.name)
            machine.update(entry.advert, f"offline, and {entry.drain.reason}" if entry.drain else "offline")
        return sorted(self._offline.values(), key=lambda machine: machine.name)

    def take_stirred(self) -> set[str]:
        """The machines that have come, gone or changed their ad since the last call."""
        stirred, self._stirred = self._stirred, set()
        return stirred

    def take_writes(self) -> Iterator[Keep]:
        ids, self._unsaved = self._unsaved, set()
        return (Keep("machine", machine_id, self.entries.get(machine_id)) for machine_id in sorted(ids))


def _lasting(entry: Entry) -> object:
    ad = {name: value for name, value in entry.advert.ad.items() if name not in _FLEETING}
    total = entry.advert.total
    return entry.name, ad, total.cpus, total.memory_mib, entry.seen_at // _SEEN_TO_WITHIN_SECONDS
