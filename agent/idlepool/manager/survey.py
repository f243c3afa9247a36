"""A waiting job, put to each machine at most once for each question.

In a large pool that takes a while, so a shell may have it done beforehand, and serve others between machines.
"""

from collections.abc import Iterator

from idlepool.clock import Instant
from idlepool.manager.collector import Machine
from idlepool.manager.core import ManagerCore
from idlepool.manager.effort import Look
from idlepool.manager.fit import Applicant, suits_with_owner_away
from idlepool.manager.misses import Misses
from idlepool.manager.negotiator import obstacle_on
from idlepool.manager.schedd.records import Job


class Survey:
    def __init__(self, core: ManagerCore, job: Job, now: Instant, look: Look) -> None:
        self.job, self.look, self._core, self._now = job, look, core, now
        self.applicant = Applicant.of(core.queue.cluster_of(job), job, look)
        self.applicant.weighed, self.applicant.is_to_be_explained = {}, True
        self.misses = Misses(self.applicant, now.wall)
        self._need = core.outlook.need_of(self.applicant, now)
        self._obstacles: dict[str, str] = {}
        self._fits: dict[str, bool] = {}

    def obstacle_on(self, machine: Machine) -> str:
        if machine.id not in self._obstacles:
            self._obstacles[machine.id] = obstacle_on(self._core.queue, self._need, machine, self._now)
        return self._obstacles[machine.id]

    def fits(self, machine: Machine) -> bool:
        """With its owner away, and no other job there."""
        if machine.id not in self._fits:
            self._fits[machine.id] = suits_with_owner_away(self.applicant, machine, self._now.wall)
        return self._fits[machine.id]

    def beforehand(self, *, in_full: bool) -> Iterator[None]:
        """What the short form of the reason will ask, or a whole explanation. The pool may change at each yield."""
        connected = self._core.collector.machines
        for machine in [*connected.values(), *self._core.roster.offline(connected)]:
            if in_full:
                self.obstacle_on(machine)
                if not self.fits(machine):
                    self.misses.on(machine)
            elif machine.id in connected:
                self.obstacle_on(machine)
            else:
                self.fits(machine)
            yield
