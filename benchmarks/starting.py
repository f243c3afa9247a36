"""From launching `idlepool submit` to the first line of the job, which reads the same clock."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from figures import Figure
from rigs.pool import ALWAYS, Pool

_TRIALS = 15


def measure(folder: Path) -> Iterator[Figure]:
    delays = []
    with Pool(folder) as pool:
        pool.manager.start()
        pool.workstation("desk", ALWAYS + "MinimumSandbox = full\n")
        researcher = pool.researcher()
        for trial in range(_TRIALS):
            # A script that is new each time, so that its upload is counted.
            researcher.write("job.sh", f"#!/bin/sh\ndate +%s.%N\n# {trial}\n")
            researcher.write("job.sub", "executable = job.sh\noutput = started\nlog = job.log\nqueue\n")
            launched = time.time()
            researcher.run("submit", "job.sub")
            researcher.run("wait", trial + 1, "--timeout", 60)
            delays.append(float(researcher.read("started")) - launched)
    yield Figure("`submit` to running job, median", statistics.median(delays), "s", 0.5)
    yield Figure(f"`submit` to running job, worst of {_TRIALS}", max(delays), "s")
