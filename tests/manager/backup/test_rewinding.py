"""A queue that has gone back in time gives out no number twice, and is caught up by each home."""

import pytest

from idlepool.database import open_database
from idlepool.manager.backup.rewinding import rewind
from idlepool.manager.events import HomeCaughtUp
from idlepool.manager.schedd.store import QueueStore
from idlepool.manager.schema import MIGRATIONS
from idlepool.protocol import channel
from idlepool.protocol.catching_up import Awaited, Ending
from idlepool.protocol.ids import JobId, JobPattern, JobStatus
from rigs import gangs
from rigs.manager_bench import FINISHED, ManagerBench

HOME = "home-of-alice"


@pytest.fixture
def bench():
    return ManagerBench()


def back_up(bench):
    return bench.database.serialize(), bench.now.wall


def go_back(bench, backup):
    bench.database = open_database(":memory:", MIGRATIONS)
    bench.database.deserialize(backup[0])
    bench.store = QueueStore(bench.database)
    rewind(bench.database, backup[1], bench.now.wall)
    bench.restart()


def deliveries(bench, after=0):
    return bench.store.deliveries(HOME, after, bench.core.queue)


def catch_up(bench, endings=(), lost=()):
    bench.tell(HomeCaughtUp("alice", HOME, list(endings), list(lost), bench.now.wall))


def history(bench, job):
    (ad,) = bench.store.history(JobPattern(*job), None, 9)
    return ad


def test_no_number_comes_twice_though_one_backup_is_restored_again_and_again(bench):
    (job,) = bench.submit()
    backup, clusters, cursors, numbers, attempts = back_up(bench), [], [0], [], []
    for life in range(3):
        clusters += [bench.store.reserve_cluster(HOME, f"{life}/{each}") for each in range(500)]
        bench.connect("desk")
        attempts.append(bench.attempt_of(job))
        bench.report("desk", attempts[-1], channel.Started())
        fresh = deliveries(bench, cursors[-1])
        assert type(fresh[-1].event).__name__ == "Executing"
        cursors += [each.cursor for each in fresh]
        numbers += [each.number for each in fresh]
        bench.wait(10)
        go_back(bench, backup)
    assert len(set(attempts)) == 3
    for counted in (clusters, cursors, numbers):
        assert counted == sorted(set(counted))


def test_a_run_from_before_the_backup_goes_on_and_one_from_after_it_is_stopped(bench):
    early, early_run = bench.start("desk")
    (late,) = bench.submit()
    backup = back_up(bench)
    bench.connect("bench")
    late_run = bench.attempt_of(late)
    go_back(bench, backup)
    bench.connect("desk", attempts=(early_run,))
    bench.connect("bench", attempts=(late_run,))
    assert bench.messages(channel.Cancel) == [channel.Cancel(late_run)]
    bench.report("desk", early_run, FINISHED)
    bench.report("bench", late_run, FINISHED)
    assert bench.story(early) == ["Submitted", "Executing", "Remark", "Terminated"]
    assert bench.story(late) == ["Submitted", "Remark"]


@pytest.mark.parametrize("has_run_again", [False, True])
def test_a_job_that_its_home_saw_end_leaves_the_queue_with_that_ending_and_no_more_events(bench, has_run_again):
    job, run = bench.start()
    (removed,) = bench.submit("Requirements = false")
    go_back(bench, back_up(bench))
    if has_run_again:
        bench.connect("desk", attempts=(run,))
        bench.report("desk", run, FINISHED)
    for _ in range(2):
        catch_up(bench, [Ending(job, 5, 3, None), Ending(removed, 6, None, None)])
    assert (history(bench, job)["ExitCode"], history(bench, job)["CompletionDate"]) == (3, 5)
    assert history(bench, removed)["JobStatus"] == JobStatus.REMOVED
    assert (deliveries(bench), bench.core.queue.clusters, bench.core.queue.placed) == ([], {}, {})


def test_a_parallel_job_that_has_ended_is_not_begun_again(bench):
    gangs.connect(bench, desk=2)
    nodes = gangs.submit_gang(bench, 2)
    runs = [bench.attempt_of(node) for node in nodes]
    go_back(bench, back_up(bench))
    catch_up(bench, [Ending(node, 5, 0, None) for node in nodes])
    assert [history(bench, node)["JobStatus"] for node in nodes] == [JobStatus.COMPLETED] * 2
    assert [each.attempt for each in bench.messages(channel.Cancel)] == runs


def test_a_cluster_that_the_backup_lacks_ends_as_removed_but_for_its_jobs_that_finished(bench):
    go_back(bench, back_up(bench))
    catch_up(bench, [Ending(JobId(4, 0), 5, 0, None)], [Awaited(4, 2, 1, "sim", "")])
    assert history(bench, JobId(4, 0))["JobStatus"] == JobStatus.COMPLETED
    (told,) = deliveries(bench)
    assert told.job == JobId(4, 1)
    assert "was lost when the pool was restored" in told.event.reason
