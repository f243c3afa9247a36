"""A whole pool in one thread, from a seed. docs/simulation.md says how to run and extend it.

From the tests folder, `python -m rigs.simulated_pool SEED` tells one's whole story, and `... FIRST LAST` runs a range.
"""

import gc
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from idlepool.manager.reasons import situation
from rigs import simulated_goodput, simulated_submitter
from rigs.simulated_dags import Dags
from rigs.simulated_manager import SimulatedManager
from rigs.simulated_promises import Promises
from rigs.simulated_system import InternalError, simulated_system
from rigs.simulated_user import SimulatedUser
from rigs.simulated_workstation import PICKY_POLICY, POLICIES, SimulatedWorkstation
from rigs.simulated_world import Plan, World

_DRAIN_SECONDS = 900
_MOST_STEPS = 500_000
_SEEDS_A_LINE = 250
_IN_MEMORY = "/dev/shm"


class SimulationFailed(AssertionError):
    pass


class SimulatedPool:
    def __init__(self, world):
        self.world, plan, choose = world, world.plan, world.random.choice
        self.runs = {}
        self.promises = Promises(self)
        self.manager = SimulatedManager(world, self.promises)
        # The first machine can take any job, so the queue can always drain.
        machines = [(choose(POLICIES), choose((2, 4)))]
        machines += [(choose((*POLICIES, PICKY_POLICY)), choose((1, 2, 4))) for _ in range(plan.machines - 1)]
        self.workstations = [
            SimulatedWorkstation(world, self.manager, self.runs, f"machine{number}", *machine)
            for number, machine in enumerate(machines)
        ]
        self.dags = Dags(world, self.promises.stories)
        names = [f"user{number}" for number in range(plan.users)]
        self.submitters = {name: simulated_submitter.Submitter(world, self.manager, name) for name in names}
        for host in self.submitters.values():
            self.promises.watch(host)
            SimulatedUser(world, host, self.promises, self.dags)
        self.goodput = simulated_goodput.Goodput(self)

    def run(self):
        world = self.world
        try:
            with simulated_system(world, simulated_submitter.stand_ins(world) | self.dags.stand_ins):
                for _ in range(_MOST_STEPS):
                    if not world.is_stormy and not self._unfinished():
                        break
                    is_in_time = world.now < world.plan.storm_seconds + _DRAIN_SECONDS
                    assert is_in_time, f"the pool never drained: {self._unfinished()}{self._jobs_in_words()}"
                    world.step()
                    self.promises.check_step()
                assert not self._unfinished(), "the pool never drained: something spins"
                self.promises.check_end()
        finally:
            databases = (each for host in self.submitters.values() for each in host.disk.databases.values())
            for database in (self.manager.store.database, *databases):
                database.discard()

    def _jobs_in_words(self):
        core = self.manager.hub and self.manager.hub.core
        jobs = [job for cluster in core.queue.clusters.values() for job in cluster.jobs.values()] if core else []
        return "".join(f"; {job.id} {situation(core, job)}" for job in jobs)

    def _unfinished(self):
        if self.manager.hub is None:
            return "the manager is down"
        if self.manager.hub.core.queue.clusters:
            return "jobs are still queued"
        if not all(host.is_at_rest for host in self.submitters.values()):
            return "a shadow stays on"
        for workstation in self.workstations:
            if workstation.folders or not workstation.startd or workstation.startd.uplink.has_news_under_way:
                return f"{workstation.name} is not clean"
        return "a job has left the queue unsaved" if self.promises.unfinished else ""


def simulate(seed, plan=None, echo=None):
    with tempfile.TemporaryDirectory(
        prefix="simulated-pool-", dir=_IN_MEMORY if os.path.isdir(_IN_MEMORY) else None
    ) as folder:
        world = World(seed, plan or Plan.of(seed), Path(folder).resolve(), echo)
        pool = SimulatedPool(world)
        try:
            pool.run()
        except (Exception, InternalError) as failure:
            call = f"simulate({seed}, {plan})" if plan else f"python -m rigs.simulated_pool {seed}"
            lines = (f"seed {seed}: {failure!r}", f"To replay, in the tests folder: {call}", *world.recent)
            raise SimulationFailed("\n".join(lines)) from failure
    return pool


def _tell_one(seed):
    print(Plan.of(seed))
    pool = simulate(seed, echo=print)
    print(simulated_goodput.in_words(pool.goodput.totals()))
    print(f"fingerprint {pool.world.fingerprint.hexdigest()}")


def _run_all(seeds):
    happened, seconds, failed, began = Counter(), Counter(), [], time.process_time()
    gc.freeze()
    for done, seed in enumerate(seeds, start=1):
        try:
            pool = simulate(seed)
        except SimulationFailed as failure:
            failed.append(seed)
            print(str(failure).splitlines()[0], flush=True)
        else:
            happened += pool.world.happened
            seconds += pool.goodput.totals()
        if done % _SEEDS_A_LINE == 0:
            print(f"{done:,} of {len(seeds):,} seeds run, {len(failed)} failed", flush=True)
    print(*(f"{count:9,} {name}" for name, count in sorted(happened.items())), sep="\n")
    print(simulated_goodput.in_words(seconds))
    each = (time.process_time() - began) / len(seeds)
    print(f"{len(failed)} of {len(seeds):,} seeds failed, at {each:.3f} CPU-seconds a seed", *failed)
    return bool(failed)


if __name__ == "__main__":
    first, *last = map(int, sys.argv[1:])
    sys.exit(_run_all(range(first, last[0] + 1)) if last else _tell_one(first))
