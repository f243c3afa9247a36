"""The pool in Prometheus's terms. No label names a user, a machine or a job, so the series never grow in number."""

import shutil
from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from idlepool.manager.api.routing import Call
from idlepool.manager.dashboard.pool_view import Roll
from idlepool.manager.trends.census import count_cores
from idlepool.manager.trends.monitor import MONITOR
from idlepool.release import VERSION

_PROCESS = ProcessCollector(registry=None)


class Metrics(Collector):
    def __init__(self, call: Call) -> None:
        self._call, self._hub, self._monitor = call, call.pool.hub, call.request.app[MONITOR]

    def collect(self) -> Iterable[Metric]:
        return (*self._of_the_pool(), *self._of_the_work(), *self._of_the_manager(), *_PROCESS.collect())

    def _of_the_pool(self) -> Iterator[Metric]:
        core = self._hub.core
        yield _split("cores", "Cores, by who has them.", "state", count_cores(core)._asdict())
        roll = Roll(self._call)
        states = {str(state): len(machines) for state, machines in roll.by_state.items()}
        troubles = {str(kind): len(machines) for kind, machines in roll.by_trouble.items()}
        yield _split("machines", "Machines that were seen in the last 30 days.", "state", states)
        yield _split("troubled_machines", "Machines that need someone to look at them.", "trouble", troubles)
        tally, idle = core.ledger.usage, core.ledger.idle_jobs()
        jobs = {"idle": idle.total(), "running": tally.running, "suspended": tally.suspended, "held": tally.held}
        yield _split("jobs", "Jobs. Local and forwarded ones count only when held.", "state", jobs)
        yield _gauge("waiting_users", "Users with a job that waits for a machine.", len(idle))
        full = len(core.queue.waiting.out_of_storage)
        yield _gauge("users_out_of_storage", "Users whose jobs do not start until their results go home.", full)

    def _of_the_work(self) -> Iterator[Metric]:
        work = self._monitor.recorder.since_start
        yield _counter("given_core_seconds", "Given to jobs.", work.given / 1000)
        yield _counter("kept_core_seconds", "In runs that came to their end, and in checkpoints.", work.kept / 1000)
        yield _counter("lost_core_seconds", "Lost to evictions.", work.lost / 1000)
        yield _counter("finished_runs", "Runs that came to their end, with any exit code.", work.finished)
        yield _counter("evictions", "Runs that were cut short, and whose jobs went back to wait.", work.evictions)

    def _of_the_manager(self) -> Iterator[Metric]:
        store = self._monitor.store
        yield InfoMetricFamily("idlepool_build", "The manager's release.", {"version": VERSION})
        yield _gauge(
            "healthy", "1 if the manager can save jobs and results, as /health says.", self._monitor.health.is_good()
        )
        yield _counter("failed_commits", "Times that the queue could not be saved.", self._hub.failed_commits)
        yield _gauge("disk_free_bytes", "On the manager's disk.", shutil.disk_usage(store.parent).free)
        yield _gauge("store_bytes", "The manager's database, without jobs' files.", store.stat().st_size)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"idlepool_{name}", meaning, value)


def _counter(name: str, meaning: str, value: float) -> Metric:
    return CounterMetricFamily(f"idlepool_{name}", meaning, value)


def _split(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    family = GaugeMetricFamily(f"idlepool_{name}", meaning, labels=[label])
    for each, value in values.items():
        family.add_metric([each], value)
    return family
