"""Where the nodes of a parallel job would go: on few machines, all of one system and processor."""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from idlepool.clock import Instant
from idlepool.manager.collector import Machine
from idlepool.manager.effort import Look
from idlepool.manager.fit import Applicant, Match, free, rank_of, usable, weigh_with_rebuffs
from idlepool.manager.outlook import Outlook
from idlepool.manager.schedd.cluster import Cluster
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job
from idlepool.manager.schedd.waiting import Group
from idlepool.protocol.resources import Resources


class Seating(NamedTuple):
    """A place for every node, some of which other jobs may still hold."""

    matches: list[Match]
    """By node."""
    free_now: int
    """How many nodes have their room already."""

    @property
    def is_free(self) -> bool:
        return self.free_now == len(self.matches)


class Host(NamedTuple):
    machine: Machine
    claim: Resources
    merit: tuple[float, bool] = (0, True)
    """The job's own rank of it, and whether it should stay free for long enough."""
    liking: tuple[bool, float] = (False, 0)


class Kind(NamedTuple):
    """Nodes that match alike, and the machines that would take one if they had room."""

    nodes: list[Job]
    hosts: list[Host]


def waiting_groups(queue: JobQueue, gang: Cluster) -> list[Group]:
    """None until every node waits, so that no round begins before the last has wholly ended."""
    groups = dict.fromkeys(queue.waiting.group_of(node.id) for node in gang.jobs.values())
    return [] if None in groups else [group for group in groups if group]


def nodes_of(group: Group) -> list[Job]:
    return [group.cluster.jobs[proc] for proc in sorted(group.procs)]


def kinds_of(
    groups: list[Group], outlook: Outlook, machines: Collection[Machine], now: Instant, look: Look
) -> list[Kind]:
    kinds = []
    for group in groups:
        job = Applicant.of(group.cluster, group.first(), look)
        need, hosts = outlook.need_of(job, now), []
        for machine in () if look.is_spent else machines:
            if machine.is_available and not isinstance(claim := weigh_with_rebuffs(job, machine, now), str):
                merit = rank_of(machine.ad, job.ad, now.wall), not need.passes_over(machine)
                hosts.append(Host(machine, claim, merit, need.liking(machine)))
        kinds.append(Kind(nodes_of(group), hosts))
    return kinds


def best_seating(queue: JobQueue, kinds: list[Kind]) -> Seating | None:
    """None if the machines could not hold the gang even with no other job on them."""
    whole = []
    for alike in _by_platform(kinds):
        # Room that is free now comes first, but for nodes of several kinds that choice can lead nowhere.
        for has_an_eye_on_now in (True, False):
            if len(matches := _seat(queue, alike, has_an_eye_on_now)) == sum(len(kind.nodes) for kind in kinds):
                whole.append(Seating(matches, count_fitting(matches, lambda machine: free(queue, machine))))
                break
    return max(whole, key=lambda each: (each.free_now, -len(demands(each.matches))), default=None)


def most_seated(queue: JobQueue, kinds: list[Kind]) -> int:
    """How many of the nodes the machines could hold at once, with no other job on them."""
    return max((len(_seat(queue, alike, False)) for alike in _by_platform(kinds)), default=0)


def demands(matches: Iterable[Match]) -> dict[str, Resources]:
    """By machine."""
    total: dict[str, Resources] = {}
    for _, machine, claim in matches:
        total[machine.id] = claim.plus(total.get(machine.id, Resources()))
    return total


def platform_of(machine: Machine) -> str:
    return f"{machine.ad.get('OpSys')} {machine.ad.get('Arch')}"


def _by_platform(kinds: list[Kind]) -> list[list[Kind]]:
    """In each, the nodes that are hardest to place come first."""
    return [
        sorted(
            (Kind(nodes, [host for host in hosts if platform_of(host.machine) == platform]) for nodes, hosts in kinds),
            key=lambda kind: (len(kind.hosts), Resources().minus(kind.hosts[0].claim) if kind.hosts else Resources()),
        )
        for platform in sorted({platform_of(host.machine) for host in kinds[0].hosts})
    ]


def _seat(queue: JobQueue, kinds: list[Kind], has_an_eye_on_now: bool) -> list[Match]:
    matches: list[Match] = []
    for kind in kinds:
        standing = kind.nodes
        for only_now in (True, False) if has_an_eye_on_now else (False,):
            taken, choices = demands(matches), []
            for host in kind.hosts if standing else ():
                machine = host.machine
                ours = taken.get(machine.id, Resources())
                left = free(queue, machine).minus(ours)
                holds = min(_how_many(host.claim, left if only_now else usable(machine).minus(ours)), len(standing))
                # What is nearest to being free stays so from one look to the next, since it is kept.
                nearness = left.cpus if has_an_eye_on_now and not only_now else 0
                choices.append(((nearness, host.merit, machine.id in taken, holds, host.liking), holds, host))
            for _, holds, host in sorted(choices, key=lambda choice: choice[0], reverse=True):
                matches += [Match(node, host.machine, host.claim) for node in standing[:holds]]
                standing = standing[holds:]
    return sorted(matches, key=lambda match: match.job.id)


def _how_many(claim: Resources, room: Resources) -> int:
    return 0 if room.lacks(claim) else min(has // wants for has, wants in zip(room, claim, strict=True) if wants)


def count_fitting(matches: list[Match], room_on: Callable[[Machine], Resources]) -> int:
    left = {machine.id: room_on(machine) for _, machine, _ in matches}
    count = 0
    for _, machine, claim in matches:
        if not left[machine.id].lacks(claim):
            left[machine.id] = left[machine.id].minus(claim)
            count += 1
    return count
