"""Owners' RANK: a machine takes the jobs that it ranks highest first, and sends lower ones away to make room.

A job for which room is being made holds a promise of that one machine, saved with the job. Each round goes through a
machine's suitors from the top, so a promise lasts only while it can be kept and no better job needs the room.
"""

import math
from collections.abc import Callable, Generator, Iterator
from functools import reduce
from itertools import groupby
from typing import NamedTuple

from idlepool.clock import Instant
from idlepool.manager.accountant import Accountant
from idlepool.manager.collector import Machine
from idlepool.manager.fit import Applicant, Match, free, weigh_if_empty
from idlepool.manager.ledger import Ledger
from idlepool.manager.limits import Limits
from idlepool.manager.schedd.cluster import Cluster
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job
from idlepool.manager.schedd.waiting import Group
from idlepool.manager.suitors import Guest, Regard, Suitor
from idlepool.protocol.resources import Resources


class Promise(NamedTuple):
    """With no machine, the job's promise is withdrawn."""

    job: Job
    machine: str | None
    displaced: tuple[Job, ...] = ()


class Bid(NamedTuple):
    """What a machine would do for its best suitor, should that find no room elsewhere."""

    machine: Machine
    group: Group
    displaced: list[Guest]

    def cost(self, now: float) -> tuple[int, float]:
        return sum(guest.jobs_at_stake for guest in self.displaced), sum(_age(guest, now) for guest in self.displaced)


def lapsed_promises(queue: JobQueue, machines: dict[str, Machine]) -> Iterator[Promise]:
    for machine_id, jobs in list(queue.promised.items()):
        if machine := machines.get(machine_id):
            stands = machine.ranks_jobs and machine.is_available
        else:
            # It may only be reconnecting, and the job must not meanwhile clear a second machine.
            stands = any(placement.is_leaving for placement in queue.placed.get(machine_id, {}).values())
        if not stands:
            yield from [Promise(job, None) for job in jobs.values()]


def serve(
    queue: JobQueue, ledger: Ledger, regard: Regard, has_hope: Callable[[Cluster], bool], now: Instant
) -> Generator[Match | Promise, None, Bid | None]:
    """Sets `machine.kept`. Jobs of the lowest rank that is waiting are left to the fair order.

    So are a parallel job that `has_hope` of starting and all below it, since no one machine can give it what it needs.
    """
    machine = regard.machine
    machine.kept = None
    best = next(regard.suitors(queue), None)
    promised = dict(queue.promised.get(machine.id, {}))
    if not promised and (best is None or best.rank <= regard.rank_to_beat(queue)):
        return None

    guests = regard.guests(queue)
    lowest_guest = min((guest.rank for guest in guests), default=math.inf)
    suitors = [each for each in regard.suitors(queue) if not each.group.cluster.is_gang or has_hope(each.group.cluster)]
    suited = {suitor.group for suitor in suitors}
    yield from [Promise(job, None) for job in promised.values() if queue.waiting.group_of(job.id) not in suited]
    room = _Room(queue, ledger.limits, machine, guests)
    for rank, equals in groupby(suitors, key=lambda suitor: suitor.rank):
        tier = {suitor.group: suitor for suitor in equals}
        for job in promised.values():
            if (group := queue.waiting.group_of(job.id)) in tier:
                yield from _honour(job, tier[group], room, now)
        line = [suitor for suitor in tier.values() if suitor.group.procs and not suitor.group.cluster.is_gang]
        line = [suitor for suitor in line if rank > lowest_guest or room.has_now(suitor.claim)]
        is_last = rank == suitors[-1].rank or any(group.cluster.is_gang for group in tier)
        while line:
            suitor = _next_in_line(ledger.accountant, line)
            job = suitor.group.first()
            if room.has_now(suitor.claim) and job.room_on != machine.id and _is_welcome(job, suitor, room, now):
                if is_last:
                    return None
                yield Match(job, machine, suitor.claim)
                if suitor.group.procs:
                    continue
            elif rank > lowest_guest and (bid := _bid(job, suitor, room, now)):
                return bid
            line.remove(suitor)
        if is_last:
            break
    return None


