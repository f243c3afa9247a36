"""A pool of 5,000 machines of 40 slots, all taken, with 1,000,000 more jobs waiting: at a tenth of that, then whole.

`POOL_SCALE=0.2` in the environment makes the whole a fifth of that size. `POOL_SCALE=0.1,` leaves out the tenth.
"""

import os
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path

import psutil

from bystander import waits_meanwhile
from figures import Figure
from idlepool.protocol.api import ClusterSubmission, ProcSubmission, Selection, Submission
from idlepool.protocol.https import Unreachable
from idlepool.protocol.inputs import Inputs
from rigs.light_agents import light_agents
from rigs.light_shadows import light_shadows
from rigs.pool import Pool
from rigs.waiting import wait_until

_MACHINES, _SLOTS, _JOBS = 5000, 40, 1_200_000
_USERS, _SETS_EACH = 100, 2
_COMPLETIONS = 30_000
_MORNING_SECONDS = 60
_PATIENCE_SECONDS = 5
_MOST_GROWTH = 1.5
_FLAT = ("The manager's CPU for a completion", "Its memory for a job")
_AD = {"Cmd": "/home/someone/simulate", "JobUniverse": 5, "RequestCpus": 1, "RequestMemory": 1024, "Rank": 0.0}
_REQUIREMENTS = '/Expr(TARGET.OpSys == "LINUX" && TARGET.Arch == "X86_64" && TARGET.Memory >= RequestMemory + {})/'


def measure(folder: Path) -> Iterator[Figure]:
    whole, is_alone, _ = os.environ.get("POOL_SCALE", "1").partition(",")
    found: dict[str, list[float]] = {name: [] for name in _FLAT}
    for size in [float(whole)] if is_alone else [float(whole) / 10, float(whole)]:
        with ExitStack() as stack:
            trial = _Trial(stack, folder / str(size), size)
            for phase in (trial.filling, trial.completing, trial.crashing, trial.morning):
                for figure in phase():
                    found.get(figure.name, []).append(figure.value)
                    yield figure._replace(name=f"{size:g}: {figure.name}")
    for name, (tenth, *rest) in found.items():
        yield from (Figure(f"{name}, whole over tenth", each / tenth, "times", _MOST_GROWTH) for each in rest)


