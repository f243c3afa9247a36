"""From launching `idlepool dag submit --wait` on a chain of trivial nodes until it returns."""

import statistics
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from figures import Figure
from rigs.pool import ALWAYS, Pool
from rigs.waiting import wait_until

_NODES = 20
_TRIALS = 5


def measure(folder: Path) -> Iterator[Figure]:
    totals, steps = [], []
    with Pool(folder) as pool:
        pool.manager.start()
        pool.workstation("desk", ALWAYS + "MinimumSandbox = full\n")
        researcher = pool.researcher()
        researcher.write("node.sh", "#!/bin/sh\ndate +%s.%N\n")
        researcher.write("node.sub", "executable = node.sh\noutput = $(JOB).out\nlog = nodes.log\nqueue\n")
        names = [f"n{number}" for number in range(_NODES)]
        lines = [f"JOB {name} node.sub" for name in names] + [f"PARENT {a} CHILD {b}" for a, b in pairwise(names)]
        researcher.write("chain.dag", "\n".join([*lines, ""]))
        for _ in range(_TRIALS):
            wait_until(lambda: researcher.shadow() is None, "the shadow to go, so that its start is counted")
            launched, begun = time.time(), time.perf_counter()
            researcher.run("dag", "submit", "chain.dag", "--wait")
            totals.append(time.perf_counter() - begun)
            starts = [float(researcher.read(f"{name}.out")) for name in names]
            assert launched < starts[0] and starts == sorted(starts)
            steps += [later - earlier for earlier, later in pairwise(starts)]
    yield Figure(f"A chain of {_NODES} trivial nodes, median", statistics.median(totals), "s", 2)
    yield Figure("From one node's start to the next's, median", statistics.median(steps) * 1000, "ms")
