"""Two-sided matching. The one function that decides a match also says why there is none."""

import heapq
import math
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from idlepool.classad import ClassAd
from idlepool.classad.analysis import is_true
from idlepool.clock import Instant
from idlepool.manager.collector import Machine
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Cluster, Job
from idlepool.manager.schedd.waiting import Group
from idlepool.protocol.resources import Resources, requested

_OWNER_AWAY = {
    **dict.fromkeys(("KeyboardIdle", "ConsoleIdle"), 1 << 20),
    **dict.fromkeys(("OwnerCpuPercent", "LoadAvg", "TotalLoadAvg", "CpuBusyTime"), 0),
}
"""For a START that weighs these against something of the job's, which the machine cannot work out alone."""


class Match(NamedTuple):
    job: Job
    machine: Machine
    claim: Resources


def matches(queue: JobQueue, machines: Collection[Machine], now: Instant) -> Iterator[Match]:
    """The caller places each match before it asks for the next.

    The user with the fewest cores in use goes first, and among equals the one who has waited longest for a turn.
    Each user's jobs go by priority, then by age.
    """
    if not queue.waiting.groups:
        return
    open_machines = [machine for machine in machines if machine.is_available and _free(queue, machine).cpus > 0]
    if not open_machines:
        return
    lines: dict[str, list[tuple[float, int, int, Group]]] = {}
    for group in queue.waiting.groups:
        heapq.heappush(lines.setdefault(group.cluster.record.owner, []), _place_in_line(group))
    while lines and open_machines:
        owner = min(lines, key=lambda owner: (queue.cores_in_use[owner], queue.last_turn[owner], lines[owner][0][1]))
        group = heapq.heappop(lines[owner])[-1]
        if match := _best_match(queue, group.cluster, group.first(), open_machines, now):
            yield match
            if _free(queue, match.machine).cpus <= 0:
                open_machines.remove(match.machine)
            if group.procs:
                heapq.heappush(lines[owner], _place_in_line(group))
        if not lines[owner]:
            del lines[owner]


def why_waiting(queue: JobQueue, job: Job, machines: Collection[Machine], now: Instant) -> str:
    if not machines:
        return "no workstation is connected to the pool"
    cluster = queue.cluster_of(job)
    ad = cluster.ad_of(job)
    verdicts = [_weigh(queue, cluster, ad, machine, now) for machine in machines]
    obstacles = Counter(verdict if isinstance(verdict, str) else "about to be matched" for verdict in verdicts)
    return "; ".join(f"{count} machine{'s' * (count != 1)}: {obstacle}" for obstacle, count in obstacles.most_common())


def _place_in_line(group: Group) -> tuple[float, int, int, Group]:
    return (-group.priority, *group.first().id, group)


def _free(queue: JobQueue, machine: Machine) -> Resources:
    claimed = queue.claimed.get(machine.id)
    return machine.total.minus(claimed) if claimed else machine.total


def _best_match(queue: JobQueue, cluster: Cluster, job: Job, machines: list[Machine], now: Instant) -> Match | None:
    ad = cluster.ad_of(job)
    best, best_score = None, (-math.inf, 0)
    for machine in machines:
        claim = _weigh(queue, cluster, ad, machine, now)
        if isinstance(claim, str):
            continue
        rank = ad.evaluate("Rank", machine.ad, now=now.wall)
        # Among equals the emptiest machine wins, so one owner's return costs the least.
        score = (rank if isinstance(rank, int | float) and math.isfinite(rank) else 0, _free(queue, machine).cpus)
        if score > best_score:
            best, best_score = Match(job, machine, claim), score
    return best


def _weigh(queue: JobQueue, cluster: Cluster, job: ClassAd, machine: Machine, now: Instant) -> Resources | str:
    """The claim that the job would make on the machine, or the obstacle. Lasting obstacles come before passing ones."""
    claim = requested(job, machine.ad, now.wall)
    if claim is None:
        return "the job's request for cores, memory or disk is not a number"
    if lacking := machine.total.lacks(claim):
        return f"not enough {lacking} for the job's request"
    # Requirements are put to the whole machine: what is free just now is weighed below.
    whole = ClassAd(machine.total.attributes(), machine.ad)
    if "Requirements" in job and not is_true(job.evaluate("Requirements", whole, now=now.wall)):
        return "ruled out by the job's requirements"
    if machine.ad.get("AcceptsOthersJobs") is not True and machine.home != cluster.record.home:
        return "no full sandbox, so only its owner's own jobs run"
    if not (machine.is_available and is_true(machine.ad.evaluate("Start", job, now=now.wall))):
        if not is_true(ClassAd(_OWNER_AWAY, machine.ad).evaluate("StartWhenOwnerAway", job, now=now.wall)):
            return "ruled out by its owner's policy"
        return str(machine.ad.get("Reason") if not machine.is_available else "waiting for its owner to be away")
    if _free(queue, machine).lacks(claim):
        return "busy with other jobs"
    rebuff = machine.rebuffs.get(cluster.record.id)
    if rebuff and rebuff.until > now.steady:
        return f"gave the job back ({rebuff.reason})"
    return claim
