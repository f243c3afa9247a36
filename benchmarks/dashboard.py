"""How long each view of the dashboard takes to load in Chromium, in a pool of 5,000 machines and 1,000,000 jobs.

`DASHBOARD_SCALE=0.1` in the environment gives a tenth of that.
"""

import os
import secrets
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import psutil

from bystander import waits_meanwhile
from figures import Figure
from idlepool.protocol.api import ClusterSubmission, DeliveryRequest, ProcSubmission, Submission
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.overview import MachineQuery, Machines
from rigs.browser import DESK, Visitor, chromium, relay
from rigs.light_agents import light_agents
from rigs.pool import Pool
from rigs.seeded_history import seed_history
from rigs.waiting import wait_until

_SCALE = float(os.environ.get("DASHBOARD_SCALE", "1"))
_MACHINES, _SLOTS = round(5000 * _SCALE), 4
_USERS, _BATCHES_EACH = 100, 8
_USUAL_BATCH = round(1000 * _SCALE)
_LARGE_PARTS, _LARGE_PART = 10, round(20_000 * _SCALE)
_FINISHED_BATCHES, _FINISHED_BATCH = 100, round(100 * _SCALE)
_FIRST_MACHINES = 5
_LOADS = 9
_AD = {
    "Cmd": "/home/someone/simulate",
    "JobUniverse": 5,
    "RequestCpus": 1,
    "RequestMemory": 1024,
    "Requirements": '/Expr(TARGET.OpSys == "LINUX" && TARGET.Arch == "X86_64" && TARGET.Memory >= RequestMemory)/',
}
_STOPWATCH = """{
    const drawn = isThere => new Promise(done => {
        const watcher = new MutationObserver(() => {
            if (!isThere()) return;
            watcher.disconnect();
            requestAnimationFrame(() => setTimeout(() => done(performance.now() / 1000)));
        });
        watcher.observe(document, {childList: true, subtree: true});
    });
    window.whole = drawn(() => document.querySelector("h1") && !document.querySelector("[aria-busy]"));
    window.details = drawn(() => document.querySelector("[aria-label=Details]"));
}"""
"""Seconds from the start of the navigation until the frame that shows it."""


