"""A whole pool in one thread, from a seed.

From the tests folder, `python -m rigs.simulated_pool SEED` replays one, and `... FIRST LAST` runs a range.
"""

import sys
from collections import Counter
from contextlib import closing

from rigs.simulated_manager import SimulatedManager
from rigs.simulated_promises import Promises
from rigs.simulated_user import SimulatedUser
from rigs.simulated_workstation import PICKY_POLICY, POLICIES, SimulatedWorkstation
from rigs.simulated_world import STORM_SECONDS, World

_DRAINED_BY_SECONDS = STORM_SECONDS + 900


class SimulationFailed(AssertionError):
    pass


class SimulatedPool:
    def __init__(self, seed):
        world = self.world = World(seed)
        self.promises = Promises(self)
        self.manager = SimulatedManager(world, self.promises.check_commit)
        choose = world.random.choice
        # The first machine can take any job, so the queue can always drain.
        self.workstations = [
            SimulatedWorkstation(world, self.manager, "ash", choose(POLICIES), choose((2, 4))),
            *(
                SimulatedWorkstation(world, self.manager, name, choose((*POLICIES, PICKY_POLICY)), choose((1, 2, 4)))
                for name in ("birch", "cedar")
            ),
        ]
        self.users = [SimulatedUser(world, self.manager, name) for name in ("alice", "bob")]

    def run(self):
        while self.world.is_stormy or self._unfinished():
            assert self.world.now < _DRAINED_BY_SECONDS, f"the pool never drained: {self._unfinished()}"
            self.world.step()
            self.promises.check_step()
        self.promises.check_end()

    def _unfinished(self):
        if self.manager.core is None or any(user.unanswered for user in self.users):
            return "the manager has not answered"
        if self.manager.core.queue.clusters:
            return "jobs are still queued"
        for workstation in self.workstations:
            if workstation.folders or not workstation.startd or workstation.startd.uplink.has_news_under_way:
                return f"{workstation.name} is not clean"
        return ""


def simulate(seed):
    pool = SimulatedPool(seed)
    with closing(pool.manager.database):
        try:
            pool.run()
        except Exception as failure:
            replay = f"To replay, in the tests folder: python -m rigs.simulated_pool {seed}"
            lines = (f"seed {seed}: {failure}", replay, *pool.world.recent)
            raise SimulationFailed("\n".join(lines)) from failure
    return pool.world


def _main(seeds):
    happened, failures = Counter(), 0
    for seed in seeds:
        try:
            world = simulate(seed)
        except SimulationFailed as failure:
            if len(seeds) == 1:
                raise
            failures += 1
            print(str(failure).splitlines()[0], flush=True)
        else:
            happened += world.happened
            if len(seeds) == 1:
                print(f"fingerprint {world.fingerprint.hexdigest()}")
    print(*(f"{count:8} {name}" for name, count in sorted(happened.items())), sep="\n")
    print(f"{failures} of {len(seeds)} seeds failed")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(_main(range(int(sys.argv[1]), int(sys.argv[-1]) + 1)))
