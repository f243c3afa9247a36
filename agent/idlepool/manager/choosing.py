"""The machine that one waiting job should have."""

import heapq
import math

from idlepool.clock import Instant
from idlepool.manager.collector import Machine
from idlepool.manager.effort import Look
from idlepool.manager.fit import (
    Applicant,
    Match,
    bytes_saved,
    free,
    rank_of,
    usable,
    weigh,
    weigh_with_rebuffs,
    welcome_of,
)
from idlepool.manager.ledger import Ledger
from idlepool.manager.outlook import Outlook
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.waiting import Group


def best_match(
    queue: JobQueue, ledger: Ledger, outlook: Outlook, group: Group, machines: list[Machine], now: Instant, look: Look
) -> Match | None:
    job = group.first()
    applicant = Applicant.of(group.cluster, job, look)
    if ledger.limits.obstacle(applicant.ad):
        return None
    need = outlook.need_of(applicant, now)
    baggage, warmth = applicant.baggage, (False, 0)
    best, best_score = None, (-math.inf, 0.0, warmth, (False, 0.0), 0)
    for machine in machines:
        if need.passes_over(machine):
            continue
        claim = weigh(queue, applicant, machine, now)
        if isinstance(claim, str):
            continue
        if baggage:
            # A build costs minutes, once, and a lost run hours. But the finer liking differs between most machines,
            # so if it came first it would leave this nothing to decide.
            warmth = need.is_safest_on(machine), bytes_saved(queue, baggage, machine)
        # Among equals a machine that prefers the job wins, then one that has what it brings, then the one whose free
        # time suits it best, and then the emptiest, so one owner's return costs least.
        welcome = welcome_of(applicant, machine, now.wall)
        rank = rank_of(machine.ad, applicant.ad, now.wall)
        score = (rank, welcome, warmth, need.liking(machine), free(queue, machine).cpus)
        if score > best_score:
            best, best_score = Match(job, machine, claim), score
    return best


def nearest_room(
    queue: JobQueue, ledger: Ledger, outlook: Outlook, group: Group, machines: list[Machine], now: Instant, look: Look
) -> list[Match]:
    """For a job of several cores, the machine that lacks the fewest of them, if one lacks any."""
    job = group.first()
    if job.room_on or job.differences.get("RequestCpus", group.cluster.record.ad.get("RequestCpus", 1)) == 1:
        return []
    applicant = Applicant.of(group.cluster, job, look)
    if ledger.limits.obstacle(applicant.ad):
        return []
    need = outlook.need_of(applicant, now)
    matches = [
        Match(job, machine, claim)
        for machine in machines
        if not need.passes_over(machine) and not isinstance(claim := weigh_with_rebuffs(applicant, machine, now), str)
        if free(queue, machine).cpus < claim.cpus <= usable(machine).cpus
    ]
    return heapq.nsmallest(1, matches, key=lambda match: match.claim.cpus - free(queue, match.machine).cpus)
