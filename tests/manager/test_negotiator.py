import pytest

from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel
from idlepool.protocol.ids import VacateCode
from idlepool.workstation.sandbox.interface import Level
from rigs.manager_bench import FINISHED, advert
from rigs.startd_bench import StartdBench


def order_of_running(pool, count):
    """On one core, with each job finishing before the next begins."""
    pool.connect("desk")
    for _ in range(count - 1):
        pool.report("desk", pool.messages(channel.Offer)[-1].attempt, FINISHED)
    return [offer.attempt.job for offer in pool.messages(channel.Offer)]


def test_a_match_needs_the_consent_of_both_sides(pool):
    pool.connect("refuses", advert('Lab = "physics"; Start = TARGET.Owner != "alice"'))
    pool.connect("unwanted", advert('Lab = "biology"'))
    (job,) = pool.submit('Requirements = TARGET.Lab == "physics"')
    assert pool.where(job) is None
    pool.connect("suits", advert('Lab = "physics"; Start = TARGET.Owner == "alice"'))
    assert pool.where(job) == "suits"


@pytest.mark.parametrize("value", ["TARGET.Missing > 1", "1 / 0", '"yes"'])
def test_an_expression_that_is_not_true_refuses_on_either_side(pool, value):
    pool.connect("odd", advert(f"Start = {value}"))
    (plain,) = pool.submit('Requirements = Machine == "odd"')
    pool.connect("plain")
    (odd,) = pool.submit(f"Requirements = {value}")
    assert (pool.where(plain), pool.where(odd)) == (None, None)


def test_jobs_fill_the_machines_in_the_order_of_their_rank(pool):
    for name, speed in (("slow", "1"), ("unranked", '"fast"'), ("fast", "9.5"), ("shunned", "-1")):
        pool.connect(name, advert(f"Speed = {speed}"))
    jobs = pool.submit("Rank = TARGET.Speed", [""] * 4)
    assert [pool.where(job) for job in jobs] == ["fast", "slow", "unranked", "shunned"]


def test_among_equal_machines_the_emptiest_is_chosen(pool):
    pool.connect("a", advert(cpus=2))
    pool.connect("b", advert(cpus=2))
    assert {pool.where(job) for job in pool.submit(procs=[""] * 2)} == {"a", "b"}


def test_a_machine_is_carved_up_by_what_jobs_request(pool):
    pool.connect("desk", advert(cpus=4, memory=1000))
    jobs = pool.submit(procs=["RequestMemory = 600", "RequestMemory = 600", "RequestCpus = 3", "RequestCpus = 1"])
    assert [pool.where(job) for job in jobs] == ["desk", None, "desk", None]


def test_a_users_jobs_go_by_priority_and_then_by_age(pool):
    old = pool.submit(procs=["", "JobPrio = -1", "JobPrio = 5", ""])
    new = pool.submit(procs=["", "JobPrio = 5"])
    assert order_of_running(pool, 6) == [old[2], new[1], old[0], old[3], new[0], old[1]]


def test_users_share_the_cores_whatever_priority_they_claim(pool):
    alices = pool.submit("JobPrio = 1000; RequestCpus = 2", [""] * 8)
    bobs = pool.submit(procs=[""] * 8, owner="bob")
    pool.connect("desk", advert(cpus=8))
    assert [sum(bool(pool.where(job)) for job in jobs) for jobs in (alices, bobs)] == [2, 4]


def test_users_take_turns_even_on_a_single_core(pool):
    alices, bobs = pool.submit(procs=[""] * 3), pool.submit(procs=[""] * 2, owner="bob")
    assert order_of_running(pool, 5) == [alices[0], bobs[0], alices[1], bobs[1], alices[2]]


