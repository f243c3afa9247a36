"""Two-sided matching: who goes where, in what order, and why a job waits."""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from idlepool.clock import Instant
from idlepool.manager import preference, seating
from idlepool.manager.accountant import Rota
from idlepool.manager.choosing import Vacancies
from idlepool.manager.collector import Machine
from idlepool.manager.effort import STEPS_OF_A_PASS, Look, Rations
from idlepool.manager.fit import (
    Match,
    free_cores,
    usable,
    weigh,
)
from idlepool.manager.ledger import Ledger
from idlepool.manager.openings import Openings
from idlepool.manager.outlook import Need, Outlook
from idlepool.manager.preference import Bid, Promise
from idlepool.manager.reserving import Reservations
from idlepool.manager.schedd.cluster import Cluster
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job
from idlepool.manager.schedd.waiting import Group
from idlepool.manager.seating import Seating
from idlepool.manager.suitors import Regard
from idlepool.text import count_of


class TooCostly(NamedTuple):
    group: Group


Decision = Match | Seating | Promise | TooCostly

STARTS_OF_A_PASS = 500
"""Others are served between passes, while a large pool fills."""


class Negotiator:
    def __init__(self, ledger: Ledger, outlook: Outlook, reservations: Reservations) -> None:
        self._ledger, self._outlook, self._reservations = ledger, outlook, reservations
        self._openings = Openings()
        self._regards: dict[str, Regard] = {}
        self._for_matching, self._for_ranking = Rations(), Rations()
        self._keeper: Group | None = None
        """That for which room was last kept. It is served even while its user rests, or it would lose the room."""
        self._starts = 0

    @property
    def was_cut_short(self) -> bool:
        """The last pass, so another should follow at once."""
        return self._starts >= STARTS_OF_A_PASS

    def has_work_left(self, now: Instant) -> bool:
        is_rested = self._for_matching.has_rest_ended(now.steady) | self._for_ranking.has_rest_ended(now.steady)
        return is_rested or self._openings.is_time_to_forget(now.steady)

    def note_advert(self, machine: Machine) -> None:
        self._openings.note_changes([machine.id])

    def decisions(self, queue: JobQueue, machines: dict[str, Machine], now: Instant) -> Iterator[Decision]:
        """The caller carries out each before it asks for the next."""
        self._starts = 0
        self._for_matching.begin_pass(now.steady)
        self._for_ranking.begin_pass(now.steady)
        yield from self._one_pass(queue, machines, now)
        self._for_matching.end_pass()
        self._for_ranking.end_pass()

    def _one_pass(self, queue: JobQueue, machines: dict[str, Machine], now: Instant) -> Iterator[Decision]:
        yield from preference.lapsed_promises(queue, machines)
        self._begin_round(queue, machines, now)
        if not queue.waiting.groups:
            self._regards = {}
            return
        ranking = self._openings.ranking(machines)
        self._regards = {machine.id: self._regard(machine, now) for machine in ranking}
        is_for_all = True
        hopes: dict[int, bool] = {}

        def has_hope(gang: Cluster) -> bool:
            if (number := gang.record.id) not in hopes:
                is_resting = self._reservations.rest_left(number, now.steady) > 0
                is_resting |= not self._for_ranking.allows(gang.record.owner)
                look = Look()
                hopes[number] = not is_resting and self._seating(queue, gang, machines.values(), now, look) is not None
                self._for_ranking.charge(gang, look.unusual_steps)
            return hopes[number]

        while True:
            bids: dict[str, Bid] = {}
            for machine_id, regard in self._regards.items():
                if bid := (yield from preference.serve(queue, self._ledger, regard, has_hope, now)):
                    bids[machine_id] = bid
            # A machine with a bid takes nothing meanwhile: it might have to send it away again at once.
            roomy = self._openings.with_room(queue, machines) if is_for_all else ranking
            takers = (each for each in roomy if each.id not in bids)
            vacancies = Vacancies(queue, self._ledger, self._outlook, takers, self._openings if is_for_all else None)
            hosts = partial(_without, machines.values() if is_for_all else ranking, bids)
            placed = False
            for match in self._in_fair_order(queue, vacancies, hosts, now):
                placed |= not isinstance(match, TooCostly)
                yield match
            if self.was_cut_short or not (bids or (placed and ranking)):
                return
            if not placed:
                yield from _settle(queue, self._ledger, self._outlook, bids.values(), now)
            is_for_all = self._reservations.holder is not None
            self._begin_round(queue, machines, now)

    def _begin_round(self, queue: JobQueue, machines: dict[str, Machine], now: Instant) -> None:
        self._openings.note_changes(match.machine.id for match in self._reservations.matches)
        self._reservations.begin_pass(queue, now.steady)
        self._openings.begin_round(queue, machines, now.steady)

    def _in_fair_order(
        self, queue: JobQueue, vacancies: Vacancies, hosts: Callable[[], list[Machine]], now: Instant
    ) -> Iterator[Decision]:
        """Users take turns as the accountant says. Each user's jobs go by priority, then by age.

        A parallel job may wait for any of the `hosts`, whether it has room or not.
        """
        accountant = self._ledger.accountant
        if not vacancies.machines:
            return
        lines: dict[str, list[tuple[float, int, int, Group]]] = {}
        rations, keeper = self._for_matching, self._keeper if self._keeper and self._keeper.procs else None
        for group in dict.fromkeys([*rations.due(queue.waiting), *filter(None, [keeper])]):
            heapq.heappush(lines.setdefault(group.account, []), _place_in_line(group))
        gangs_seen: set[int] = set()
        for_gangs: list[Machine] = []
        unplaceable: set[Hashable] = set()
        rota, levelled = None, 0
        while lines and vacancies.machines and not self.was_cut_short:
            rota = rota or Rota(accountant, lines)
            owner = min(rota.next_up(), key=lambda owner: lines[owner][0][1])
            group = heapq.heappop(lines[owner])[-1]
            number, holder = group.cluster.record.id, self._reservations.holder
            found: Match | Seating | None = None
            look = Look()
            if not (has_turn := rations.allows(group.cluster.record.owner) or group is keeper):
                lines[owner] = [place for place in lines[owner] if place[-1] is keeper]
            elif group.procs and not group.cluster.is_gang:
                found = self._serve_job(queue, group, vacancies, now, look)
                if not (found or group.first().room_on):
                    unplaceable.add(queue.waiting.likeness_of(group))
            elif group.procs and number not in gangs_seen:
                gangs_seen.add(number)
                for_gangs = for_gangs or hosts()
                found = self._serve_gang(queue, group.cluster, for_gangs, now, look)
            if has_turn and group.procs:
                self._settle_up(group, look, is_placed=found is not None)
            if look.is_spent:
                found = None
                if not look.has_met_a_costly_owner:
                    yield TooCostly(group)
            if found:
                # No time passes within a pass, so leads change only when fewer users are waiting.
                if levelled != len(lines):
                    accountant.level(lines)
                    rota, levelled = None, len(lines)
                matches = found.matches if isinstance(found, Seating) else [found]
                for match in matches:
                    self._reservations.note_start(match)
                yield found
                self._starts += 1
                if rota and isinstance(found, Match):
                    rota.note_served(owner)
                else:
                    rota = None
                for match in matches:
                    vacancies.note_start(match)
                if group.procs:
                    heapq.heappush(lines[owner], _place_in_line(group))
            if holder != self._reservations.holder:
                for match in self._reservations.matches:
                    vacancies.recount(match.machine)
            # Room only shrinks during a pass, so the like of a job that found none need not look.
            while lines[owner] and _need_not_look(queue, lines[owner][0][-1], unplaceable):
                alike = heapq.heappop(lines[owner])[-1]
                rations.charge(alike.cluster, 0, alike)
            if not lines[owner]:
                del lines[owner]
                if rota:
                    rota.drop(owner)

    def _settle_up(self, group: Group, look: Look, *, is_placed: bool) -> None:
        """The usual cost of giving a job its place, or of keeping room for it, is the pool's and not the user's."""
        keeps_room = self._reservations.holder == group.cluster.record.id and look.unusual_steps < STEPS_OF_A_PASS
        if keeps_room and group.first().id in (match.job.id for match in self._reservations.matches):
            self._keeper = group
        elif group is self._keeper:
            self._keeper = None
        is_served = is_placed or group is self._keeper
        steps = look.unusual_steps if is_served else look.steps
        self._for_matching.charge(group.cluster, steps, None if is_served else group)

    def _serve_job(self, queue: JobQueue, group: Group, vacancies: Vacancies, now: Instant, look: Look) -> Match | None:
        match = vacancies.best_match(group, now, look)
        if match is None and self._reservations.is_open_to(group.cluster.record.id, now.steady):
            self._reservations.keep(queue, vacancies.nearest_room(group, now, look))
        return match

    def _serve_gang(
        self, queue: JobQueue, gang: Cluster, machines: list[Machine], now: Instant, look: Look
    ) -> Seating | None:
        may_keep = self._reservations.is_open_to(gang.record.id, now.steady)
        cores = sum(max(free_cores(queue, machine), 0) for machine in _networked(machines))
        if cores < (1 if may_keep else len(gang.jobs)):
            return None
        best = self._seating(queue, gang, machines, now, look)
        if best is None or best.is_free:
            return best
        if may_keep:
            self._reservations.keep(queue, best.matches)
        return None

    def _seating(
        self, queue: JobQueue, gang: Cluster, machines: Collection[Machine], now: Instant, look: Look
    ) -> Seating | None:
        """None unless other jobs are all that could stand in its way."""
        if sum(usable(machine).cpus for machine in _networked(machines)) < len(gang.jobs):
            return None
        groups, limits = seating.waiting_groups(queue, gang), self._ledger.limits
        if not groups or (limits.most and limits.obstacle(*map(gang.ad_of, gang.jobs.values()))):
            return None
        return seating.best_seating(queue, seating.kinds_of(groups, self._outlook, machines, now, look))

    def _regard(self, machine: Machine, now: Instant) -> Regard:
        regard = self._regards.get(machine.id)
        return regard if regard and regard.holds_for(machine, now) else Regard(machine, self._for_ranking, now)


