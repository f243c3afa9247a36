"""How much longer the owner's computation takes while jobs fill every core."""

import os
import statistics
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import psutil

import idlepool
from figures import Figure
from rigs.pool import ALWAYS, Marker, Pool, Workstation
from rigs.waiting import wait_until

_ROUNDS = 15
_ORDINARY_USER = 64000
_SPIN = "while :; do :; done"
_TASK = """
import os, sys, time
os.sched_setaffinity(0, {int(sys.argv[1])})
wall, cpu = time.perf_counter(), time.process_time()
for _ in range(20_000_000):
    pass
print(time.perf_counter() - wall, time.process_time() - cpu)
"""


class Timing(NamedTuple):
    wall: float
    cpu: float


def measure(folder: Path) -> Iterator[Figure]:
    if os.geteuid() != 0:
        yield from _measure_as("this account", None, folder)
        return
    folder.chmod(0o755)
    yield from _measure_as("root", None, folder / "root")
    yield from _measure_as("a user, no cgroup", _ORDINARY_USER, folder / "user")


def _measure_as(who: str, user: int | None, folder: Path) -> Iterator[Figure]:
    cores, marker = sorted(os.sched_getaffinity(0)), Marker()
    with Pool(folder) as pool:
        pool.manager.start()
        workstation = pool.workstation("desk", ALWAYS + "MinimumSandbox = full\n", start=user is None)
        if user is not None:
            _start_as(user, workstation)
        spin = f"sh -c '{_SPIN}' {marker}"
        script = f'if [ "$1" = 0 ]; then setsid --fork {spin}; exec sleep 600; fi\nexec {spin}'
        pool.researcher().submit_script(script, "arguments = $(Process)", f"queue {len(cores)}")
        wait_until(lambda: len(marker.processes()) == len(cores), lambda: f"every job to start: {workstation.log()}")
        ours = [psutil.Process(workstation.process.pid), *marker.processes()]
        # With a task on every core, the jobs have no free one to move to, and no core is idle in either timing.
        for tasks, busy in (("on every core", cores), ("on one core", cores[:1])):
            pairs = [(_time_without(ours, busy), _time(busy)) for _ in range(_ROUNDS)]
            slower = statistics.median(beside.wall / alone.wall for alone, beside in pairs)
            waiting = statistics.median(b.wall / b.cpu - a.wall / a.cpu for a, b in pairs)
            yield Figure(f"Slowdown of a task {tasks}, agent as {who}", 100 * (slower - 1), "%", 2)
            yield Figure("  of which waiting for a core", 100 * waiting, "%", 2)
        assert [job.activity for job in workstation.status().jobs] == ["running"] * len(cores)


def _start_as(user: int, workstation: Workstation) -> None:
    """On the system's Python, since root's own may be out of the user's reach."""
    subprocess.run(["chown", "-R", str(user), workstation.folder.parent], check=True)
    modules = os.pathsep.join((str(Path(idlepool.__file__).parents[1]), sysconfig.get_path("purelib")))
    with workstation.log_file.open("ab") as log:
        workstation.process = subprocess.Popen(
            ["/usr/bin/python3", Path(sys.executable).with_name("idlepool"), "agent", "--no-tray"],
            env=workstation.env | {"PYTHONPATH": modules, "HOME": str(workstation.folder)},
            cwd=workstation.folder,
            user=user,
            group=user,
            extra_groups=[],
            stdout=log,
            stderr=log,
        )


def _time_without(ours: list[psutil.Process], cores: list[int]) -> Timing:
    with ExitStack() as afterwards:
        for process in ours:
            process.suspend()
            afterwards.callback(process.resume)
        return _time(cores)


def _time(cores: list[int]) -> Timing:
    """The mean over one task on each of these cores. Each has a session of its own, as a program in a terminal has."""
    commands = ([sys.executable, "-ISc", _TASK, str(core)] for core in cores)
    tasks = [subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) for command in commands]
    timings = [map(float, task.communicate()[0].split()) for task in tasks]
    return Timing(*map(statistics.mean, zip(*timings, strict=True)))
