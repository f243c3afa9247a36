"""What the history costs a manager with 5,000 machines, 200,000 running jobs, 1,000,000 waiting, and 200 users."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from figures import Figure
from idlepool import clock
from idlepool.database import open_database
from idlepool.manager.hub import Hub
from idlepool.manager.instructions import SaveCluster, SaveJob
from idlepool.manager.schedd.records import ClusterRecord, Job, Placement
from idlepool.manager.schedd.store import QueueStore
from idlepool.manager.schema import MIGRATIONS
from idlepool.manager.trends import reading
from idlepool.manager.trends.census import count_cores
from idlepool.manager.trends.recorder import Recorder
from idlepool.protocol.ids import AttemptId, JobId, JobStatus
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.resources import Resources
from idlepool.protocol.trends import TrendQuery, UsageQuery
from rigs.manager_bench import advert
from rigs.seeded_history import seed_store

_MACHINES, _CORES = 5000, 48
_USERS = [f"user-{number}" for number in range(200)]
_RUNNING_EACH, _WAITING_EACH = 1000, 5000
_TRIALS = 9


def measure(folder: Path) -> Iterator[Figure]:
    with closing(open_database(folder / "queue.sqlite", MIGRATIONS)) as database:
        database.execute("PRAGMA synchronous = OFF")
        seed_store(database, time.time(), _USERS, _MACHINES * _CORES)
        QueueStore(database).commit(_jobs())
        database.execute("PRAGMA synchronous = FULL")
        hub = Hub(QueueStore(database), lease_seconds=3600)
        for name in map(str, range(_MACHINES)):
            hub.core.collector.admit(name, name, name).update(advert(cpus=_CORES))
        assert count_cores(hub.core).working == len(_USERS) * _RUNNING_EACH
        recorder = Recorder(database, hub, clock.now())
        yield _timed("A look at the pool, every 15 s", lambda: count_cores(hub.core))
        yield _timed("A look and a record, every minute", lambda: recorder.record(clock.now()))
        yield _timed("Reading the pool's year", lambda: reading.pool_trend(database, "year", time.time()))
        year, months = TrendQuery("year"), UsageQuery("year", by="month")
        yield _timed("Reading the users' year", lambda: reading.user_trends(database, year, "", {}, time.time()))
        yield _timed("Reading a year's usage by month", lambda: reading.usage(database, months, time.time()))


def _jobs() -> Iterator[SaveCluster | SaveJob]:
    for number, user in enumerate(_USERS, 1):
        size = _RUNNING_EACH + _WAITING_EACH
        yield SaveCluster(ClusterRecord(number, user, user, int(time.time()), size, {"Cmd": "simulate"}, [Inputs()]))
        for proc in range(size):
            job = Job(JobId(number, proc), {}, 0)
            if proc < _RUNNING_EACH:
                machine = str((number * _RUNNING_EACH + proc) % _MACHINES)
                job.status = JobStatus.RUNNING
                job.placement = Placement(AttemptId(number, proc, 1, 1), machine, machine, Resources(1))
            yield SaveJob(job)


def _timed(name: str, work: Callable[[], object]) -> Figure:
    spent = []
    for _ in range(_TRIALS):
        began = time.process_time()
        work()
        spent.append(time.process_time() - began)
    return Figure(f"{name}: CPU time", statistics.median(spent) * 1000, "ms")
