import pytest

from idlepool.formats.userlog import RunUsage
from idlepool.manager.events import AgentLeft, LocalRunReported, UserActed
from idlepool.manager.schedd import local
from idlepool.protocol import channel
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import JobStatus, VacateCode
from rigs.manager_bench import FINISHED, LEASE_SECONDS, advert

USED = RunUsage(3, 1, peak_memory_kib=4096, disk_kib=70, bytes_sent=5, bytes_received=900)


def facts(bench, job, *names):
    return [bench.ad_of(job)[name] for name in names]


@pytest.mark.parametrize("step", [0, 3600, -3600])
def test_times_are_right_across_a_step_of_the_workstations_clock(bench, step):
    job, first = bench.start()
    bench.wait(20)
    bench.report("desk", first, channel.Evicted("back", 1011, USED))
    second = bench.attempt_of(job)
    bench.report("desk", second, channel.Started())
    story = [channel.Suspended(1), channel.Resumed(), channel.Finished(0, None, USED, Outputs())]
    for number, news in enumerate(story, 100):
        bench.wait(10)
        bench.say("desk", channel.Report(second, number, bench.now.wall + step * (number % 2), news))
    assert facts(bench, job, "RemoteWallClockTime", "CommittedTime", "CumulativeSuspensionTime") == [50, 30, 10]
    assert facts(bench, job, "BytesSent", "BytesRecvd", "DiskUsage", "MemoryUsage") == [1800, 10, 70, 4]


def test_a_result_kept_through_an_outage_has_its_true_time(bench):
    job, attempt = bench.start()
    ended = bench.now.wall + 40
    bench.tell(AgentLeft("desk"))
    bench.wait(300)
    bench.connect("desk", attempts=(attempt,))
    bench.say("desk", channel.Report(attempt, channel.OUTCOME_NUMBER, ended, FINISHED))
    assert bench.story(job)[2:] == ["Disconnected", "Reconnected", "Terminated"]
    assert facts(bench, job, "RemoteWallClockTime", "CompletionDate") == [40, ended]


def test_a_lost_run_keeps_the_usage_that_it_last_reported(bench):
    job, attempt = bench.start()
    for _ in range(3):
        bench.report("desk", attempt, channel.Progressed(USED))
    bench.tell(AgentLeft("desk"))
    bench.wait(LEASE_SECONDS + 20)
    assert bench.story(job)[2:] == ["ImageSize", "Disconnected", "ReconnectFailed", "Evicted"]
    assert facts(bench, job, "RemoteUserCpu", "MemoryUsage") == [3, 4]


def test_an_edited_job_is_matched_anew(bench):
    bench.connect("desk", advert(memory=1000))
    jobs = bench.submit("RequestMemory = 5000", [""] * 3)
    bench.tell(UserActed("edit", jobs[1:], "alice", changes={"JobPrio": 1}))
    bench.tell(UserActed("edit", [jobs[2]], "alice", changes={"requestmemory": 700}))
    assert [(offer.attempt.job, offer.claim.memory_mib) for offer in bench.messages(channel.Offer)] == [(jobs[2], 700)]
    assert bench.story(jobs[1]) == ["Submitted", "AttributeChanged"]


def test_local_jobs_that_have_started_crowd_no_waiting_one_off_the_list(bench, monkeypatch):
    monkeypatch.setattr(local, "_MOST_AT_ONCE", 2)
    bench.submit("JobUniverse = 7", [""] * 5)
    for each in local.jobs_for(bench.core.queue, "home-of-alice"):
        bench.tell(
            LocalRunReported("home-of-alice", channel.Report(each.attempt, 1, bench.now.wall, channel.Started()))
        )
    assert [each.started for each in local.jobs_for(bench.core.queue, "home-of-alice")] == [True, True, False, False]


def test_a_local_job_runs_only_at_its_home_needs_no_lease_and_can_be_vacated(bench):
    def tell(attempt, number, news, home="home-of-alice"):
        bench.tell(LocalRunReported(home, channel.Report(attempt, number, bench.now.wall, news)))

    def listed():
        return local.jobs_for(bench.core.queue, "home-of-alice")

    bench.connect("desk")
    (job,) = bench.submit("JobUniverse = 12")
    (first,) = listed()
    tell(first.attempt, 1, FINISHED, home="home-of-bob")
    tell(first.attempt, 1, channel.Started())
    bench.restart()
    bench.wait(2 * LEASE_SECONDS)
    assert facts(bench, job, "JobStatus") == [JobStatus.RUNNING]
    bench.act("vacate", job)
    assert [each.should_run for each in listed()] == [False]
    tell(first.attempt, 2, channel.Evicted("stopped", 0, USED))
    assert facts(bench, job, "VacateReasonCode") == [VacateCode.USER_VACATE_JOB]
    tell(listed()[0].attempt, 1, FINISHED)
    assert bench.story(job) == ["Submitted", "Executing", "Evicted", "Executing", "Terminated"]
    assert listed() == bench.messages(channel.Offer) == []


def test_what_was_kept_and_lost_never_adds_up_to_more_than_the_run_time(bench):
    job, attempt = bench.start()
    bench.wait(6.6)
    bench.report("desk", attempt, channel.Evicted("back", 1011, USED))
    bench.report("desk", bench.attempt_of(job), channel.Started())
    bench.wait(6.6)
    bench.report("desk", bench.attempt_of(job), channel.Finished(0, None, USED, Outputs()))
    assert facts(bench, job, "RemoteWallClockTime", "CommittedTime", "LostTime") == [pytest.approx(13.2), 6, 6]
