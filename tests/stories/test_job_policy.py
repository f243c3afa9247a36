"""A job's own policy, on a real pool."""

import pytest

from idlepool.protocol.api import Selection
from idlepool.protocol.ids import HoldCode, JobStatus
from rigs.waiting import wait_until


@pytest.fixture
def researcher(pool):
    pool.workstation("desk")
    return pool.researcher()


@pytest.mark.needs("bubblewrap", "htcondor")
def test_a_failing_job_is_retried_then_held_with_its_errors_at_home_and_finishes_once_edited(researcher):
    import htcondor2

    policy = "max_retries = 5\non_exit_hold = ExitCode != 0 && NumJobCompletions == 2\nleave_in_queue = true"
    cluster = researcher.submit_script('echo "failed on $2" >&2; exit $1', f"arguments = 3 $$(Name)\n{policy}")
    researcher.wait_for_job(HoldReasonCode=HoldCode.JOB_POLICY)
    researcher.wait_for_events(0, 1, 4, 1, 12)
    assert researcher.read("err.0") == "failed on desk\n"

    researcher.run("qedit", str(cluster), "Arguments", '"0"')
    researcher.run("release", str(cluster))
    researcher.run("wait", str(cluster))
    researcher.wait_for_job(JobStatus=JobStatus.COMPLETED, NumJobCompletions=3, NumHolds=1, ExitCode=0)
    events = list(htcondor2.JobEventLog(str(researcher.folder / "job.log")).events(stop_after=0))
    assert [int(event.type) for event in events] == [0, 1, 4, 1, 12, 33, 13, 1, 5]
    assert (events[2]["ReturnValue"], events[2]["SentBytes"]) == (3, len("failed on desk\n"))


@pytest.mark.needs("bubblewrap")
def test_a_job_that_outgrows_the_default_memory_runs_again_with_more(researcher):
    cluster = researcher.submit_script("dd if=/dev/zero bs=150M count=1 | (head -c 5; sleep 3) | wc -c")
    researcher.run("wait", str(cluster))
    assert researcher.read("out.0").strip() == "5"
    with researcher.client() as client:
        (job,) = client.history(Selection(), 1)
    assert (job["RequestMemory"], job["NumMemoryRetries"], job["NumHolds"]) == (512, 1, 0)


def test_a_local_job_that_overruns_is_held(pool):
    researcher = pool.researcher()
    cluster = researcher.submit_script("sleep 60", "universe = local\nallowed_execute_duration = 1")
    researcher.wait_for_job(HoldReasonCode=HoldCode.JOB_EXECUTE_EXCEEDED)
    researcher.wait_for_events(0, 1, 12)
    researcher.run("rm", str(cluster))
    wait_until(lambda: not researcher.jobs(), "the job to be stopped, and to leave the queue")
