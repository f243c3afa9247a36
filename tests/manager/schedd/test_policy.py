import pytest

from idlepool.formats.userlog import RunUsage
from idlepool.manager.events import ShadowReported
from idlepool.manager.schedd import policy
from idlepool.protocol import channel
from idlepool.protocol.ids import HoldCode, JobStatus, VacateCode
from rigs.manager_bench import advert

RETRIES = "JobMaxRetries = 2; OnExitRemove = NumJobCompletions > JobMaxRetries || ExitCode =?= 0"
COSTLY = "; ".join([*(f"a{n} = a{n + 1} + a{n + 1}" for n in range(40)), "a40 = 1"])


def deliver(bench, job):
    bench.tell(ShadowReported([(job, bench.core.queue.find(job).events_logged)], []))


@pytest.mark.parametrize("codes", [(1, 1, 1), (1, 0), (0,)])
def test_a_job_is_retried_until_it_succeeds_or_its_retries_are_spent(bench, run, codes):
    bench.connect("desk")
    (job,) = bench.submit(RETRIES)
    for code in codes:
        run(job, code)
    assert bench.story(job)[2::2] == ["Requeued"] * (len(codes) - 1) + ["Terminated"]
    assert [bench.ad_of(job)[name] for name in ("NumJobCompletions", "ExitCode")] == [len(codes), codes[-1]]
    assert sum(bool(each.outputs) for each in bench.store.deliveries("home-of-alice", 0, bench.core.queue)) == len(
        codes
    )


def test_on_exit_hold_beats_a_retry_and_periodic_release_lets_the_job_go_on(bench, run):
    bench.connect("desk")
    (job,) = bench.submit(
        f'{RETRIES}; OnExitHold = ExitCode != 0; OnExitHoldReason = strcat("got ", ExitCode); OnExitHoldSubCode = 42;'
        "PeriodicRelease = time() - EnteredCurrentStatus > 60"
    )
    run(job, 7)
    bench.wait(60)
    held = [bench.ad_of(job)[name] for name in ("HoldReason", "HoldReasonCode", "HoldReasonSubCode", "NumHolds")]
    assert (held, bench.ad_of(job)["LastJobStatus"]) == (["got 7", HoldCode.JOB_POLICY, 42, 1], JobStatus.RUNNING)
    bench.wait(10)
    assert bench.where(job) == "desk"


def test_undefined_fires_nothing_and_lets_a_job_finish(bench, run):
    bench.connect("desk")
    (job,) = bench.submit("OnExitHold = Nope; OnExitRemove = Nope; PeriodicHold = Nope; PeriodicRemove = Nope > 1")
    bench.wait(10)
    run(job, 1)
    assert bench.story(job) == ["Submitted", "Executing", "Terminated"]


def test_hold_comes_before_remove_even_after_a_restart(bench):
    (job,) = bench.submit("PeriodicHold = true; PeriodicRemove = true")
    bench.restart()
    bench.wait(20)
    assert bench.story(job) == ["Submitted", "Held", "Aborted"]


def test_a_policy_does_not_lift_a_persons_hold(bench):
    (job,) = bench.submit("PeriodicRelease = true")
    bench.act("hold", job)
    bench.wait(60)
    assert bench.story(job) == ["Submitted", "Held"]


def test_a_person_can_keep_back_a_job_that_its_policy_has_held_and_would_release(bench):
    (job,) = bench.submit("PeriodicHold = NumHolds =!= 1; PeriodicRelease = time() - EnteredCurrentStatus > 60")
    bench.wait(20)
    bench.act("hold", job)
    bench.wait(120)
    assert bench.story(job) == ["Submitted", "Held"]
    codes = [bench.ad_of(job)[name] for name in ("LastHoldReasonCode", "HoldReasonCode")]
    assert codes == [HoldCode.JOB_POLICY, HoldCode.USER_REQUEST]


def test_periodic_remove_sees_the_run_under_way(bench, run):
    bench.connect("desk")
    (job,) = bench.submit("PeriodicRemove = RemoteWallClockTime - CumulativeSuspensionTime > 25")
    attempt = run(job)
    bench.wait(20)
    assert not bench.messages(channel.Cancel)
    bench.wait(10)
    assert (bench.story(job)[-1], bench.messages(channel.Cancel)) == ("Aborted", [channel.Cancel(attempt)])


