"""Batches' counts, pages and estimates, and jobs' timelines, on the real core and store."""

import pytest

from idlepool.formats.userlog import RunUsage
from idlepool.manager.batches import STATES, dag_progress_of
from idlepool.manager.dashboard import job_pages, time_left
from idlepool.manager.events import UserActed
from idlepool.manager.pruning import Pruner
from idlepool.manager.schedd.timeline import MOST_MARKS
from idlepool.protocol import channel
from idlepool.protocol.checkpoints import Generation
from idlepool.protocol.dag_progress import DagProgress
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import JobId
from rigs.dag_jobs import deliver, node_of, shadow_says, start_dag
from rigs.manager_bench import FINISHED, advert

NAMED = 'JobBatchName = "sweep"'
EVICTED = channel.Evicted("its owner came back", 1011, RunUsage())


def exited(code, signal=None):
    return channel.Finished(code, signal, RunUsage(), Outputs())


def tell(bench, job, *news):
    for each in news:
        bench.report(bench.where(job), bench.attempt_of(job), each)


def finish(bench, job, outcome=FINISHED):
    tell(bench, job, channel.Started(), outcome)
    deliver(bench, job)


def counted(bench, cluster):
    record = bench.store.batches.of_cluster(cluster)
    batch = bench.core.batches.open.get(record.id)
    return dict(+batch.counts) if batch else None, record.gone


def listed(bench, cluster, states=STATES, size=2):
    """Page by page."""
    record, found, start = bench.store.batches.of_cluster(cluster), [], JobId(0, 0)
    while True:
        page = job_pages.page_of(
            record, bench.core.batches.open.get(record.id), bench.store.batches, states, start, size
        )
        assert len(page.jobs) <= size
        found += page.jobs
        if page.next is None:
            return found
        start = JobId(page.next.cluster, page.next.proc + 1)


def left(bench, job):
    return time_left.of_jobs(bench.core.batches.open[job.cluster], bench.now.wall)


def marks(job):
    return [(mark.kind, mark.detail) for mark in job.marks]


@pytest.fixture
def mixed(bench):
    """One batch of two clusters, with its jobs by state."""
    bench.connect("desk", advert(cpus=2))
    jobs = bench.submit(f"{NAMED}; JobSuccessExitCode = 4", [""] * 6) + bench.submit(NAMED, [""] * 6)
    for job, outcome in zip(jobs, (exited(0), exited(1), exited(4), exited(None, 11), exited(0)), strict=False):
        finish(bench, job, outcome)
    tell(bench, jobs[5], channel.Started(), exited(2))
    tell(bench, jobs[6], channel.Started(), channel.Suspended(1))
    bench.act("hold", jobs[8])
    bench.act("remove", jobs[10])
    deliver(bench, jobs[10])
    places = {"completed": (0, 2, 4), "failed": (1, 3, 5), "suspended": (6,), "running": (7,), "held": (8,)}
    return {state: [jobs[at] for at in each] for state, each in (places | {"idle": (9, 11), "removed": (10,)}).items()}


def test_a_batch_counts_its_jobs_in_the_queue_and_gone_and_a_restart_changes_nothing(bench, mixed):
    queued = {"idle": 2, "running": 1, "suspended": 1, "held": 1, "failed": 1}
    expected = queued, {"completed": 3, "failed": 2, "removed": 1}
    assert counted(bench, 1) == counted(bench, 2) == expected
    bench.restart()
    assert counted(bench, 2) == expected and +bench.core.batches.totals == queued


@pytest.mark.parametrize("size", [1, 2, 50])
def test_pages_hold_each_job_once_in_order_whether_queued_or_gone(bench, mixed, size, monkeypatch):
    monkeypatch.setattr(job_pages, "_MOST_PASSED_OVER", 2)
    assert listed(bench, 1, size=size) == sorted(job for jobs in mixed.values() for job in jobs)
    assert {state: listed(bench, 1, [state], size) for state in STATES} == mixed


