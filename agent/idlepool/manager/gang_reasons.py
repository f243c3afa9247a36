"""Why a parallel job waits."""

from idlepool.clock import Instant
from idlepool.manager import seating
from idlepool.manager.collector import Machine
from idlepool.manager.core import ManagerCore
from idlepool.manager.effort import Look
from idlepool.manager.fit import Applicant, suits_with_owner_away
from idlepool.manager.schedd.cluster import Cluster
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job
from idlepool.manager.schedd.waiting import Group
from idlepool.manager.seating import Host, Kind
from idlepool.protocol.resources import Resources, requested
from idlepool.text import count_of, rough_duration


def why_gang_waits(core: ManagerCore, gang: Cluster, now: Instant, look: Look) -> str:
    if not (groups := seating.waiting_groups(core.queue, gang)):
        hosts = sorted({node.placement.machine_name for node in gang.jobs.values() if node.placement})
        return f"its last run is still being stopped on {', '.join(hosts)}"
    if limited := core.ledger.limits.obstacle(*(gang.ad_of(node) for node in gang.jobs.values())):
        return limited
    return f"it needs {count_of(len(gang.jobs), 'slot')} at once; {_supply(core, gang, groups, now, look)}"


def lasting_shortage(
    queue: JobQueue, gang: Cluster, alike: list[list[Job]], machines: list[Machine], now: Instant, look: Look
) -> str | None:
    """What would keep these nodes from starting even with every owner away and no other job in the pool."""
    if not any(machine.grants.network for machine in machines):
        return "no owner grants the network, which its nodes need to reach each other"
    kinds = [Kind(nodes, _hosts_with_owners_away(Applicant.of(gang, nodes[0], look), machines, now)) for nodes in alike]
    most = seating.most_seated(queue, kinds)
    if most == sum(map(len, alike)):
        return None
    platforms = {seating.platform_of(host.machine) for kind in kinds for host in kind.hosts}
    of_a_kind = " on one system and processor" if len(platforms) > 1 else ""
    return f"even with every owner away, the pool has {f'only {most}' if most else 'none'} for it{of_a_kind}"


def _hosts_with_owners_away(job: Applicant, machines: list[Machine], now: Instant) -> list[Host]:
    return [
        Host(machine, claim)
        for machine in (() if job.look.is_spent else machines)
        if suits_with_owner_away(job, machine, now.wall) and (claim := requested(job.ad, machine.whole_ad, now.wall))
    ]


def _supply(core: ManagerCore, gang: Cluster, groups: list[Group], now: Instant, look: Look) -> str:
    queue, reservations, connected = core.queue, core.reservations, core.collector.machines
    if reservations.holder == gang.record.id:
        kept = seating.count_fitting(reservations.matches, lambda machine: machine.reserved or Resources())
        return f"{_are(kept)} free and being kept for it, and {len(gang.jobs) - kept} more will be as other jobs end"
    kinds = seating.kinds_of(groups, core.outlook, connected.values(), now, look)
    if (best := seating.best_seating(queue, kinds)) is None:
        known = [*connected.values(), *core.roster.offline(connected)]
        if shortage := lasting_shortage(queue, gang, [kind.nodes for kind in kinds], known, now, look):
            return shortage
        most = seating.most_seated(queue, kinds)
        return f"the machines that are available now have {most or 'none'}, so it waits for more, and keeps none idle"
    if rest := reservations.rest_left(gang.record.id, now.steady):
        return (
            f"{_are(best.free_now)} free; the rest were so long in coming that other jobs may use these, "
            f"and it will keep room again in {rough_duration(rest)}"
        )
    if reservations.holder is not None:
        return f"{_are(best.free_now)} free, and room is being kept for job {reservations.holder}, whose turn is first"
    return f"{_are(best.free_now)} free, and in its turn room will be kept for it as other jobs end"


def _are(count: int) -> str:
    return "1 is" if count == 1 else f"{count or 'none'} are"