def test_periodic_vacate_is_asked_once_and_again_after_an_outage(bench, run):
    bench.connect("desk")
    (job,) = bench.submit("PeriodicVacate = NumJobStarts == 1")
    attempt = run(job)
    bench.wait(30)
    bench.connect("desk", attempts=(attempt,))
    assert [each.code for each in bench.messages(channel.Vacate)] == [VacateCode.JOB_POLICY_VACATE] * 2


@pytest.mark.parametrize(("kind", "code", "held_by"), [("Job", 46, 110), ("Execute", 47, 160)])
def test_only_the_job_duration_counts_time_spent_suspended(bench, run, kind, code, held_by):
    bench.connect("desk")
    (job,) = bench.submit(f"Allowed{kind}Duration = 100")
    attempt = run(job)
    bench.report("desk", attempt, channel.Suspended(1))
    bench.wait(50)
    bench.report("desk", attempt, channel.Resumed())
    bench.wait(held_by - 60)
    assert bench.ad_of(job)["JobStatus"] == JobStatus.RUNNING
    bench.wait(10)
    assert bench.ad_of(job)["HoldReasonCode"] == code


def test_a_job_that_holds_and_releases_itself_slows_down(bench):
    (job,) = bench.submit("PeriodicHold = true; PeriodicRelease = true")
    bench.wait(3600)
    assert 5 < bench.ad_of(job)["NumHolds"] < 20


def test_a_costly_policy_is_held_and_a_tick_looks_at_few_such(bench):
    jobs = bench.submit(f"{COSTLY}; PeriodicRemove = a0 < 0", [""] * 50)
    bench.wait(1)
    assert [bench.ad_of(job).get("HoldReasonCode") for job in jobs if "HoldReason" in bench.ad_of(job)] == [5] * 3


def test_jobs_without_a_policy_are_never_looked_at_and_a_crowd_delays_no_other_user(bench, monkeypatch):
    looked_at, look = [], policy.while_queued
    monkeypatch.setattr(policy, "while_queued", lambda job, *rest: looked_at.append(job.id) or look(job, *rest))
    plain = bench.submit("PeriodicHold = false", [""] * 10)
    (bobs,) = bench.submit("PeriodicRemove = true", owner="bob")
    bench.submit("PeriodicHold = ProcId < 0", [""] * 2000)
    bench.wait(1)
    assert bobs in looked_at
    assert len(looked_at) < 1100
    assert not set(plain) & set(looked_at)


@pytest.mark.parametrize("ending", ["time", "rm"])
def test_a_completed_job_may_stay_in_the_queue(bench, run, ending):
    bench.connect("desk")
    (job,) = bench.submit("LeaveJobInQueue = time() - CompletionDate < 100")
    run(job, 0)
    deliver(bench, job)
    bench.restart()
    bench.wait(50)
    assert bench.ad_of(job)["JobStatus"] == JobStatus.COMPLETED
    bench.wait(60) if ending == "time" else bench.act("remove", job)
    assert [ad["JobStatus"] for ad in bench.store.history(None, "alice", 5)] == [JobStatus.COMPLETED]


def test_the_machine_fills_in_its_values_afresh_for_each_run(bench):
    bench.connect("desk", advert('OpSys = "LINUX"'))
    (job,) = bench.submit(
        'Arguments = "$$(opsys) $$(Gpu:none) $$([TARGET.Memory / Part]) $$(DOLLARDOLLAR)(x)"; Part = 4'
    )
    assert bench.messages(channel.Offer)[0].ad["Arguments"] == "LINUX none 250 $$(x)"
    bench.say("desk", advert('OpSys = "OSX"'))
    bench.report("desk", bench.attempt_of(job), channel.Evicted("", 1011, RunUsage()))
    assert bench.messages(channel.Offer)[1].ad["Arguments"].startswith("OSX ")


@pytest.mark.parametrize("text", ["$$(Nope)", "$$([1 +])", "$$([a0])"])
def test_a_value_that_the_machine_cannot_give_holds_the_job(bench, text):
    bench.connect("desk")
    held, fine = bench.submit(COSTLY, [f'Arguments = "{text}"', ""])
    assert bench.ad_of(held)["HoldReason"].startswith("Cannot expand $$")
    assert bench.where(fine) == "desk"