def test_a_name_joins_one_users_clusters_only_while_some_are_queued(bench):
    first, second, bobs, plain = (
        *bench.submit(NAMED), *bench.submit(NAMED), *bench.submit(NAMED, owner="bob"), *bench.submit()
    )  # fmt: skip
    assert list(bench.core.batches.open) == [first.cluster, bobs.cluster, plain.cluster]
    for job in (plain, bobs, first, second):
        bench.act("remove", job)
        deliver(bench, job)
    (later,) = bench.submit(NAMED)
    assert list(bench.core.batches.open) == [later.cluster]
    ended = bench.store.batches.ended(None, None, 10)
    assert [record.id for _, record in ended] == [first.cluster, bobs.cluster, plain.cluster]
    assert [record.id for _, record in bench.store.batches.ended("alice", ended[0][0], 10)] == [plain.cluster]


def test_a_dag_is_one_batch_with_its_nested_nodes_and_keeps_its_last_progress(bench):
    bench.connect("desk", advert(cpus=2))
    dag = start_dag(bench, NAMED)
    inner = start_dag(bench, above=dag)
    nodes = [node_of(bench, dag, attributes=NAMED), node_of(bench, inner)]
    (namesake,) = bench.submit(NAMED)
    bench.restart()
    assert list(bench.core.batches.open) == [dag.cluster, namesake.cluster]
    assert counted(bench, nodes[1].cluster) == ({"running": 2}, {})
    bench.connect("desk", advert(cpus=2), attempts=tuple(map(bench.attempt_of, nodes)))
    for node in nodes:
        finish(bench, node)
    bench.tell(UserActed("edit", [dag], "alice", "", {"DAG_NodesTotal": 2, "DAG_NodesDone": 2}))
    for each in (inner, dag):
        shadow_says(bench, each, FINISHED)
        deliver(bench, each)
    ((_, record),) = bench.store.batches.ended(None, None, 10)
    assert (record.dag, record.dag_state, record.gone) == (DagProgress("flow.dag", 2, 2), "completed", {"completed": 2})


def test_a_queue_from_before_batches_were_kept_gets_them(bench):
    bench.submit(NAMED, [""] * 3)
    bench.database.executescript("DELETE FROM batches; DELETE FROM batch_clusters")
    bench.restart()
    bench.wait(1)
    assert counted(bench, 1) == ({"idle": 3}, {})


def rows(bench):
    tables = ("batches", "batch_clusters", "mishaps")
    return [bench.database.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables]


def removed(bench, owner):
    jobs = bench.submit(NAMED, [""] * 2, owner=owner) + bench.submit(NAMED, [""] * 2, owner=owner)
    for job in jobs:
        bench.act("remove", job)
    deliver(bench, *jobs)


def test_a_batch_goes_when_its_last_job_leaves_the_history(bench):
    removed(bench, "alice")
    removed(bench, "bob")
    for kept, expected in ((5, [2, 3, 5]), (4, [1, 2, 4])):
        bench.store.remember("history_jobs", kept)
        list(Pruner(bench.database, lambda: bench.core.queue).steps(bench.now.wall))
        assert rows(bench) == expected


def test_a_user_who_is_erased_takes_only_their_own_batches(bench):
    removed(bench, "alice")
    removed(bench, "bob")
    assert len(list(iter(lambda: bench.store.batches.erase_some_of("alice", 2), False))) > 2
    assert rows(bench) == [1, 2, 4] and bench.store.batches.ended(None, None, 9)[0][1].owner == "bob"


def test_the_estimate_is_close_to_the_time_that_the_batch_then_takes(bench):
    bench.connect("desk", advert(cpus=4))
    jobs = bench.submit(procs=[""] * 40)
    assert left(bench, jobs[0]).seconds is None

    def work(seconds):
        bench.work(seconds, lambda _, job: (60 + 20 * (job.proc % 5), FINISHED), step=10)

    work(300)
    estimate, began = left(bench, jobs[0]), bench.now.wall
    while left(bench, jobs[0]):
        work(10)
    assert estimate.seconds == pytest.approx(bench.now.wall - began, rel=0.2) and "4 at a time" in estimate.basis


