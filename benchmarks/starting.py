"""From `submit`, and from `Pool.submit`, to the first line of the job, which reads the same clock."""

import secrets
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import idlepool
from contenders import TERMINATED, Contender, Idlepool, Opening, idlepool_in
from figures import Figure
from rigs.waiting import wait_until

_TRIALS = 15
_MOST_SECONDS = 90
_RESTED_TRIALS = 5
_REST_SECONDS = 25
"""Longer than HTCondor leaves between two rounds of matching."""


def measure(folder: Path, opening: Opening = idlepool_in) -> Iterator[Figure]:
    with opening(folder) as pool:
        rested = []
        for _ in range(_RESTED_TRIALS):
            time.sleep(_REST_SECONDS)
            rested.append(_by_command(pool))
        yield Figure("`submit` to running job, pool at rest, median", statistics.median(rested), "s", 0.35)
        delays, deadline = list[float](), time.monotonic() + _MOST_SECONDS
        while len(delays) < _TRIALS and time.monotonic() < deadline:
            delays.append(_by_command(pool))
        yield Figure("The same, back to back, median", statistics.median(delays), "s", 0.35)
        yield Figure("The best of them all", min(rested + delays), "s")
        yield Figure("The worst of them all", max(rested + delays), "s")
        if isinstance(pool, Idlepool):
            yield from _by_api(pool)


def _by_command(pool: Contender) -> float:
    ended = pool.logged(TERMINATED)
    _describe_anew(pool)
    launched, _, _ = pool.run("submit", "job.sub")
    pool.wait_for_log(TERMINATED, ended + 1)
    return float((pool.work / "started").read_text()) - launched


def _by_api(pool: Idlepool) -> Iterator[Figure]:
    description = {"executable": pool.work / "job.sh", "initialdir": pool.work, "output": "started", "log": "job.log"}
    delays = []
    with idlepool.Pool(pool.researcher.home.state) as api:
        for trial in range(_TRIALS + _RESTED_TRIALS):
            if trial >= _TRIALS:
                wait_until(lambda: not pool.workstation().children(), "the shared launcher to leave")
            _describe_anew(pool)
            called = time.time()
            api.wait(api.submit(description), timeout=60)
            delays.append(float((pool.work / "started").read_text()) - called)
    yield Figure("`Pool.submit` to running job, median", statistics.median(delays[:_TRIALS]) * 1000, "ms", 50)
    yield Figure("The same, with no job for five seconds", statistics.median(delays[_TRIALS:]) * 1000, "ms", 50)


def _describe_anew(pool: Contender) -> None:
    """A script that is new each time, so that its upload is counted."""
    pool.describe(f"date +%s.%N\n# {secrets.token_hex()}", "output = started")