class _Room:
    def __init__(self, queue: JobQueue, limits: Limits, machine: Machine, guests: list[Guest]) -> None:
        self.machine, self.limits = machine, limits
        self.staying = [guest for guest in guests if not guest.placement.is_leaving]
        self._queue = queue
        leaving = (guest.placement.claim for guest in guests if guest.placement.is_leaving)
        self._unpromised_leaving = reduce(Resources.plus, leaving, Resources())

    def has_now(self, claim: Resources) -> bool:
        return not free(self._queue, self.machine).lacks(claim)

    def shortfall(self, claim: Resources) -> Resources:
        """What would still be lacking once those that are leaving have left."""
        return _positive(claim.minus(free(self._queue, self.machine)).minus(self._unpromised_leaving))

    def keep(self, claim: Resources) -> None:
        """First out of what is yet to come free, so that as little as possible stands idle."""
        rest = _positive(claim.minus(self._unpromised_leaving))
        self._unpromised_leaving = _positive(self._unpromised_leaving.minus(claim))
        self.machine.kept = rest.plus(self.machine.kept or Resources())


def _honour(job: Job, suitor: Suitor, room: _Room, now: Instant) -> Iterator[Match | Promise]:
    if room.has_now(suitor.claim):
        welcome = _is_welcome(job, suitor, room, now)
        yield Match(job, room.machine, suitor.claim) if welcome else Promise(job, None)
    elif any(room.shortfall(suitor.claim)):
        yield Promise(job, None)
    else:
        room.keep(suitor.claim)


def _bid(job: Job, suitor: Suitor, room: _Room, now: Instant) -> Bid | None:
    rebuff = room.machine.rebuffs.get(suitor.group.cluster.kin.number)
    if job.room_on or (rebuff and now.steady < rebuff.displaces_none_until):
        return None
    lower = [guest for guest in room.staying if guest.rank < suitor.rank]
    displaced = _fewest(lower, room.shortfall(suitor.claim), now.wall)
    if displaced is None or not _is_welcome(job, suitor, room, now):
        return None
    return Bid(room.machine, suitor.group, displaced)


def _is_welcome(job: Job, suitor: Suitor, room: _Room, now: Instant) -> bool:
    """Asked afresh before anything is done, since what is remembered may have depended on the time."""
    rebuff = room.machine.rebuffs.get(suitor.group.cluster.kin.number)
    if rebuff and rebuff.until > now.steady:
        return False
    applicant = Applicant.of(suitor.group.cluster, job)
    return not room.limits.obstacle(applicant.ad) and weigh_if_empty(applicant, room.machine, now.wall) == suitor.claim


def _fewest(guests: list[Guest], shortfall: Resources, now: float) -> list[Guest] | None:
    """Greedily by what each frees of the shortfall, then the lowest in rank, one that goes alone, and the youngest."""
    if any(_left_by(guests, shortfall)):
        return None
    others = sorted(guests, key=lambda guest: (guest.rank, guest.jobs_at_stake, _age(guest, now)))
    chosen: list[Guest] = []
    while any(left := _left_by(chosen, shortfall)):
        shares = [_share_freed(guest.placement.claim, left) for guest in others]
        chosen.append(others.pop(shares.index(max(shares))))
    for guest in list(chosen):
        if not any(_left_by(without := [other for other in chosen if other is not guest], shortfall)):
            chosen = without
    return chosen


def _left_by(leavers: list[Guest], shortfall: Resources) -> Resources:
    return _positive(reduce(Resources.minus, (guest.placement.claim for guest in leavers), shortfall))


def _share_freed(claim: Resources, shortfall: Resources) -> float:
    return sum(min(held / wanted, 1) for held, wanted in zip(claim, shortfall, strict=True) if wanted)


def _age(guest: Guest, now: float) -> float:
    return 0 if guest.placement.started_at is None else now - guest.placement.started_at


def _positive(amounts: Resources) -> Resources:
    return Resources(*(max(amount, 0) for amount in amounts))


def _next_in_line(accountant: Accountant, line: list[Suitor]) -> Suitor:
    turns = accountant.turns(dict.fromkeys(each.group.account for each in line))
    return min(line, key=lambda each: (turns[each.group.account], -each.group.priority, each.group.first().id))