@pytest.mark.parametrize("machine_comes_first", [True, False])
@pytest.mark.parametrize(
    ("machine", "shared", "procs"),
    [
        ("", "", ["RequestMemory = 5000", "RequestMemory = 50"]),
        ("", "RequestMemory = Size * 10; Size = 500", ["", "size = 5"]),
        ("", "Requirements = ProcId == 1", ["", ""]),
        ("Start = TARGET.Size < 10", "", ["Size = 50", "Size = 5"]),
        ("Start = TARGET.Size < 10", "Size = Rows * 2", ["Rows = 50", "Rows = 1"]),
        ("Start = TARGET.'it\\'s' < 10", "", ["'it\\'s' = 50", "'it\\'s' = 5"]),
        ("Fits = TARGET.Size < 10", "Requirements = TARGET.Fits", ["Size = 50", "Size = 5"]),
    ],
)
def test_a_job_that_cannot_run_does_not_hide_a_sibling_that_can(pool, machine, shared, procs, machine_comes_first):
    if machine_comes_first:
        pool.connect("desk", advert(machine, cpus=2))
    jobs = pool.submit(shared, procs)
    if not machine_comes_first:
        pool.connect("desk", advert(machine, cpus=2))
    assert [pool.where(job) for job in jobs] == [None, "desk"]


def test_jobs_that_differ_in_nothing_that_matching_reads_are_tried_as_one(pool):
    pool.connect("desk", advert("Start = TARGET.Size > 1"))
    pool.submit("Size = 1", [f'Arguments = "{number}"' for number in range(50)])
    assert len(pool.core.queue.waiting.groups) == 1


def test_a_machine_with_no_full_sandbox_is_offered_only_its_own_homes_jobs(pool):
    pool.connect("desk", StartdBench(sandbox=Level.REDUCED).adverts[-1])
    (strangers,) = pool.submit('SubmitHome = "home-of-desk"')
    (own,) = pool.submit(home="home-of-desk")
    assert (pool.where(strangers), pool.where(own)) == (None, "desk")
    assert pool.why(strangers) == "1 machine: no full sandbox, so only its owner's own jobs run"


@pytest.mark.parametrize(
    ("policy", "idle", "job", "reason"),
    [
        ("", 0, "", "its owner is using it"),
        ("", 0, "RequestCpus = 64", "not enough cores for the job's request"),
        ("", 3600, "RequestMemory = 9000", "not enough memory for the job's request"),
        ("", 3600, 'RequestDisk = "lots"', "the job's request for cores, memory or disk is not a number"),
        ("", 0, 'Requirements = OpSys == "WINDOWS"', "ruled out by the job's requirements"),
        ('START = $(START) && TARGET.Owner != "alice"', 0, "", "ruled out by its owner's policy"),
        ('START = $(START) || TARGET.Owner == "bob"', 0, "", "waiting for its owner to be away"),
        ("START = KeyboardIdle > TARGET.Quiet", 0, "Quiet = 600", "waiting for its owner to be away"),
    ],
)
def test_an_idle_job_is_told_the_most_lasting_obstacle(pool, policy, idle, job, reason):
    pool.connect("desk", StartdBench(policy, idle=idle).adverts[-1])
    (waiting,) = pool.submit(job)
    assert pool.where(waiting) is None
    assert pool.why(waiting) == f"1 machine: {reason}"


def test_the_reason_counts_the_machines_behind_each_obstacle(pool):
    first, second = pool.submit("RequestMemory = 500", ["", ""])
    assert pool.why(first) == "no workstation is connected to the pool"
    pool.connect("desk")
    pool.connect("tiny", advert(memory=100))
    pool.connect("tinier", advert(memory=50))
    assert pool.why(second) == "2 machines: not enough memory for the job's request; 1 machine: busy with other jobs"


def test_requirements_that_read_the_time_come_true_with_no_event(pool):
    pool.connect("desk")
    (job,) = pool.submit("Requirements = time() > QDate + 100")
    pool.wait(100)
    assert pool.where(job) is None
    pool.wait(30)
    assert pool.where(job) == "desk"


@pytest.mark.parametrize(
    "failure", [channel.Declined("disk full"), channel.Evicted("disk full", VacateCode.STARTER_ERROR, RunUsage())]
)
def test_a_machine_that_keeps_failing_a_job_is_asked_less_and_less_often(pool, failure):
    pool.connect("desk")
    (job,) = pool.submit()
    for rest in (1, 2, 4, 8):
        pool.report("desk", pool.attempt_of(job), failure)
        pool.wait(rest - 0.5)
        assert pool.why(job) == "1 machine: gave the job back (disk full)"
        pool.wait(0.5)
        assert pool.where(job) == "desk"
