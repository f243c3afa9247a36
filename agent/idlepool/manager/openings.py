"""Which machines a pass of matching need look at: those with room and, for a job that found none, those that changed.

A machine's refusal of a job stands until it sends an advert, room comes free on it, or the job is edited. One that
depended on the time or on chance is soon forgotten. So in the end is any other, since the jobs of a group can differ in
an attribute that is read by a computed name.
"""

import heapq
import math
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from idlepool.manager.collector import Machine
from idlepool.manager.fit import spare_cores
from idlepool.manager.schedd.queue import JobQueue

_FICKLE_SECONDS = 30
_STEADY_SECONDS = 600
_in_order_of_arrival = attrgetter("arrival")


class Search(NamedTuple):
    group: int
    """Its serial."""
    edits: int
    is_for_now: bool
    """Or else for a machine on which to keep room."""


class Openings:
    def __init__(self) -> None:
        self._with_room: set[str] = set()
        self._ranking: set[str] = set()
        self._changed: set[str] = set()
        self._round = 0
        self._refusals: dict[Search, tuple[int, float]] = {}
        """The round in which each last found nothing, and when that is to be forgotten."""
        self._lapses: list[tuple[float, Search]] = []

    def note_changes(self, machine_ids: Iterable[str]) -> None:
        self._changed.update(machine_ids)

    def is_time_to_forget(self, now: float) -> bool:
        return bool(self._lapses) and self._lapses[0][0] <= now

    def begin_round(self, queue: JobQueue, machines: dict[str, Machine], now: float) -> None:
        self._round += 1
        while self.is_time_to_forget(now):
            lapse, search = heapq.heappop(self._lapses)
            if search in self._refusals and self._refusals[search][1] == lapse:
                del self._refusals[search]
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

    def note_refused(self, search: Search, now: float, *, is_fickle: bool) -> None:
        """By every machine that has room in this round."""
        # Spread out, so that many groups are not all put to every machine again in one pass.
        lapse = now + (_FICKLE_SECONDS if is_fickle else _STEADY_SECONDS + search.group % _STEADY_SECONDS)
        _, earlier = self._refusals.get(search, (0, math.inf))
        self._refusals[search] = self._round, min(lapse, earlier)
        if lapse < earlier:
            heapq.heappush(self._lapses, (lapse, search))

    def refused_in(self, search: Search) -> int | None:
        return self._refusals[search][0] if search in self._refusals else None


def _available(machine_ids: Iterable[str], machines: dict[str, Machine]) -> list[Machine]:
    return [each for each in map(machines.get, machine_ids) if each and each.is_available]
