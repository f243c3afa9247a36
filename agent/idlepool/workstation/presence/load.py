"""CPU load, split into the jobs' and the owner's."""

import time
from collections import deque
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import psutil

# Long enough that a spike of two seconds touches fewer than half of the samples.
_WINDOW_SECONDS = 8.5
# With samples far apart, such a spike can still touch two of them.
_FEWEST_STEPS = 5
# Guest time is already part of user and nice time; stolen time and I/O waits are nobody's load.
_BUSY_FIELDS = ("user", "nice", "system", "irq", "softirq")


class Load(NamedTuple):
    owner_cores: float
    job_cores: float


class CpuTotals(NamedTuple):
    """CPU seconds used up to the moment `at`."""

    at: float
    machine: float
    jobs: float
    agent: float


def read_cpu_totals(job_cpu_seconds: Callable[[], float]) -> CpuTotals:
    jobs = job_cpu_seconds()
    times = psutil.cpu_times()
    machine = sum(getattr(times, field, 0.0) for field in _BUSY_FIELDS)
    # The monotonic clock stands still during sleep, as the CPU counters do.
    return CpuTotals(time.monotonic(), machine, jobs, time.process_time())


class LoadWindow:
    def __init__(self, first: CpuTotals) -> None:
        self._samples = deque([first])

    def add(self, totals: CpuTotals) -> Load:
        """The owner's load must show in both the median and the mean.

        The median ignores a short spike. The mean cancels job time that is accounted late.
        """
        self._samples.append(totals)
        while len(self._samples) > _FEWEST_STEPS + 1 and totals.at - self._samples[1].at >= _WINDOW_SECONDS:
            self._samples.popleft()
        steps = sorted(_load_between(*pair).owner_cores for pair in pairwise(self._samples))
        mean = _load_between(self._samples[0], totals)
        return Load(max(0.0, min(steps[len(steps) // 2], mean.owner_cores)), mean.job_cores)


def _load_between(earlier: CpuTotals, later: CpuTotals) -> Load:
    seconds = later.at - earlier.at
    jobs = later.jobs - earlier.jobs
    owner = later.machine - earlier.machine - jobs - (later.agent - earlier.agent)
    return Load(owner / seconds, jobs / seconds)
