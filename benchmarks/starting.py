"""From `idlepool submit`, and from `Pool.submit`, to the first line of the job, which reads the same clock."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

import idlepool
from figures import Figure
from rigs.pool import ALWAYS, Pool
from rigs.waiting import wait_until

_TRIALS = 15
_COLD_TRIALS = 5


def measure(folder: Path) -> Iterator[Figure]:
    delays, api_delays = [], []
    with Pool(folder) as pool:
        pool.manager.start()
        agent = psutil.Process(pool.workstation("desk", ALWAYS + "MinimumSandbox = full\n").process.pid)
        researcher = pool.researcher()
        for trial in range(_TRIALS):
            # A script that is new each time, so that its upload is counted.
            researcher.write("job.sh", f"#!/bin/sh\ndate +%s.%N\n# {trial}\n")
            researcher.write("job.sub", "executable = job.sh\noutput = started\nlog = job.log\nqueue\n")
            launched = time.time()
            researcher.run("submit", "job.sub")
            researcher.run("wait", trial + 1, "--timeout", 60)
            delays.append(float(researcher.read("started")) - launched)
        description = {"executable": researcher.folder / "job.sh", "initialdir": researcher.folder}
        with idlepool.Pool(researcher.home.state) as api:
            for trial in range(_TRIALS + _COLD_TRIALS):
                if trial >= _TRIALS:
                    wait_until(lambda: not agent.children(), "the shared launcher to leave")
                researcher.write("job.sh", f"#!/bin/sh\ndate +%s.%N\n# API {trial}\n")
                called = time.time()
                api.wait(api.submit(description | {"output": "started", "log": "job.log"}), timeout=60)
                api_delays.append(float(researcher.read("started")) - called)
    yield Figure("`submit` to running job, median", statistics.median(delays), "s", 0.35)
    yield Figure(f"`submit` to running job, worst of {_TRIALS}", max(delays), "s")
    yield Figure("`Pool.submit` to running job, median", statistics.median(api_delays[:_TRIALS]) * 1000, "ms", 50)
    yield Figure("The same, with no job for five seconds", statistics.median(api_delays[_TRIALS:]) * 1000, "ms", 50)
