"""Submitting 100,000 jobs, and what `q` and the manager's memory come to with them queued."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from contenders import SUBMITTED, Contender, Opening, idlepool_in
from figures import Figure

_JOBS = 100_000
_TRIALS = 5
_SWEEP = "arguments = $(Process)\noutput = out.$(Process)\nerror = err.$(Process)"


def measure(folder: Path, opening: Opening = idlepool_in) -> Iterator[Figure]:
    with opening(folder, has_workstation=False) as pool:
        yield Figure("`q` on an empty pool, median", _median_q(pool), "s", 0.3)
        pool.describe("true", _SWEEP, _JOBS)
        began, ended, _ = pool.run("submit", "job.sub")
        pool.wait_for_log(SUBMITTED, _JOBS, interval=0.5)
        logged = time.time()
        yield Figure(f"Submitting {_JOBS:,} jobs", ended - began, "s", 3)
        yield Figure("The same, until the log has them all", logged - began, "s")
        yield Figure(f"`q` with {_JOBS:,} jobs queued, median", _median_q(pool), "s", 0.4)
        assert str(_JOBS) in pool.run("q")[2].replace(",", "")
        yield Figure(
            f"The manager with {_JOBS:,} jobs queued", pool.manager().memory_info().rss / 2**20, "MiB RSS", 120
        )


def _median_q(pool: Contender) -> float:
    return statistics.median(ended - began for began, ended, _ in (pool.run("q") for _ in range(_TRIALS)))
