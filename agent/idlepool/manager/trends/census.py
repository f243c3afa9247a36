"""The pool's cores by state, from one pass over the machines."""

from typing import NamedTuple

from idlepool.manager.core import ManagerCore
from idlepool.manager.trends.tally import MOST_CORES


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
