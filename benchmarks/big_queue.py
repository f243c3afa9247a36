"""Submitting 100,000 jobs, and what `q` and the manager's memory come to with them queued."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from figures import Figure
from rigs.pool import Pool, Researcher
from rigs.waiting import wait_until

_JOBS = 100_000
_TRIALS = 5
_SWEEP = f"""
executable = job.sh
arguments = $(Process)
output = out.$(Process)
error = err.$(Process)
log = job.log
queue {_JOBS}
"""


def measure(folder: Path) -> Iterator[Figure]:
    with Pool(folder) as pool:
        pool.manager.start()
        researcher = pool.researcher()
        researcher.write("job.sh", "#!/bin/sh\n")
        researcher.write("sweep.sub", _SWEEP)
        yield Figure("`q` on an empty pool, median", _median_q(researcher), "s", 0.3)
        yield Figure(f"Submitting {_JOBS:,} jobs", _seconds(researcher, "submit", "sweep.sub"), "s", 3)
        begun = time.perf_counter()
        wait_until(lambda: len(researcher.all_events()) == _JOBS, "the log to have every job", timeout=300, interval=1)
        yield Figure("Then until the log has them all", time.perf_counter() - begun, "s")
        yield Figure(f"`q` with {_JOBS:,} jobs queued, median", _median_q(researcher), "s", 0.4)
        assert str(_JOBS) in researcher.run("q").replace(",", "")
        resident = psutil.Process(pool.manager.process.pid).memory_info().rss
        yield Figure(f"The manager with {_JOBS:,} jobs queued", resident / 2**20, "MiB RSS", 120)


def _median_q(researcher: Researcher) -> float:
    return statistics.median(_seconds(researcher, "q") for _ in range(_TRIALS))


def _seconds(researcher: Researcher, *command: str) -> float:
    begun = time.perf_counter()
    researcher.run(*command)
    return time.perf_counter() - begun
