import pytest

from idlepool.formats.userlog import RunUsage
from idlepool.manager.events import ShadowReported
from idlepool.protocol import channel
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import HoldCode, JobStatus, VacateCode
from rigs.manager_bench import FINISHED

EVICTED = channel.Evicted("the owner returned", VacateCode.STARTD_PREEMPT_EXPRESSION, RunUsage(user_seconds=5))


def test_the_log_tells_of_suspension_eviction_and_a_second_run(bench):
    job, first = bench.start()
    for news in (channel.Suspended(3), channel.Resumed(), channel.Suspended(3), EVICTED):
        bench.report("desk", first, news)
    second = bench.attempt_of(job)
    bench.report("desk", second, channel.Started())
    bench.report("desk", second, FINISHED)
    first_run = ["Executing", "Suspended", "Unsuspended", "Suspended", "Evicted"]
    assert bench.story(job) == ["Submitted", *first_run, "Executing", "Terminated"]
    assert (first.number, second.number) == (1, 2)
    assert [bench.ad_of(job)[name] for name in ("NumJobStarts", "TotalSuspensions", "RemoteUserCpu")] == [2, 2, 5]


def test_a_result_from_any_but_the_current_attempt_on_its_machine_is_refused(bench):
    job, stale = bench.start()
    bench.report("desk", stale, EVICTED)
    current = bench.attempt_of(job)
    bench.connect("other")
    for machine, attempt in (("desk", stale), ("desk", current._replace(epoch=8)), ("other", current)):
        bench.report(machine, attempt, FINISHED)
        assert bench.messages(channel.Acknowledged)[-1].attempt == attempt
    assert "Terminated" not in bench.story(job)
    assert bench.attempt_of(job) == current


def test_reports_repeated_after_a_restart_count_once(bench):
    job, attempt = bench.start()
    bench.restart()
    bench.connect("desk", attempts=(attempt,))
    bench.say("desk", channel.Report(attempt, 1, bench.now.wall, channel.Started()))
    bench.report("desk", attempt, FINISHED)
    bench.report("desk", attempt, FINISHED)
    assert bench.story(job) == ["Submitted", "Executing", "Terminated"]
    assert bench.messages(channel.Cancel) == []


def test_an_attempt_that_a_returning_agent_lacks_is_requeued_at_once(bench):
    job, attempt = bench.start()
    bench.connect("desk", attempts=())
    assert bench.story(job)[-1] == "Evicted"
    assert bench.attempt_of(job).number == attempt.number + 1


def test_a_run_that_began_is_logged_as_evicted_even_if_a_restarted_agent_declines_it(bench):
    job, attempt = bench.start()
    bench.report("desk", attempt, channel.Declined("its saved result is spoiled"))
    assert bench.story(job) == ["Submitted", "Executing", "Evicted"]


def test_a_released_job_waits_until_its_old_run_has_ended(bench):
    job, attempt = bench.start()
    bench.connect("other")
    bench.act("hold", job)
    bench.act("release", job)
    assert bench.messages(channel.Cancel) == [channel.Cancel(attempt)]
    assert len(bench.messages(channel.Offer)) == 1
    bench.report("desk", attempt, EVICTED)
    assert bench.attempt_of(job).number == 2


def test_a_result_that_crosses_a_removal_is_dropped(bench):
    job, attempt = bench.start()
    bench.act("remove", job)
    bench.report("desk", attempt, FINISHED)
    assert bench.story(job) == ["Submitted", "Executing", "Aborted"]


def test_a_job_leaves_the_queue_only_once_its_last_event_is_delivered(bench):
    job, attempt = bench.start()
    bench.report("desk", attempt, FINISHED)
    bench.tell(ShadowReported([(job, 2)], []))
    assert bench.story(job) == ["Terminated"]
    bench.tell(ShadowReported([(job, 3)], []))
    assert bench.core.queue.find(job) is None
    assert [ad["JobStatus"] for ad in bench.store.history(None, "alice", 10)] == [JobStatus.COMPLETED]


def test_a_job_submitted_on_hold_runs_once_released_and_sheds_its_hold_reason(bench):
    bench.connect("desk")
    (job,) = bench.submit('JobStatus = 5; HoldReason = "submitted on hold"; HoldReasonCode = 15')
    assert (bench.where(job), bench.ad_of(job)["HoldReasonCode"]) == (None, HoldCode.SUBMITTED_ON_HOLD)
    bench.act("release", job)
    assert bench.where(job) == "desk"
    assert "HoldReason" not in bench.ad_of(job)


@pytest.mark.parametrize("name", ["a\0b", "x" * 2_000_000], ids=["nul", "long"])
def test_a_hold_reason_that_quotes_odd_text_leaves_the_job_readable(bench, name):
    job, attempt = bench.start()
    bench.report(
        "desk", attempt, channel.Faulted(f"cannot run {name}", HoldCode.FAILED_TO_CREATE_PROCESS, 2, RunUsage())
    )
    assert bench.ad_of(job)["JobStatus"] == JobStatus.HELD
    assert bench.ad_of(job)["HoldReason"].startswith("cannot run ")


@pytest.mark.parametrize(("code", "signal"), [(None, 9), (None, 15), (137, None)])
def test_a_job_killed_from_outside_runs_again_but_not_for_ever(bench, code, signal):
    job, _ = bench.start()
    for _ in range(3):
        bench.report("desk", bench.attempt_of(job), channel.Started())
        bench.report("desk", bench.attempt_of(job), channel.Finished(code, signal, RunUsage(), Outputs()))
        bench.wait(10)
    assert [event for event in bench.story(job) if event in ("Evicted", "Terminated")] == [
        *("Evicted", "Evicted", "Terminated")
    ]
