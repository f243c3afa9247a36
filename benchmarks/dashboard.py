"""How long the dashboard's views wait for their data, in a pool of 5,000 machines and 1,000,000 jobs.

`DASHBOARD_SCALE=0.1` in the environment gives a tenth of that.
"""

import http.client
import os
import secrets
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
import psutil

from figures import Figure
from idlepool.protocol.api import ClusterSubmission, DeliveryRequest, ProcSubmission, Submission
from idlepool.protocol.inputs import Inputs
from rigs.light_agents import light_agents
from rigs.pool import IDLEPOOL, Pool
from rigs.waiting import wait_until

_SCALE = float(os.environ.get("DASHBOARD_SCALE", "1"))
_MACHINES, _SLOTS = round(5000 * _SCALE), 4
_USERS, _BATCHES_EACH = 100, 8
_USUAL_BATCH = round(1000 * _SCALE)
_LARGE_PARTS, _LARGE_PART = 10, round(20_000 * _SCALE)
_FINISHED_BATCHES, _FINISHED_BATCH = 100, round(100 * _SCALE)
_FIRST_MACHINES = 5
_LOADS = 15
_AD = {
    "Cmd": "/home/someone/simulate",
    "JobUniverse": 5,
    "RequestCpus": 1,
    "RequestMemory": 1024,
    "Requirements": '/Expr(TARGET.OpSys == "LINUX" && TARGET.Arch == "X86_64" && TARGET.Memory >= RequestMemory)/',
}


def measure(folder: Path) -> Iterator[Figure]:
    with Pool(folder) as pool:
        pool.manager.start()
        with light_agents(pool.manager.home, _MACHINES, _SLOTS) as agents, _browser(pool.manager) as ask:
            # In this order few machines are ever free at once, which is what makes matching slow.
            agents.connect(_FIRST_MACHINES)
            finished, large = _run_some(pool), _queue_the_largest(pool)
            agents.connect(_MACHINES)
            _wait_for_jobs(ask, running=_MACHINES * _SLOTS)
            agents.bring_back_owners(_MACHINES // 10)
            _wait_for_jobs(ask, suspended=_MACHINES // 10 * _SLOTS)
            _queue_the_rest(pool)
            overview = ask("overview/machines", {})
            yield Figure("Machines connected", sum(overview["states"].values()) / 1000, "thousand")
            yield Figure("Jobs in the queue", sum(overview["jobs"].values()) / 1e6, "million")
            manager = psutil.Process(pool.manager.process.pid)
            views = _views(large, finished)
            for name, calls in views.items():
                yield from _timed(name, calls, ask, manager)
            yield _bystander(pool, [call for calls in views.values() for call in calls], ask)


def _views(large: int, finished: int) -> dict[str, list[tuple[str, object]]]:
    last = [large + _LARGE_PARTS - 1, _LARGE_PART - 1]
    return {
        "Pool": [("overview/me", None), ("overview/machines", {}), ("overview/machines", {"troubled": True})],
        "Pool, searched": [("overview/machines", {"text": "light-0", "state": "working", "offset": _MACHINES // 2})],
        "Everyone's batches": [("overview/batches", {"everyone": True, "finished": each}) for each in (False, True)],
        "The largest batch": [("overview/batch", {"batch": large})],
        "Its last page": [("overview/batch", {"batch": large, "state": "idle", "after": [last[0], last[1] - 50]})],
        "A finished batch": [("overview/batch", {"batch": finished, "state": each}) for each in (None, "failed")],
        "A running job": [("overview/job", [large, 0]), ("why", [large, 0]), ("jobs/tail", {"job": [large, 0]})],
        "A waiting job, and why": [("overview/job", last), ("why", last)],
    }


def _timed(name: str, calls: list[tuple[str, object]], ask, manager: psutil.Process) -> Iterator[Figure]:
    waits, cpu = [], 0.0
    for _ in range(_LOADS):
        time.sleep(0.1)
        began, cpu_before = time.perf_counter(), sum(manager.cpu_times()[:2])
        for route, body in calls:
            ask(route, body)
        waits.append((time.perf_counter() - began) * 1000)
        cpu += sum(manager.cpu_times()[:2]) - cpu_before
    yield Figure(f"{name}: median wait", statistics.median(waits), "ms")
    yield Figure(f"{name}: longest wait", max(waits) / 1000, "s", 1)
    yield Figure(f"{name}: the manager's CPU", cpu / _LOADS * 1000, "ms")


def _bystander(pool: Pool, calls: list[tuple[str, object]], ask) -> Figure:
    waits = []
    with pool.manager.client() as client, ThreadPoolExecutor(1) as viewer:
        viewing = viewer.submit(lambda: [ask(*call) for call in calls * 5])
        while not viewing.done():
            began = time.perf_counter()
            client.call("authority", None, bytes)
            waits.append((time.perf_counter() - began) * 1000)
            time.sleep(0.005)
        viewing.result()
    return Figure("Another caller's longest wait, while every view loads", max(waits), "ms")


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


def _wait_for_jobs(ask, **expected: int) -> None:
    def jobs() -> dict[str, int]:
        return ask("overview/machines", {"limit": 0})["jobs"]

    wait_until(lambda: expected.items() <= jobs().items(), lambda: f"{expected}: {jobs()}", timeout=900, interval=1)


@contextmanager
def _browser(account):
    """Asks as the page does: signed in, and through the relay."""
    command = [IDLEPOOL, "dashboard", "--print-url"]
    with subprocess.Popen(command, env=account.env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as relay:
        try:
            link, headers = urlsplit(relay.stdout.readline().decode().strip()), {}

            def ask(route: str, body: object):
                with closing(http.client.HTTPConnection(link.netloc)) as connection:
                    connection.request("POST", f"/v1/{route}", msgspec.json.encode(body), headers)
                    answer = connection.getresponse()
                    assert answer.status == 200, answer.read()
                    return msgspec.json.decode(answer.read())

            token = ask("dashboard/sign-in", {"secret": link.fragment.partition("=")[2]})["token"]
            headers["Authorization"] = f"Bearer {token}"
            yield ask
        finally:
            relay.terminate()