def measure(folder: Path) -> Iterator[Figure]:
    with Pool(folder) as pool:
        pool.manager.home.manager_folder.mkdir(parents=True)
        seed_history(pool.manager.home, [f"user-{user}" for user in range(_USERS)], cores=_MACHINES * _SLOTS)
        pool.manager.start()
        with light_agents(pool.manager.home, _MACHINES, _SLOTS) as agents:
            # In this order few machines are ever free at once, which is what makes matching slow.
            agents.connect(_FIRST_MACHINES)
            finished, large = _run_some(pool), _queue_the_largest(pool)
            agents.connect(_MACHINES)
            _wait_for_jobs(pool, running=_MACHINES * _SLOTS)
            agents.bring_back_owners(_MACHINES // 10)
            _wait_for_jobs(pool, suspended=_MACHINES // 10 * _SLOTS)
            _queue_the_rest(pool)
            overview = _overview(pool)
            yield Figure("Machines connected", sum(overview.states.values()) / 1000, "thousand")
            yield Figure("Jobs in the queue", sum(overview.jobs.values()) / 1e6, "million")
            yield from _browse(pool, large, finished)


def _browse(pool: Pool, large: int, finished: int) -> Iterator[Figure]:
    last = large + _LARGE_PARTS - 1
    waiting = f"jobs/{last}.{_LARGE_PART - 1}"
    views = {
        "Pool": "pool",
        "Pool, a year, searched": f"pool?period=year&state=working&find=light-0&page={_MACHINES // 100 + 1}",
        "Everyone's batches": "jobs",
        "Finished batches": "jobs?stage=finished",
        "The largest batch": f"jobs/{large}",
        "Its last page": f"jobs/{large}?state=idle&page={last}.{_LARGE_PART - 51}",
        "A finished batch's failures": f"jobs/{finished}?state=failed",
        "A running job": f"jobs/{large}.0",
        "A waiting job, and why": waiting,
        "People, a year": "people?period=year",
        "Administration of machines": "admin",
        "Administration of users": "admin/users",
    }
    manager = psutil.Process(pool.manager.process.pid)
    with chromium() as browser, relay(pool.manager) as link, browser.new_context(**DESK) as context:
        context.add_init_script(_STOPWATCH)
        tab = Visitor(context.new_page(), link)
        tab.page.goto(link, wait_until="commit")
        yield Figure("Signing in, with nothing in the browser's cache", _time_to_draw(tab), "s", 1)
        for name, place in views.items():
            before = sum(manager.cpu_times()[:2])
            waits = [_load(tab, place) for _ in range(_LOADS)]
            yield Figure(f"{name}: median load", statistics.median(waits), "s", 1)
            yield Figure(f"{name}: longest load", max(waits), "s", 1)
            yield Figure(f"{name}: the manager's CPU", (sum(manager.cpu_times()[:2]) - before) / _LOADS * 1000, "ms")
        waits = [_load(tab, waiting, "details") for _ in range(_LOADS)]
        yield Figure("A waiting job, before why: median load", statistics.median(waits), "s", 1)
        with _bystander(pool) as waits:
            for place in views.values():
                _load(tab, place)
        yield Figure("Another caller's longest wait, while every view loads", max(waits) * 1000, "ms")
        assert tab.faults == [], tab.faults


def _load(tab: Visitor, place: str, part: str = "whole") -> float:
    """By a reload of the whole page, which takes longer than a link within it."""
    tab.page.evaluate("hash => history.replaceState(null, '', hash)", f"#/{place}")
    tab.page.reload(wait_until="commit")
    return _time_to_draw(tab, part)


def _time_to_draw(tab: Visitor, part: str = "whole") -> float:
    seconds = tab.page.evaluate(f"whole.then(() => {part})")
    # A refusal, or a list with nothing in it, would be quick too.
    assert not (amiss := tab.page.locator(".callout.bad, .empty, .alone").all_inner_texts()), (tab.page.url, amiss)
    return seconds


def _bystander(pool: Pool) -> AbstractContextManager[list[float]]:
    def keep_calling(waits: list[float], is_over: threading.Event) -> None:
        with pool.manager.client() as client:
            while not is_over.wait(0.005):
                began = time.perf_counter()
                client.call("authority", None, bytes)
                waits.append(time.perf_counter() - began)

    return waits_meanwhile(keep_calling)


def _run_some(pool: Pool) -> int:
    """Into the history, with one job in ten failing. Gives the last batch."""
    with pool.researcher("early").client() as client:
        procs = [{"LightExitCode": 1} if proc % 10 == 0 else {} for proc in range(_FINISHED_BATCH)]
        numbers = [_submit(client, {"LightSeconds": 0}, procs) for _ in range(_FINISHED_BATCHES)]
        request = DeliveryRequest(0, 0)
        while (news := client.deliveries(request)).open_clusters:
            after = news.deliveries[-1].cursor if news.deliveries else request.after
            request = DeliveryRequest(after, 5, [(each.job, each.number) for each in news.deliveries])
    return numbers[-1]


def _queue_the_largest(pool: Pool) -> int:
    with pool.researcher("greedy").client() as client:
        procs = [{"Arguments": str(proc)} for proc in range(_LARGE_PART)]
        return min(_submit(client, {"JobBatchName": "sweep"}, procs) for _ in range(_LARGE_PARTS))


def _queue_the_rest(pool: Pool) -> None:
    procs = [{"Arguments": str(proc)} for proc in range(_USUAL_BATCH)]
    for user in range(_USERS):
        with pool.researcher(f"user-{user}").client() as client:
            for batch in range(_BATCHES_EACH):
                _submit(client, {"JobBatchName": f"run {batch}", "RequestMemory": 1024 + 2 * user + batch % 2}, procs)


def _submit(client, shared: dict, procs: list[dict]) -> int:
    number, jobs = client.reserve_cluster(secrets.token_hex(16)), [ProcSubmission(each, 0) for each in procs]
    client.submit(Submission("laptop", [ClusterSubmission.of(number, _AD | shared, [Inputs()], jobs)]))
    return number


def _overview(pool: Pool) -> Machines:
    with pool.manager.client() as client:
        return client.call("overview/machines", MachineQuery(limit=0), Machines)


def _wait_for_jobs(pool: Pool, **expected: int) -> None:
    def jobs() -> dict[str, int]:
        return _overview(pool).jobs

    wait_until(lambda: expected.items() <= jobs().items(), lambda: f"{expected}: {jobs()}", timeout=900, interval=1)
