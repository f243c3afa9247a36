"""How many trivial jobs two slots get through in a second, and what each costs every part of the pool."""

import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from figures import Figure
from idlepool.protocol.api import Action, Selection
from idlepool.protocol.ids import JobPattern
from rigs.pool import ALWAYS, Pool, Researcher
from rigs.waiting import wait_until

_WARM_UP = 20
_JOBS = 400
_COMMANDS = "transfer_input_files = in.$(Process)\narguments = $(Process)"
_SCRIPT = 'read -r line < "in.$1"; echo "$line, seen" > "result.$1"'


def measure(folder: Path) -> Iterator[Figure]:
    with Pool(folder) as pool:
        pool.manager.start()
        workstation = pool.workstation("desk", ALWAYS + "MinimumSandbox = full\nMaxJobCpus = 2\n")
        researcher = pool.researcher()
        researcher.submit_script("true", "hold = true")  # Keeps the shadow here, so that its time can be read.
        _release_and_wait(_submit_held(_WARM_UP, researcher), _WARM_UP, researcher)
        agent, manager = (psutil.Process(each.process.pid) for each in (workstation, pool.manager))
        shadow = researcher.shadow()
        spenders = {
            "agent": lambda: _own_seconds(agent),
            "launcher, bubblewrap and the job": lambda: _childrens_seconds(agent),
            "manager": lambda: _own_seconds(manager),
            "shadow": lambda: _own_seconds(shadow),
        }
        cluster = _submit_held(_JOBS, researcher)
        before = {name: spent() for name, spent in spenders.items()}
        seconds = _release_and_wait(cluster, _JOBS, researcher)
        costs = {name: (spent() - before[name]) / _JOBS for name, spent in spenders.items()}
    yield Figure("Trivial jobs on 2 slots, with an input and an output file", _JOBS / seconds, "a second", least=80)
    for name, cost in costs.items():
        yield Figure(f"CPU per job: {name}", cost * 1000, "ms")


def _submit_held(jobs: int, researcher: Researcher) -> int:
    """No two files are alike, so that each must travel."""
    for number in range(jobs):
        researcher.write(f"in.{number}", f"{number} of {jobs}\n")
    return researcher.submit_script(_SCRIPT, f"{_COMMANDS}\nhold = true", f"queue {jobs}")


def _release_and_wait(cluster: int, jobs: int, researcher: Researcher) -> float:
    """Returns the seconds until the last result is home."""
    selection = Selection([JobPattern(cluster)])
    with researcher.client() as client:
        began = time.perf_counter()
        client.act(Action("release", selection))
        results = [researcher.folder / f"result.{number}" for number in range(jobs)]
        for result in reversed(results):
            wait_until(result.exists, f"{result.name} to come home", timeout=600, interval=0.02)
        seconds = time.perf_counter() - began
    for number, result in enumerate(results):
        assert result.read_text() == f"{number} of {jobs}, seen\n"
        result.unlink()
    return seconds


def _own_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


def _childrens_seconds(process: psutil.Process) -> float:
    """Of those that it has reaped, and those that still live."""
    times = process.cpu_times()
    return times.children_user + times.children_system + sum(map(_own_seconds, process.children()))
