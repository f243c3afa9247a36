"""How many trivial jobs two slots get through in a second, and what each costs every part of the pool."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from contenders import SLOTS, TERMINATED, Contender, Idlepool, Opening, idlepool_in
from figures import Figure
from rigs.waiting import wait_until

_WARM_UP = 20
_JOBS = 1000
_MOST_SECONDS = 90
_BARE_LAUNCHES = 300
_COMMANDS = """
arguments = $(Process)
transfer_input_files = in.$(Process)
output = out.$(Process)
error = err.$(Process)
hold = true
"""
_SCRIPT = """
[ "$1" = 0 ] && date +%s.%N
read -r line < "in.$1"; echo "$line, seen" > "result.$1"
"""


def measure(folder: Path, opening: Opening = idlepool_in) -> Iterator[Figure]:
    with opening(folder) as pool:
        pool.submit("true", "hold = true")  # Keeps idlepool's shadow here, so that its time can be read.
        pool.run("release", _submit_held(_WARM_UP, pool))
        pool.wait_for_log(TERMINATED, _WARM_UP)
        for result in pool.work.glob("result.*"):
            result.unlink()
        cluster = _submit_held(_JOBS, pool)
        before = _spent(pool)
        pool.run("release", cluster)
        jobs, ended = _wait_for_results(pool), time.time()
        costs = {name: (seconds - before[name]) / jobs for name, seconds in _spent(pool).items()}
        began = float((pool.work / "out.0").read_text())
        for number in range(jobs):
            assert (pool.work / f"result.{number}").read_text() == f"{number} of {_JOBS}, seen\n"
    yield Figure("Trivial jobs on 2 slots, with an input and an output", jobs / (ended - began), "a second", least=80)
    for name, cost in costs.items():
        yield Figure(f"CPU per job: {name}", cost * 1000, "ms")
    if isinstance(pool, Idlepool):
        yield Figure("For scale: bubblewrap alone, two at a time", _bare_launches_a_second(), "a second")


def _submit_held(jobs: int, pool: Contender) -> str:
    """No two files are alike, so that each must travel."""
    for number in range(jobs):
        (pool.work / f"in.{number}").write_text(f"{number} of {jobs}\n")
    return pool.submit(_SCRIPT, _COMMANDS, jobs)


def _wait_for_results(pool: Contender) -> int:
    """Returns how many are home, with none missing before them: all, or as many as there was time for."""
    deadline = time.monotonic() + _MOST_SECONDS
    for number in range(_JOBS):
        wait_until((pool.work / f"result.{number}").exists, f"result {number} to come home", timeout=600)
        if time.monotonic() > deadline:
            break
    return number + 1


def _spent(pool: Contender) -> dict[str, float]:
    machine = psutil.cpu_times()
    spent = {"the whole machine": machine.user + machine.nice + machine.system + machine.irq + machine.softirq}
    if isinstance(pool, Idlepool):
        spent["agent"] = _own_seconds(pool.workstation())
        spent["launcher, bubblewrap and the job"] = _childrens_seconds(pool.workstation())
        spent["manager"] = _own_seconds(pool.manager())
        spent["shadow"] = _own_seconds(wait_until(pool.shadows, "the shadow")[0])
    return spent


def _own_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


def _childrens_seconds(process: psutil.Process) -> float:
    """Of those that it has reaped, and those that still live."""
    living = 0.0
    for child in process.children():
        with suppress(psutil.NoSuchProcess):
            living += _own_seconds(child)
    times = process.cpu_times()
    return times.children_user + times.children_system + living


def _bare_launches_a_second() -> float:
    """Tells one machine's speed from another's."""
    loop = f"for each in $(seq {_BARE_LAUNCHES}); do bwrap --unshare-all --ro-bind / / true; done"
    began = time.perf_counter()
    loops = [subprocess.Popen(["sh", "-ec", loop]) for _ in range(SLOTS)]
    assert [each.wait() for each in loops] == [0] * SLOTS
    return SLOTS * _BARE_LAUNCHES / (time.perf_counter() - began)
