from collections import Counter

import pytest

from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel
from rigs.manager_bench import FINISHED, ManagerBench, advert
from rigs.simulated_weeks import DAY, HOUR, WEEK, simulate

LONG = f"ExpectedRunTime = {8 * HOUR}"
EVICTED = channel.Evicted("its owner came back", 0, RunUsage())


def free_for(hours, more="", **fields):
    return advert(f"ExpectedFreeSeconds = {hours * HOUR}; {more}", **fields)


@pytest.fixture
def pool():
    bench = ManagerBench()
    bench.restart(lease_seconds=10 * WEEK)
    return bench


@pytest.fixture
def noon(pool):
    """One machine, which was free all last night and now expects an hour."""
    pool.connect("desk", free_for(12))
    pool.say("desk", free_for(1))
    return pool


def run(bench, job, hours, outcome):
    machine, attempt = bench.where(job), bench.attempt_of(job)
    bench.report(machine, attempt, channel.Started())
    bench.wait(hours * HOUR, asleep=True)
    bench.report(machine, attempt, outcome)


def test_a_short_job_leaves_the_lasting_machine_to_a_long_one(pool):
    pool.connect("night", free_for(12, cpus=2))
    pool.connect("lunch", free_for(1, cpus=2))
    (short,), (long,) = pool.submit("ExpectedRunTime = 600"), pool.submit(LONG)
    assert (pool.where(short), pool.where(long)) == ("lunch", "night")


def test_a_long_job_waits_for_the_evening_and_why_says_so(noon):
    (job,) = noon.submit(LONG)
    assert noon.why(job) == (
        "1 machine: not expected to stay free for the 8 h that the job needs"
        " (it waits up to 24 h more for a machine that will stay free)"
    )
    assert "stay free" in noon.explain(job).verdicts[0].obstacle
    noon.say("desk", free_for(12))
    assert noon.where(job) == "desk"


def test_a_short_job_gets_past_a_long_one_of_its_own_batch(noon):
    long, short = noon.submit(procs=(LONG, "ExpectedRunTime = 600"))
    assert (noon.where(long), noon.where(short)) == (None, "desk")


@pytest.mark.parametrize(
    "saves", ["SuccessCheckpointExitCode = 85", "JobUniverse = 1", 'WhenToTransferOutput = "ON_EXIT_OR_EVICT"']
)
def test_a_job_that_saves_its_work_counts_as_short(noon, saves):
    assert noon.where(*noon.submit(f"{LONG}; {saves}")) == "desk"


def test_a_pool_with_no_better_place_holds_nothing_back(pool):
    pool.connect("unsuitable", free_for(48, memory=10))
    pool.connect("desk", free_for(1))
    assert pool.where(*pool.submit(f"{LONG}; RequestMemory = 500")) == "desk"


def test_a_machine_that_has_learnt_nothing_is_not_passed_over(noon):
    noon.connect("new")
    assert noon.where(*noon.submit(LONG)) == "new"


def test_patience_runs_out_after_a_day(noon):
    noon.connect("server", free_for(1000))
    noon.submit(owner="bob")
    (job,) = noon.submit(LONG)
    noon.wait(DAY - 60, asleep=True)
    assert noon.where(job) is None
    noon.wait(60, asleep=True)
    assert noon.where(job) == "desk"


def test_a_batch_that_is_being_served_stays_patient_however_old_it_is(noon):
    noon.connect("server", free_for(1000))
    for job in noon.submit(LONG, [""] * 30)[:25]:
        run(noon, job, 8, FINISHED)
        assert "desk" not in noon.core.queue.placed


def test_a_batch_that_has_been_given_nothing_for_a_week_has_one_try_at_any_machine(noon):
    noon.connect("server", free_for(1000))
    ahead = noon.submit(LONG, [""] * 30)
    first, second = noon.submit(f"{LONG}; JobPrio = -1", ["", ""])
    noon.say("desk", free_for(1, f"Start = TARGET.ClusterId == {first.cluster}", cpus=2))
    for job in ahead[:21]:
        assert noon.where(first) is None
        run(noon, job, 8, FINISHED)
    assert (noon.where(first), noon.where(second)) == ("desk", None)


def test_after_a_day_two_thirds_of_its_length_will_do(noon):
    noon.connect("server", free_for(1000))
    noon.connect("evening", free_for(6))
    for job in noon.submit(LONG, [""] * 9)[:3]:
        assert set(noon.core.queue.placed) == {"server"}
        run(noon, job, 8, FINISHED)
    assert set(noon.core.queue.placed) == {"server", "evening"}


@pytest.mark.parametrize(("outcome", "needs"), [(FINISHED, "4 h"), (EVICTED, "6 h")])
def test_a_batch_learns_its_length_from_a_run_that_finished_or_was_cut_short(noon, outcome, needs):
    first, second = noon.submit(procs=("", ""))
    run(noon, first, 4, outcome)
    assert f"for the {needs} that the job needs" in noon.why(second)


def test_users_share_the_lasting_machines(noon):
    jobs = {job: user for user in ("alice", "bob") for job in noon.submit(LONG, [""] * 4, owner=user)}
    noon.say("desk", free_for(12, cpus=4))
    assert Counter(user for job, user in jobs.items() if noon.where(job)) == {"alice": 2, "bob": 2}


@pytest.mark.parametrize("pool_size", [{"load": 0.7}, {"load": 1.1, "each": 2}], ids=["busy", "overloaded"])
@pytest.mark.slow
def test_over_weeks_it_halves_the_work_lost_and_every_job_finishes(pool_size):
    blind, seeing = (simulate(1, with_outlook=on, **pool_size) for on in (False, True))
    assert 0 < seeing.hours_lost <= blind.hours_lost / 2
    assert len(seeing.turnarounds) == seeing.submitted
    assert seeing.hours_done_in_time >= blind.hours_done_in_time * 0.95
