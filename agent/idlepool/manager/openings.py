"""Which machines a pass of matching need look at: those with room and, for a job that found none, those that changed.

A machine's refusal of a job stands until it sends an advert or room comes free on it. Only an expression that reads the
time can turn without either, so every refusal is forgotten after a while.
"""

import math
from collections.abc import Hashable, Iterable
from operator import attrgetter

from idlepool.manager.collector import Machine
from idlepool.manager.fit import spare_cores
from idlepool.manager.schedd.queue import JobQueue

_REMEMBERED_SECONDS = 30
_in_order_of_arrival = attrgetter("arrival")


class Openings:
    def __init__(self) -> None:
        self._with_room: set[str] = set()
        self._ranking: set[str] = set()
        self._changed: set[str] = set()
        self._round = 0
        self._refused_in: dict[Hashable, int] = {}
        """The round in which each search last found nothing."""
        self._forget_at = math.inf

    def note_changes(self, machine_ids: Iterable[str]) -> None:
        self._changed.update(machine_ids)

    def is_time_to_forget(self, now: float) -> bool:
        return now >= self._forget_at

    def begin_round(self, queue: JobQueue, machines: dict[str, Machine], now: float) -> None:
        self._round += 1
        if self.is_time_to_forget(now):
            self._refused_in, self._forget_at = {}, math.inf
        for machine in filter(None, map(machines.get, self._changed | queue.eased)):
            machine.changed_in = self._round
            self._with_room.add(machine.id)
            if machine.ranks_jobs:
                self._ranking.add(machine.id)
        self._changed.clear()
        queue.eased.clear()

    def with_room(self, queue: JobQueue, machines: dict[str, Machine]) -> list[Machine]:
        """They may be keeping it for some job."""
        found = [each for each in _available(self._with_room, machines) if spare_cores(queue, each) > 0]
        self._with_room = {each.id for each in found}
        # A rebuff ends, and a machine with a RANK gives up the room that it kept, with no change that is noted.
        self.note_changes(each.id for each in found if each.rebuffs or each.ranks_jobs)
        return sorted(found, key=_in_order_of_arrival)

    def ranking(self, machines: dict[str, Machine]) -> list[Machine]:
        found = [each for each in _available(self._ranking, machines) if each.ranks_jobs]
        self._ranking = {each.id for each in found}
        return sorted(found, key=_in_order_of_arrival)

    def note_refused(self, search: Hashable, now: float) -> None:
        """By every machine that has room in this round."""
        self._refused_in[search] = self._round
        self._forget_at = min(self._forget_at, now + _REMEMBERED_SECONDS)

    def refused_in(self, search: Hashable) -> int | None:
        return self._refused_in.get(search)


def _available(machine_ids: Iterable[str], machines: dict[str, Machine]) -> list[Machine]:
    return [each for each in map(machines.get, machine_ids) if each and each.is_available]
