"""The machine that one waiting job should have.

A job goes down a list of the machines, best first, and takes the first that will have it. Within a pass room only
shrinks, so the list serves the like jobs that follow, and no machine that has refused one of them is asked again.
"""

import heapq
from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from operator import neg

from idlepool.classad import Expr
from idlepool.clock import Instant
from idlepool.manager.collector import Machine
from idlepool.manager.effort import Look
from idlepool.manager.fit import (
    Applicant,
    Match,
    bytes_saved,
    free,
    free_cores,
    rank_of,
    usable,
    weigh,
    weigh_with_rebuffs,
    welcome_of,
)
from idlepool.manager.ledger import Ledger
from idlepool.manager.openings import Openings, Search
from idlepool.manager.outlook import Need, Outlook
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.waiting import Group

_STEPS_OF_A_COSTLY_TRIAL = 20_000
_Merit = tuple[float, ...]


class _Shortlist:
    """Machines, best first. Their free cores may have fallen since they were listed."""

    def __init__(self, seen: int) -> None:
        self.seen = seen
        """How many of the machines that have been given baggage it has listed anew."""
        self._order: list[tuple[_Merit, int, int, Machine]] = []
        self._entries: dict[str, tuple[_Merit, int, int, Machine]] = {}

    def put(self, machine: Machine, merit: _Merit | None, cores: int, position: int) -> None:
        """Among equals the emptiest comes first, so that one owner's return costs least."""
        if earlier := self._entries.pop(machine.id, None):
            del self._order[bisect_left(self._order, earlier[:-1])]
        if merit is not None and cores > 0:
            entry = self._entries[machine.id] = tuple(map(neg, merit)), -cores, position, machine
            insort(self._order, entry)

    def best_first(self, cores: dict[str, int], relist: Callable[[Machine], None]) -> Iterator[Machine]:
        at = 0
        while at < len(self._order):
            _, listed, _, machine = self._order[at]
            if -listed == cores.get(machine.id):
                at += 1
                yield machine
            else:
                relist(machine)
                # By chance, as with a rank of random(), it may have gone up the list.
                at = (
                    min(at, bisect_left(self._order, self._entries[machine.id][:-1]))
                    if machine.id in self._entries
                    else at
                )


