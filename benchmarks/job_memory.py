"""What each running job adds to the memory of the pool's own processes."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from contenders import SLOTS, TERMINATED, Contender, Idlepool, Opening, idlepool_in, is_named
from figures import Figure
from rigs.waiting import wait_until

_SETTLING_SECONDS = 10
"""Longer than idlepool's shared launcher stays."""


def measure(folder: Path, opening: Opening = idlepool_in) -> Iterator[Figure]:
    with opening(folder) as pool:
        pool.submit("true", "hold = true")  # Keeps idlepool's one shadow here, however many jobs run.
        pool.submit("true", jobs=SLOTS)  # The first jobs load code that all later ones share.
        pool.wait_for_log(TERMINATED, SLOTS)
        time.sleep(_SETTLING_SECONDS)
        idle, idle_elsewhere = _on_workstation(pool), _elsewhere(pool)
        pool.submit("exec sleep 600", jobs=SLOTS)
        wait_until(lambda: sum(map(_is_job, pool.workstation().children(recursive=True))) == SLOTS, "the jobs to start")
        at_first = _on_workstation(pool)
        time.sleep(_SETTLING_SECONDS)
        busy, busy_elsewhere = _on_workstation(pool), _elsewhere(pool)
    yield Figure("Memory per running job, on the workstation", (busy - idle) / SLOTS, "MiB PSS", 2)
    yield Figure("The same, on the manager and the submitter", (busy_elsewhere - idle_elsewhere) / SLOTS, "MiB PSS")
    if isinstance(pool, Idlepool):
        yield Figure("The shared launcher, for five seconds after a start", at_first - busy, "MiB PSS")


def _is_job(process: psutil.Process) -> bool:
    return is_named(process, "sleep")


def _on_workstation(pool: Contender) -> float:
    return _mib([each for each in (pool.workstation(), *pool.workstation().children(True)) if not _is_job(each)])


def _elsewhere(pool: Contender) -> float:
    return _mib([pool.manager(), *pool.shadows()])


def _mib(processes: list[psutil.Process]) -> float:
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 2**20
