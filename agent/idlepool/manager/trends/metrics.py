"""The pool in Prometheus's terms. No label names a user, a machine or a job, so the series never grow in number."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from idlepool.manager.api.releases import Releases
from idlepool.manager.hub import Hub
from idlepool.manager.trends.census import MACHINE_STATES, count_cores, count_machines
from idlepool.manager.trends.health import Health
from idlepool.manager.trends.recorder import Recorder

_SANDBOX_LEVELS = ("full", "reduced", "none")


class Metrics(Collector):
    def __init__(self, hub: Hub, recorder: Recorder, health: Health, releases: Releases, store: Path) -> None:
        self._hub, self._recorder, self._health, self._releases, self._store = hub, recorder, health, releases, store
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def collect(self) -> Iterable[Metric]:
        return (*self._of_the_pool(), *self._of_the_work(), *self._of_the_manager())

    def _of_the_pool(self) -> Iterator[Metric]:
        core = self._hub.core
        yield _split("cores", "Cores, by who has them.", "state", count_cores(core)._asdict())
        counts = count_machines(core)
        machines = {state: counts[state] for state in MACHINE_STATES}
        yield _split("machines", "Machines that were seen in the last 30 days.", "state", machines)
        turned_away = len(self._releases.turned_away())
        yield _gauge("incompatible_machines", "Machines that are turned away for their release.", turned_away)
        levels = Counter(str(machine.ad.get("Sandbox")) for machine in core.collector.machines.values())
        sandboxes = {level: levels[level] for level in _SANDBOX_LEVELS}
        yield _split("sandboxes", "Connected machines, by the level of their sandbox.", "level", sandboxes)
        tally, idle = core.ledger.usage, core.ledger.idle_jobs()
        jobs = {"idle": idle.total(), "running": tally.running, "suspended": tally.suspended, "held": tally.held}
        yield _split("jobs", "Jobs, but for those that wait or run where they were submitted.", "state", jobs)
        yield _gauge("waiting_users", "Users with a job that waits for a machine.", len(idle))
        full = len(core.queue.waiting.out_of_storage)
        yield _gauge("users_out_of_storage", "Users whose jobs do not start until their results go home.", full)

    def _of_the_work(self) -> Iterator[Metric]:
        work = self._recorder.since_start
        yield _counter("given_core_seconds", "Given to jobs.", work.given / 1000)
        yield _counter("kept_core_seconds", "In runs that came to their end, and in checkpoints.", work.kept / 1000)
        yield _counter("lost_core_seconds", "Lost to evictions.", work.lost / 1000)
        yield _counter("finished_runs", "Runs that came to their end, with any exit code.", work.finished)
        yield _counter("evictions", "Runs that were cut short, and whose jobs went back to wait.", work.evictions)

    def _of_the_manager(self) -> Iterator[Metric]:
        yield InfoMetricFamily("idlepool_build", "The manager's release.", {"version": version("idlepool")})
        yield _gauge("healthy", "1 if the manager can save jobs and results, as /health says.", self._health.is_good())
        yield _counter("failed_commits", "Times that the queue could not be saved.", self._hub.failed_commits)
        yield _gauge("disk_free_bytes", "On the manager's disk.", shutil.disk_usage(self._store.parent).free)
        yield _gauge("store_bytes", "The manager's database, without jobs' files.", self._store.stat().st_size)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"idlepool_{name}", meaning, value)


def _counter(name: str, meaning: str, value: float) -> Metric:
    return CounterMetricFamily(f"idlepool_{name}", meaning, value)


def _split(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    family = GaugeMetricFamily(f"idlepool_{name}", meaning, labels=[label])
    for each, value in values.items():
        family.add_metric([each], value)
    return family
