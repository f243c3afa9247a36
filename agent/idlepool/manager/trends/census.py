"""The pool's cores and machines by state, from one pass over the machines."""

from collections import Counter
from typing import NamedTuple

from idlepool.manager.collector import Machine
from idlepool.manager.core import ManagerCore
from idlepool.manager.trends.tally import MOST_CORES

MACHINE_STATES = ("with_owner", "free", "working", "drained", "benched", "offline")


class Cores(NamedTuple):
    with_owners: int = 0
    free: int = 0
    working: int = 0
    withheld: int = 0
    """They would be free, but their machine is drained or benched."""


def count_cores(core: ManagerCore) -> Cores:
    """A job counts as working for as long as its lease lasts, even if its machine is out of touch."""
    working_on, claimed = core.ledger.usage.working_on, core.queue.claimed
    with_owners = free = withheld = 0
    for machine in core.collector.machines.values():
        total, unclaimed = min(machine.total.cpus, MOST_CORES), 0
        if machine.advert.ad.get("Available") is True:
            claim = claimed.get(machine.id)
            unclaimed = max(total - machine.resting_cpus - (claim.cpus if claim else 0), 0)
            if machine.is_available:
                free += unclaimed
            else:
                withheld += unclaimed
        with_owners += max(total - working_on.get(machine.id, 0) - unclaimed, 0)
    return Cores(with_owners, free, working_on.total(), withheld)


def count_machines(core: ManagerCore) -> Counter[str]:
    """By each of MACHINE_STATES."""
    connected = core.collector.machines
    counts = Counter(_state_of(core, machine) for machine in connected.values())
    counts["offline"] = len(core.roster.entries.keys() - connected.keys())
    return counts


def _state_of(core: ManagerCore, machine: Machine) -> str:
    if core.roster.drain_of(machine.id):
        return "drained"
    if core.bench_reason(machine.id):
        return "benched"
    if machine.id in core.ledger.usage.working_on:
        return "working"
    return "free" if machine.is_available else "with_owner"