def why_waiting(queue: JobQueue, job: Job, machines: Collection[Machine], obstacle_of: Callable[[Machine], str]) -> str:
    if not machines:
        return "no workstation is connected to the pool"
    if job.room_on and (leaving := [each for each in queue.placed.get(job.room_on, {}).values() if each.is_leaving]):
        name, jobs = leaving[0].machine_name, count_of(len(leaving), "job")
        return f"{name} prefers this job and is making room: {jobs} must leave first, in the time that its owner allows"
    obstacles = Counter(map(obstacle_of, machines))
    return "; ".join(f"{count_of(count, 'machine')}: {obstacle}" for obstacle, count in obstacles.most_common())


def obstacle_on(queue: JobQueue, need: Need, machine: Machine, now: Instant) -> str:
    verdict = weigh(queue, need.job, machine, now)
    if isinstance(verdict, str):
        return verdict
    return need.obstacle if need.passes_over(machine) else "has room for it"


def _settle(
    queue: JobQueue, ledger: Ledger, outlook: Outlook, bids: Collection[Bid], now: Instant
) -> Iterator[Match | Promise]:
    """Takes up the cheapest bids. At least one job moves on, unless none of them is waiting any more."""
    vacancies = Vacancies(queue, ledger, outlook, (bid.machine for bid in bids))
    groups = dict.fromkeys(bid.group for bid in bids)
    if not all(group.procs and group.first().room_on is None for group in groups):
        return
    # One machine's room may be held up by a bid of its own, and yet fit the suitor of another.
    elsewhere = {group: vacancies.best_match(group, now, Look()) for group in groups}
    if all(elsewhere.values()):
        yield next(filter(None, elsewhere.values()))
        return
    for bid in sorted(bids, key=lambda bid: bid.cost(now.wall)):
        if not elsewhere[bid.group] and (job := bid.group.first()).room_on is None:
            yield Promise(job, bid.machine.id, tuple(guest.job for guest in bid.displaced))


def _without(machines: Iterable[Machine], bids: dict[str, Bid]) -> list[Machine]:
    return [each for each in machines if each.id not in bids]


def _networked(machines: Iterable[Machine]) -> Iterator[Machine]:
    return (machine for machine in machines if machine.grants.network and machine.is_available)


def _need_not_look(queue: JobQueue, group: Group, unplaceable: set[Hashable]) -> bool:
    return not group.procs or (bool(unplaceable) and queue.waiting.likeness_of(group) in unplaceable)


def _place_in_line(group: Group) -> tuple[float, int, int, Group]:
    return (-group.priority, *group.first().id, group)
