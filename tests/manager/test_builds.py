"""Minutes may pass between an offer and its start, and the build may fail."""

import pytest

from idlepool.formats.userlog import RunUsage
from idlepool.manager.fit import Applicant
from idlepool.protocol import channel
from idlepool.protocol.ids import HoldCode, JobStatus, VacateCode
from rigs.described_software import BROUGHT, FOR_LINUX, WINDOWS, holding
from rigs.manager_bench import FINISHED, LEASE_SECONDS, advert

EVICTED = channel.Evicted("the owner is back", VacateCode.STARTD_PREEMPT_EXPRESSION, RunUsage())
UNBUILT = channel.Faulted("its software could not be built", HoldCode.FAILED_TO_CREATE_PROCESS, 0, RunUsage())


def spend(bench, seconds):
    for _ in range(seconds // 100):
        bench.wait(100)
        for machine in list(bench.core.collector.machines):
            bench.say(machine, channel.Heartbeat(0.0))


def learnt_length(bench, job):
    queue = bench.core.queue
    return bench.core.outlook.need_of(Applicant.of(queue.clusters[job.cluster], queue.find(job)), bench.now).length


def fail_builds(bench, *machines):
    for machine in machines:
        for run in list(bench.core.queue.placed.get(machine, {}).values()):
            bench.report(machine, run.attempt, UNBUILT)


def test_a_long_build_outlasts_the_lease_and_is_no_part_of_the_run(bench):
    bench.connect("desk", holding())
    job, sibling = bench.submit("AllowedJobDuration = 300; AllowedExecuteDuration = 300", ["", ""], inputs=BROUGHT)
    attempt = bench.attempt_of(job)
    for news in (channel.Suspended(1), channel.Resumed()):
        bench.report("desk", attempt, news)
        spend(bench, LEASE_SECONDS)
    assert bench.explain(job).summary == "is starting on desk, which must first fetch and build its software"
    bench.report("desk", attempt, channel.Started())
    spend(bench, 200)
    bench.report("desk", attempt, FINISHED)
    ad = bench.ad_of(job)
    assert (ad["ExitCode"], ad["RemoteWallClockTime"], ad["CumulativeSuspensionTime"]) == (0, 200, 0)
    assert learnt_length(bench, sibling) == 200
    bench.report("desk", bench.attempt_of(sibling), channel.Started())
    spend(bench, 400)
    assert bench.ad_of(sibling)["HoldReasonCode"] == HoldCode.JOB_DURATION_EXCEEDED


@pytest.mark.parametrize("outcome", [EVICTED, UNBUILT, channel.Declined("the owner is back")])
def test_a_build_that_is_cut_short_loses_no_work_and_teaches_no_length(bench, outcome):
    bench.connect("desk", holding())
    (job,) = bench.submit(inputs=BROUGHT)
    spend(bench, 2000)
    bench.report("desk", bench.attempt_of(job), outcome)
    assert (bench.ad_of(job)["LostTime"], bench.ad_of(job)["NumJobStarts"], learnt_length(bench, job)) == (0, 0, None)


def test_an_earlier_runs_start_does_not_count_against_a_job_during_a_build(bench):
    bench.connect("desk", holding())
    (job,) = bench.submit("PeriodicHold = JobStatus == 2 && time() - JobCurrentStartDate > 300", inputs=BROUGHT)
    for news in (channel.Started(), EVICTED):
        bench.report("desk", bench.attempt_of(job), news)
    spend(bench, 500)
    assert bench.ad_of(job)["JobStatus"] == JobStatus.RUNNING


def test_a_build_that_fails_on_one_platform_holds_no_job_and_benches_no_machine(bench):
    bench.connect("linux", holding(cpus=2))
    bench.connect("windows", advert(WINDOWS, cpus=4))
    jobs = bench.submit(procs=[""] * 12, inputs=BROUGHT)
    fail_builds(bench, "windows")
    while runs := list(bench.core.queue.placed.get("linux", {}).values()):
        bench.report("linux", runs[0].attempt, FINISHED)
    assert [bench.ad_of(job).get("ExitCode") for job in jobs] == [0] * 12
    assert bench.where(*bench.submit('Requirements = OpSys == "WINDOWS"', owner="bob")) == "windows"


def test_a_build_that_fails_everywhere_holds_the_batch_without_a_wait(bench):
    machines = ("a", "b", "c")
    for name in machines:
        bench.connect(name, holding(cpus=4))
    jobs = bench.submit(procs=[""] * 100, inputs=BROUGHT)
    for _ in range(2):
        fail_builds(bench, *machines)
    fail_builds(bench, *machines)
    assert {bench.ad_of(job)["JobStatus"] for job in jobs} == {JobStatus.HELD}
    assert bench.ad_of(jobs[0])["HoldReason"] == UNBUILT.reason
    assert "See the hold reason of job" in bench.ad_of(jobs[-1])["HoldReason"]


def test_a_machine_that_has_the_software_and_cannot_start_jobs_is_still_benched(bench):
    for name in ("good", "bad"):
        bench.connect(name, holding(FOR_LINUX.key))
    bench.submit(procs=[""] * 10, inputs=BROUGHT)
    for _ in range(3):
        fail_builds(bench, "bad")
    for _ in range(2):
        (run,) = bench.core.queue.placed["good"].values()
        bench.report("good", run.attempt, FINISHED)
    assert "benched" in bench.core.collector.machines["bad"].ad["Reason"]


def test_a_bad_input_is_not_taken_for_a_failed_build(bench):
    for name in ("a", "b"):
        bench.connect(name, holding())
    job, *_, last = bench.submit(procs=[""] * 3, inputs=BROUGHT)
    bad_url = channel.Faulted("not found", HoldCode.TRANSFER_INPUT_ERROR, 404, RunUsage())
    bench.report("a", bench.attempt_of(job), bad_url)
    assert (bench.ad_of(job)["JobStatus"], bench.where(last)) == (JobStatus.HELD, "a")