class Vacancies:
    """The machines that have a free core, during one pass."""

    def __init__(
        self,
        queue: JobQueue,
        ledger: Ledger,
        outlook: Outlook,
        machines: Iterable[Machine],
        openings: Openings | None = None,
    ) -> None:
        """`openings` remembers who was refused. Give it only with all the machines that have room."""
        self._queue, self._ledger, self._outlook, self._openings = queue, ledger, outlook, openings
        self.machines: dict[str, Machine] = {}
        self._cores: dict[str, int] = {}
        for each in machines:
            if each.is_available and (cores := free_cores(queue, each)) > 0:
                self.machines[each.id], self._cores[each.id] = each, cores
        self._positions = {each: position for position, each in enumerate(self.machines)}
        self._stretches = list({each.expected_free_seconds: each for each in self.machines.values()}.values())
        """One machine for each length of time that some expect to stay free."""
        self._any_ranks_jobs = any(each.ranks_jobs for each in self.machines.values())
        self._shortlists: dict[Hashable, _Shortlist] = {}
        self._refusals: dict[Group, set[str]] = {}
        self._fickle: set[Group] = set()
        """Those for which a refusal that serves the like jobs may have depended on the time or on chance."""
        self._turned_since: dict[int, list[Machine]] = {}
        self._given_baggage: dict[str, list[Machine]] = {}
        """By user. Such a machine has become better for that user's jobs, and no other change makes one better."""

    def recount(self, machine: Machine) -> None:
        """After it has been given a job, or has begun to keep room."""
        if machine.id in self.machines:
            self._cores[machine.id] = free_cores(self._queue, machine)
            if self._cores[machine.id] <= 0:
                del self.machines[machine.id], self._cores[machine.id]

    def note_start(self, match: Match) -> None:
        self.recount(match.machine)
        cluster = self._queue.clusters.get(match.job.id.cluster)
        if cluster and cluster.baggage_of(match.job):
            self._given_baggage.setdefault(cluster.record.owner, []).append(match.machine)

    def best_match(self, group: Group, now: Instant, look: Look) -> Match | None:
        untried = self._untried(search := Search(group.serial, group.edits, is_for_now=True))
        if untried == [] or not (need := self._need_of(group, now, look)):
            return None
        job, applicant, refusals = group.first(), need.job, self._refusals.setdefault(group, set())
        for machine in self._best_first(group, need, untried):
            if machine.id not in refusals and not need.passes_over(machine):
                before, claim = look.steps, weigh(self._queue, applicant, machine, now)
                if not isinstance(claim, str):
                    # Whether a costly job is held must not depend on which machine happens to come first.
                    for other in self.machines.values() if look.steps - before > _STEPS_OF_A_COSTLY_TRIAL else ():
                        if other is not machine and other.id not in refusals:
                            weigh(self._queue, applicant, other, now)
                    if look.is_fickle:
                        self._fickle.add(group)
                    return Match(job, machine, claim)
                refusals.add(machine.id)
        del self._refusals[group]
        self._shortlists.pop((group, None), None)
        self._note_refused(group, search, need)
        return None

    def nearest_room(self, group: Group, now: Instant, look: Look) -> list[Match]:
        """For a job of several cores, the machine that lacks the fewest of them, if one lacks any."""
        queue, job, search = self._queue, group.first(), Search(group.serial, group.edits, is_for_now=False)
        if job.room_on or job.differences.get("RequestCpus", group.cluster.record.ad.get("RequestCpus", 1)) == 1:
            return []
        untried = self._untried(search)
        if untried == [] or not (need := self._need_of(group, now, look)):
            return []
        willing = [
            Match(job, machine, claim)
            for machine in untried or self.machines.values()
            if machine.id in self.machines and not need.passes_over(machine)
            if not isinstance(claim := weigh_with_rebuffs(need.job, machine, now), str)
            if claim.cpus <= usable(machine).cpus
        ]
        if not willing:
            self._note_refused(group, search, need)
        short = [match for match in willing if free(queue, match.machine).cpus < match.claim.cpus]
        return heapq.nsmallest(1, short, key=lambda match: match.claim.cpus - free(queue, match.machine).cpus)

    def _need_of(self, group: Group, now: Instant, look: Look) -> Need | None:
        """None while a concurrency limit holds the job back."""
        applicant = Applicant.of(group.cluster, group.first(), look)
        return None if self._ledger.limits.obstacle(applicant.ad) else self._outlook.need_of(applicant, now)

    def _untried(self, search: Search) -> list[Machine] | None:
        """Those that may answer otherwise than when it found nothing. None for all."""
        if not self._openings or (since := self._openings.refused_in(search)) is None:
            return None
        if since not in self._turned_since:
            self._turned_since[since] = [each for each in self.machines.values() if each.changed_in > since]
        return self._turned_since[since]

    def _note_refused(self, group: Group, search: Search, need: Need) -> None:
        """But a job that passes over a machine may change its own mind."""
        if self._openings and not any(map(need.passes_over, self._stretches)) and not need.job.look.is_spent:
            is_fickle = need.job.look.is_fickle or group in self._fickle
            self._openings.note_refused(search, need.now.steady, is_fickle=is_fickle)

    def _best_first(self, group: Group, need: Need, untried: list[Machine] | None) -> Iterator[Machine]:
        baggage, has_rank = need.job.baggage, isinstance(need.job.ad.get("Rank"), Expr)
        if baggage or has_rank or untried or self._any_ranks_jobs:
            taste: Hashable = group, baggage and tuple(baggage.large_inputs)
            merit = partial(self._merit, need, has_rank=has_rank)
        else:
            # Most jobs care only how long a machine will stay free, and many agree on that.
            likings = sorted({need.liking(each) for each in self._stretches})
            places = {each.expected_free_seconds: likings.index(need.liking(each)) for each in self._stretches}
            taste = tuple(places.values())
            merit = partial(_place_by_stretch, places)
        warmed = self._given_baggage.get(group.cluster.record.owner, []) if baggage else []

        def relist(machine: Machine) -> None:
            cores = self._cores.get(machine.id, 0)
            shortlist.put(machine, merit(machine) if cores else None, cores, self._positions.get(machine.id, 0))

        is_new = taste not in self._shortlists
        shortlist = self._shortlists.setdefault(taste, _Shortlist(len(warmed)))
        for machine in (untried or self.machines.values()) if is_new else warmed[shortlist.seen :]:
            relist(machine)
        shortlist.seen = len(warmed)
        return shortlist.best_first(self._cores, relist)

    def _merit(self, need: Need, machine: Machine, *, has_rank: bool) -> _Merit | None:
        """After the job's rank, a machine that prefers the job wins, then one that has what it brings, then the one
        whose free time suits it best."""
        job, now, rank, welcome, warmth = need.job, need.now, 0.0, 0.0, (False, 0)
        if has_rank or machine.ranks_jobs:
            if need.passes_over(machine) or isinstance(weigh(self._queue, job, machine, now), str):
                return None
            welcome, rank = welcome_of(job, machine, now.wall), rank_of(machine.ad, job.ad, now.wall) * has_rank
        if job.baggage:
            # A build costs minutes, once, and a lost run hours. But the finer liking differs between most machines,
            # so if it came first it would leave this nothing to decide.
            warmth = need.is_safest_on(machine), bytes_saved(self._queue, job.baggage, machine)
        return rank, welcome, *warmth, *need.liking(machine)


def _place_by_stretch(places: dict[float | None, int], machine: Machine) -> _Merit | None:
    return (places[machine.expected_free_seconds],)