def test_there_is_no_figure_where_it_would_be_a_guess(bench):
    first, second = bench.submit("ExpectedRunTime = 100", [""] * 2)
    assert left(bench, first).seconds is None and "None of its jobs is running" in left(bench, first).basis
    bench.connect("desk")
    assert left(bench, first).seconds == 200
    bench.act("hold", second)
    assert left(bench, first).seconds == 100 and "leaves out 1 held job" in left(bench, first).basis
    bench.wait(300)
    assert left(bench, first).seconds is None and "far longer" in left(bench, first).basis
    bench.act("hold", first)
    assert left(bench, first).basis == "All that is left is held."


def test_a_dags_pace_leaves_out_the_nodes_that_a_rescue_file_had_done(bench):
    bench.connect("desk")
    dag, began = start_dag(bench, "DAG_NodesTotal = 110; DAG_NodesDone = 104"), bench.now.wall
    progress = dag_progress_of(bench.core.queue.find(dag), bench.core.queue.clusters[dag.cluster].record)
    for done in range(4):
        estimate = time_left.of_dag(bench.core.batches.open[dag.cluster], progress, began, bench.now.wall)
        node = node_of(bench, dag)
        bench.wait(50)
        finish(bench, node)
        assert estimate.seconds == (None if done < 3 else 6 * 50)


def test_a_dag_has_no_estimate_once_its_running_nodes_far_outlast_the_finished(bench):
    bench.connect("desk")
    dag, began = start_dag(bench, "DAG_NodesTotal = 4; DAG_NodesDone = 3"), bench.now.wall
    progress = dag_progress_of(bench.core.queue.find(dag), bench.core.queue.clusters[dag.cluster].record)
    for _ in range(3):
        node = node_of(bench, dag)
        bench.wait(20)
        finish(bench, node)
    bench.report("desk", bench.attempt_of(node_of(bench, dag)), channel.Started())
    estimates = []
    for _ in range(2):
        bench.wait(30)
        estimates.append(time_left.of_dag(bench.core.batches.open[dag.cluster], progress, began, bench.now.wall))
    assert [each.seconds for each in estimates] == [30, None] and "far longer" in estimates[1].basis


def test_a_timeline_crosses_machines_and_outlasts_the_log_and_the_queue(bench):
    job, _ = bench.start("first")
    saved = channel.Checkpointed(Generation(1, Outputs(), 5), RunUsage())
    tell(bench, job, channel.Suspended(1), channel.Resumed(), saved)
    bench.say("first", advert("Available = false"))
    tell(bench, job, EVICTED)
    bench.connect("second")
    bench.wait(20)
    finish(bench, job, exited(None, 11))
    bench.restart()
    assert marks(gone := bench.store.batches.archived(job)) == [
        *(("started", "first"), ("suspended", ""), ("resumed", ""), ("checkpointed", "0 B")),
        *(("evicted", "its owner came back"), ("started", "second"), ("completed", "signal 11 (SIGSEGV)")),
    ]
    assert gone.marks[-1].at - gone.marks[0].at == 20


def test_a_long_timeline_loses_its_old_suspensions_before_its_runs_and_stays_small(bench):
    job, _ = bench.start()
    tell(bench, job, *[channel.Suspended(1), channel.Resumed()] * 50, channel.Evicted("x" * 5000, 1011, RunUsage()))
    kept = bench.core.queue.find(job)
    assert [kind for kind, _ in marks(kept)] == ["started", *["suspended", "resumed"] * 29, "evicted"]
    assert kept.marks_dropped == 42 and len(kept.marks[-1].detail) == 160
    for _ in range(MOST_MARKS):
        bench.say("desk", channel.Heartbeat(0))
        bench.wait(300, asleep=True)
        tell(bench, job, channel.Started(), EVICTED)
    assert [kind for kind, _ in marks(kept)] == ["started", "evicted"] * (MOST_MARKS // 2)