class _Trial:
    def __init__(self, stack: ExitStack, folder: Path, size: float) -> None:
        self._machines, self._cluster = round(_MACHINES * size), round(_JOBS * size / _USERS / _SETS_EACH)
        self._running, self._jobs = self._machines * _SLOTS, self._cluster * _USERS * _SETS_EACH
        self._size, pool = size, stack.enter_context(Pool(folder))
        self._manager = pool.manager
        self._manager.start()
        self._users = [pool.researcher(f"user-{number}") for number in range(_USERS)]
        self._agents = stack.enter_context(light_agents(self._manager.home, self._machines, _SLOTS))
        self._stack = stack

    def filling(self) -> Iterator[Figure]:
        empty, began = self._memory(), time.perf_counter()
        for number, user in enumerate(self._users):
            with user.client() as client:
                for each in range(_SETS_EACH):
                    ad = _AD | {"Requirements": _REQUIREMENTS.format(number * _SETS_EACH + each)}
                    procs = [ProcSubmission({"Arguments": str(proc)}, 0) for proc in range(self._cluster)]
                    cluster = ClusterSubmission.of(client.reserve_cluster(secrets.token_hex(16)), ad, [Inputs()], procs)
                    client.submit(Submission("laptop", [cluster]))
        self._events = self._stack.enter_context(light_shadows([user.home for user in self._users]))
        self._wait_for(self._events, Submitted=self._jobs)
        yield Figure(f"Submitting {self._jobs:,} jobs, until each is logged", time.perf_counter() - began, "s")
        queued, began = self._memory(), time.perf_counter()
        self._agents.connect(self._machines)
        self._wait_for(self._events, Executing=self._running)
        yield Figure(f"{self._machines:,} machines join and start {self._running:,}", time.perf_counter() - began, "s")
        full = self._memory()
        yield Figure("The manager's CPU so far", self._cpu(), "s")
        yield Figure("The manager's memory for a waiting job", (queued - empty) / self._jobs / 1024, "KiB")
        yield Figure(
            "The same, for a running job, with its share of a machine",
            ((full - queued) / self._running + (queued - empty) / self._jobs) / 1024,
            "KiB",
            5,
        )
        yield Figure("Its memory for a job", (full - empty) / self._jobs / 1024, "KiB")

    def completing(self) -> Iterator[Figure]:
        jobs = min(_COMPLETIONS, self._running // 2)
        with self._querying() as waits:
            began, cpu = time.perf_counter(), self._cpu()
            self._agents.finish(jobs)
            self._wait_for(self._events, Terminated=jobs, Executing=self._running + jobs)
            seconds, cpu = time.perf_counter() - began, self._cpu() - cpu
        self._jobs -= jobs
        yield Figure("Completions, each logged and its slot filled again", jobs / seconds, "a second", least=1000)
        yield Figure("The manager's CPU for a completion", cpu / jobs * 1000, "ms", 1)
        yield Figure("The longest wait for a query meanwhile", max(waits), "s", 1)
        yield Figure("The manager's peak memory", self._memory("VmHWM") / 1e9, "GB", 2)

    def crashing(self) -> Iterator[Figure]:
        before, logged = self._agents.counts(), self._events()
        self._manager.kill()
        began = time.perf_counter()
        self._manager.spawn("manager")
        wait_until(self._states, "the manager", timeout=600, interval=0.1)
        yield Figure("After kill -9, serving in", time.perf_counter() - began, "s", 10)
        yield Figure("Its CPU until then", self._cpu(), "s")
        self._wait_for(lambda: self._overview()["states"], working=self._machines)
        yield Figure("Every machine is back in", time.perf_counter() - began, "s", 90)
        yield Figure("Its CPU until then", self._cpu(), "s")
        states, after = self._states(), self._agents.counts()
        yield Figure("Jobs that are not back", abs(states["running"] - self._running), "", 0)
        disturbed = after["started"] - before["started"] + after["ended"] - before["ended"]
        yield Figure(
            "Jobs that were stopped or started", disturbed + self._events()["Evicted"] - logged["Evicted"], "", 0
        )

    def morning(self) -> Iterator[Figure]:
        """Their jobs are suspended as they come, and then all vacated at once."""
        owners, before, logged = self._machines // 10, self._agents.counts(), self._events()
        with self._querying() as waits:
            for count in range(1, owners + 1):
                self._agents.bring_back_owners(count)
                time.sleep(_MORNING_SECONDS / (_MACHINES // 10))
            self._agents.vacate()
            self._wait_for(self._events, Suspended=owners * _SLOTS, Evicted=owners * _SLOTS)
        yield Figure("A tenth of the owners return: the longest wait for a query", max(waits), "s", _PATIENCE_SECONDS)
        events, states = self._events(), self._states()
        failures = self._agents.counts()["connections"] - before["connections"]
        yield Figure(
            "Calls and connections that failed", failures + events["failed calls"] - logged["failed calls"], "", 0
        )
        expected = Counter(running=self._running - owners * _SLOTS, idle=self._jobs - self._running + owners * _SLOTS)
        yield Figure("Jobs lost, or in the wrong state", ((states - expected) + (expected - states)).total(), "", 0)
        yield Figure(
            "Jobs that ever started or ended twice", events["Executing again"] + events["Terminated again"], "", 0
        )
        yield Figure("The restarted manager's peak memory", self._memory("VmHWM") / 1e9, "GB", 2)

    def _querying(self) -> AbstractContextManager[list[float]]:
        """One a second, by turns: a user's `q`, the `why` of their last job, and the dashboard's first page."""

        def ask(waits: list[float], is_over: threading.Event) -> None:
            with self._users[-1].client() as client:
                last = [_USERS * _SETS_EACH, self._cluster - 1]
                queries = [lambda: client.batches(Selection()), lambda: client.call("why", last, list), self._overview]
                while len(waits) < len(queries) or not is_over.wait(1):
                    began = time.perf_counter()
                    with suppress(Unreachable):  # Only after a wait far beyond the target.
                        assert queries[len(waits) % len(queries)]()
                    waits.append(time.perf_counter() - began)

        return waits_meanwhile(ask)

    def _overview(self) -> dict:
        with self._manager.client() as client:
            return client.call("overview/machines", {}, dict)

    def _states(self) -> Counter[str]:
        """Empty while the manager does not answer."""
        try:
            return Counter(self._overview()["jobs"])
        except Unreachable:
            return Counter()

    def _wait_for(self, counts: Callable[[], dict[str, int]], **least: int) -> None:
        def is_reached() -> bool:
            with suppress(Unreachable):
                now = counts()
                return all(now.get(name, 0) >= count for name, count in least.items())
            return False

        pause = 0.1 if counts is self._events else 1
        wait_until(is_reached, lambda: f"{least}, not {counts()}", timeout=300 + 1500 * self._size, interval=pause)

    def _cpu(self) -> float:
        return sum(psutil.Process(self._manager.process.pid).cpu_times()[:2])

    def _memory(self, field: str = "VmRSS") -> int:
        status = Path(f"/proc/{self._manager.process.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) * 1024
