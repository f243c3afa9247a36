"""How soon a large standard-universe job runs again elsewhere, and what that universe costs a computation."""

import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from figures import Figure
from rigs.pool import ALWAYS, Pool, Researcher, Workstation
from rigs.waiting import wait_until

_TAKEN_BACK = ALWAYS + "START = False\nWANT_SUSPEND = False\nVACATE = True\n"
_MOVES = 5
_PAIRS = 5
_LARGE = r"""
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(void) {
    volatile unsigned long *noise = malloc(100000000);
    unsigned long x = 1;
    for (long i = 0; i < 100000000 / 8; i++) x ^= x << 13, x ^= x >> 7, noise[i] = x ^= x << 17;
    for (;; usleep(5000)) putchar('.'), fflush(stdout);
}
"""
_COMPUTING = r"""
#include <stdio.h>
#include <time.h>
static double now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}
int main(void) {
    double began = now(CLOCK_REALTIME);
    unsigned long x = 1;
    for (long i = 0; i < 1000000000; i++) x ^= x << 13, x ^= x >> 7, x ^= x << 17;
    printf("%f %f %lu\n", now(CLOCK_REALTIME) - began, now(CLOCK_PROCESS_CPUTIME_ID), x);
}
"""


def measure(folder: Path) -> Iterator[Figure]:
    with Pool(folder) as pool:
        pool.manager.start()
        researcher, first = pool.researcher(), pool.workstation("first")
        delays = list(_moves(researcher, first, pool.workstation("second", _TAKEN_BACK)))
        yield Figure("VACATE to a 100 MB job running elsewhere, median", statistics.median(delays), "s", 3)
        yield Figure(f"VACATE to a 100 MB job running elsewhere, worst of {_MOVES}", max(delays), "s")
        researcher.run("rm", "--all")
        yield from _overhead(researcher)


def _prepare(researcher: Researcher, source: str) -> None:
    researcher.write("job.c", source)
    researcher.run("compile", "gcc", "-O2", "job.c", "-o", "job")
    commands = "universe = standard\nexecutable = job\nrequest_memory = 200\noutput = out\nlog = job.log"
    researcher.write("job.sub", f"{commands}\nqueue\n")


def _is_running(workstation: Workstation) -> bool:
    """An image is deleted once it is restored, and the job then prints at once."""
    folders = workstation.scratch_folders()
    is_started = any(job.activity == "running" for job in workstation.status().jobs)
    if not is_started or (folders[-1] / "work/.idlepool-image").exists():
        return False
    printed = (stdout := folders[-1] / "stdout").stat().st_size
    return bool(wait_until(lambda: stdout.stat().st_size > printed, "the job to print", interval=0.002))


def _moves(researcher: Researcher, here: Workstation, there: Workstation) -> Iterator[float]:
    _prepare(researcher, _LARGE)
    researcher.run("submit", "job.sub")
    wait_until(lambda: _is_running(here), here.log)
    for _ in range(_MOVES):
        there.set_policy(ALWAYS)
        there.wait_for(state="Unclaimed")
        here.set_policy(_TAKEN_BACK)
        wait_until(
            lambda old=here: not any(job.activity == "running" for job in old.status().jobs), "VACATE", 30, 0.005
        )
        vacated = time.monotonic()
        here, there = there, here
        wait_until(lambda new=here: _is_running(new), here.log, 600)
        yield time.monotonic() - vacated


def _overhead(researcher: Researcher) -> Iterator[Figure]:
    _prepare(researcher, _COMPUTING)
    subprocess.run(["gcc", "-O2", "job.c", "-o", "plain"], cwd=researcher.folder, check=True)
    ratios = []
    for pair in range(1, _PAIRS + 1):
        direct = subprocess.run([researcher.folder / "plain"], capture_output=True, text=True, check=True).stdout
        researcher.run("submit", "job.sub")
        # Not by `idlepool wait`, whose own start would take a core from the job.
        wait_until(lambda ended=pair: researcher.events().count(5) == ended, "the job to end", 300, 0.5)
        timings = zip(researcher.read("out").split()[:2], direct.split()[:2], strict=True)
        ratios.append([float(in_pool) / float(alone) for in_pool, alone in timings])
    elapsed, cpu = (100 * (statistics.median(each) - 1) for each in zip(*ratios, strict=True))
    yield Figure("A computation takes longer in the standard universe by", elapsed, "%", 2)
    yield Figure("  and in processor time by", cpu, "%", 2)
