import pytest

from idlepool.formats.userlog import RunUsage
from idlepool.manager.events import ShadowReported
from idlepool.protocol import channel
from idlepool.protocol.ids import HoldCode, JobStatus, VacateCode
from rigs.manager_bench import FINISHED

EVICTED = channel.Evicted("the owner returned", VacateCode.STARTD_PREEMPT_EXPRESSION, RunUsage(user_seconds=5))


def test_the_log_tells_of_suspension_eviction_and_a_second_run(pool):
    job, first = pool.start()
    for news in (channel.Suspended(3), channel.Resumed(), channel.Suspended(3), EVICTED):
        pool.report("desk", first, news)
    second = pool.attempt_of(job)
    pool.report("desk", second, channel.Started())
    pool.report("desk", second, FINISHED)
    first_run = ["Executing", "Suspended", "Unsuspended", "Suspended", "Evicted"]
    assert pool.story(job) == ["Submitted", *first_run, "Executing", "Terminated"]
    assert (first.number, second.number) == (1, 2)
    assert [pool.ad_of(job)[name] for name in ("NumJobStarts", "TotalSuspensions", "RemoteUserCpu")] == [2, 2, 5]


def test_a_result_from_any_but_the_current_attempt_on_its_machine_is_refused(pool):
    job, stale = pool.start()
    pool.report("desk", stale, EVICTED)
    current = pool.attempt_of(job)
    pool.connect("other")
    for machine, attempt in (("desk", stale), ("desk", current._replace(epoch=8)), ("other", current)):
        pool.report(machine, attempt, FINISHED)
        assert pool.messages(channel.Acknowledged)[-1].attempt == attempt
    assert "Terminated" not in pool.story(job)
    assert pool.attempt_of(job) == current


def test_reports_repeated_after_a_restart_count_once(pool):
    job, attempt = pool.start()
    pool.restart()
    pool.connect("desk", attempts=(attempt,))
    pool.say("desk", channel.Report(attempt, 1, pool.now.wall, channel.Started()))
    pool.report("desk", attempt, FINISHED)
    pool.report("desk", attempt, FINISHED)
    assert pool.story(job) == ["Submitted", "Executing", "Terminated"]
    assert pool.messages(channel.Cancel) == []


def test_an_attempt_that_a_returning_agent_lacks_is_requeued_at_once(pool):
    job, attempt = pool.start()
    pool.connect("desk", attempts=())
    assert pool.story(job)[-1] == "Evicted"
    assert pool.attempt_of(job).number == attempt.number + 1


def test_a_run_that_began_is_logged_as_evicted_even_if_a_restarted_agent_declines_it(pool):
    job, attempt = pool.start()
    pool.report("desk", attempt, channel.Declined("its saved result is spoiled"))
    assert pool.story(job) == ["Submitted", "Executing", "Evicted"]


def test_a_released_job_waits_until_its_old_run_has_ended(pool):
    job, attempt = pool.start()
    pool.connect("other")
    pool.act("hold", job)
    pool.act("release", job)
    assert pool.messages(channel.Cancel) == [channel.Cancel(attempt)]
    assert len(pool.messages(channel.Offer)) == 1
    pool.report("desk", attempt, EVICTED)
    assert pool.attempt_of(job).number == 2


def test_a_result_that_crosses_a_removal_is_dropped(pool):
    job, attempt = pool.start()
    pool.act("remove", job)
    pool.report("desk", attempt, FINISHED)
    assert pool.story(job) == ["Submitted", "Executing", "Aborted"]


def test_a_job_leaves_the_queue_only_once_its_last_event_is_delivered(pool):
    job, attempt = pool.start()
    pool.report("desk", attempt, FINISHED)
    pool.tell(ShadowReported([(job, 2)], []))
    assert pool.story(job) == ["Terminated"]
    pool.tell(ShadowReported([(job, 3)], []))
    assert pool.core.queue.find(job) is None
    assert [ad["JobStatus"] for ad in pool.store.history(None, "alice", 10)] == [JobStatus.COMPLETED]


def test_a_job_submitted_on_hold_runs_once_released_and_sheds_its_hold_reason(pool):
    pool.connect("desk")
    (job,) = pool.submit('JobStatus = 5; HoldReason = "submitted on hold"; HoldReasonCode = 15')
    assert (pool.where(job), pool.ad_of(job)["HoldReasonCode"]) == (None, HoldCode.SUBMITTED_ON_HOLD)
    pool.act("release", job)
    assert pool.where(job) == "desk"
    assert "HoldReason" not in pool.ad_of(job)


@pytest.mark.parametrize("name", ["a\0b", "x" * 2_000_000], ids=["nul", "long"])
def test_a_hold_reason_that_quotes_odd_text_leaves_the_job_readable(pool, name):
    job, attempt = pool.start()
    pool.report(
        "desk", attempt, channel.Faulted(f"cannot run {name}", HoldCode.FAILED_TO_CREATE_PROCESS, 2, RunUsage())
    )
    assert pool.ad_of(job)["JobStatus"] == JobStatus.HELD
    assert pool.ad_of(job)["HoldReason"].startswith("cannot run ")
