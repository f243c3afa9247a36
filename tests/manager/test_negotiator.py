import pytest

from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel
from idlepool.protocol.ids import VacateCode
from idlepool.workstation.sandbox.interface import Level
from rigs.manager_bench import FINISHED, advert
from rigs.startd_bench import StartdBench


def order_of_running(bench, count):
    """On one core, with each job finishing before the next begins."""
    bench.connect("desk")
    for _ in range(count - 1):
        bench.report("desk", bench.messages(channel.Offer)[-1].attempt, FINISHED)
    return [offer.attempt.job for offer in bench.messages(channel.Offer)]


def test_a_match_needs_the_consent_of_both_sides(bench):
    bench.connect("refuses", advert('Lab = "physics"; Start = TARGET.Owner != "alice"'))
    bench.connect("unwanted", advert('Lab = "biology"'))
    (job,) = bench.submit('Requirements = TARGET.Lab == "physics"')
    assert bench.where(job) is None
    bench.connect("suits", advert('Lab = "physics"; Start = TARGET.Owner == "alice"'))
    assert bench.where(job) == "suits"


@pytest.mark.parametrize("value", ["TARGET.Missing > 1", "1 / 0", '"yes"'])
def test_an_expression_that_is_not_true_refuses_on_either_side(bench, value):
    bench.connect("odd", advert(f"Start = {value}"))
    (plain,) = bench.submit('Requirements = Machine == "odd"')
    bench.connect("plain")
    (odd,) = bench.submit(f"Requirements = {value}")
    assert (bench.where(plain), bench.where(odd)) == (None, None)


def test_jobs_fill_the_machines_in_the_order_of_their_rank(bench):
    for name, speed in (("slow", "1"), ("unranked", '"fast"'), ("fast", "9.5"), ("shunned", "-1")):
        bench.connect(name, advert(f"Speed = {speed}"))
    jobs = bench.submit("Rank = TARGET.Speed", [""] * 4)
    assert [bench.where(job) for job in jobs] == ["fast", "slow", "unranked", "shunned"]


def test_among_equal_machines_the_emptiest_is_chosen(bench):
    bench.connect("a", advert(cpus=2))
    bench.connect("b", advert(cpus=2))
    assert {bench.where(job) for job in bench.submit(procs=[""] * 2)} == {"a", "b"}


def test_a_machine_is_carved_up_by_what_jobs_request(bench):
    bench.connect("desk", advert(cpus=4, memory=1000))
    jobs = bench.submit(procs=["RequestMemory = 600", "RequestMemory = 600", "RequestCpus = 3", "RequestCpus = 1"])
    assert [bench.where(job) for job in jobs] == ["desk", None, "desk", None]


def test_a_users_jobs_go_by_priority_and_then_by_age(bench):
    old = bench.submit(procs=["", "JobPrio = -1", "JobPrio = 5", ""])
    new = bench.submit(procs=["", "JobPrio = 5"])
    assert order_of_running(bench, 6) == [old[2], new[1], old[0], old[3], new[0], old[1]]


def test_users_share_the_cores_whatever_priority_they_claim(bench):
    alices = bench.submit("JobPrio = 1000; RequestCpus = 2", [""] * 8)
    bobs = bench.submit(procs=[""] * 8, owner="bob")
    bench.connect("desk", advert(cpus=8))
    assert [sum(bool(bench.where(job)) for job in jobs) for jobs in (alices, bobs)] == [2, 4]


def test_users_take_turns_even_on_a_single_core(bench):
    alices, bobs = bench.submit(procs=[""] * 3), bench.submit(procs=[""] * 2, owner="bob")
    assert order_of_running(bench, 5) == [alices[0], bobs[0], alices[1], bobs[1], alices[2]]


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
def test_a_job_that_cannot_run_does_not_hide_a_sibling_that_can(bench, machine, shared, procs, machine_comes_first):
    if machine_comes_first:
        bench.connect("desk", advert(machine, cpus=2))
    jobs = bench.submit(shared, procs)
    if not machine_comes_first:
        bench.connect("desk", advert(machine, cpus=2))
    assert [bench.where(job) for job in jobs] == [None, "desk"]


def test_jobs_that_differ_in_nothing_that_matching_reads_are_tried_as_one(bench):
    bench.connect("desk", advert("Start = TARGET.Size > 1"))
    bench.submit("Size = 1", [f'Arguments = "{number}"' for number in range(50)])
    assert len(bench.core.queue.waiting.groups) == 1


def test_a_machine_with_no_full_sandbox_is_offered_only_its_own_homes_jobs(bench):
    bench.connect("desk", StartdBench(sandbox=Level.REDUCED).adverts[-1])
    (strangers,) = bench.submit('SubmitHome = "home-of-desk"')
    (own,) = bench.submit(home="home-of-desk")
    assert (bench.where(strangers), bench.where(own)) == (None, "desk")
    assert bench.why(strangers) == "1 machine: no full sandbox, so only its owner's own jobs run"


@pytest.mark.parametrize(
    ("policy", "idle", "job", "reason"),
    [
        ("", 0, "", "its owner is using it"),
        ("", 0, "RequestCpus = 64", "not enough cores for the job's request"),
        ("", 3600, "RequestMemory = 9000", "not enough memory for the job's request"),
        ("", 3600, 'RequestDisk = "lots"', "the job's request for cores, memory or disk is not a number"),
        ("", 0, "Requirements = HasMatlab", "ruled out by the job's requirements"),
        ('START = $(START) && TARGET.Owner != "alice"', 0, "", "ruled out by its owner's policy"),
        ('START = $(START) || TARGET.Owner == "bob"', 0, "", "waiting for its owner to be away"),
        ("START = KeyboardIdle > TARGET.Quiet", 0, "Quiet = 600", "waiting for its owner to be away"),
    ],
)
def test_an_idle_job_is_told_the_most_lasting_obstacle(bench, policy, idle, job, reason):
    bench.connect("desk", StartdBench(policy, idle=idle).adverts[-1])
    (waiting,) = bench.submit(job)
    assert bench.where(waiting) is None
    assert bench.why(waiting) == f"1 machine: {reason}"


def test_the_reason_counts_the_machines_behind_each_obstacle(bench):
    first, second = bench.submit("RequestMemory = 500", ["", ""])
    assert bench.why(first) == "no workstation is connected to the pool"
    bench.connect("desk")
    bench.connect("tiny", advert(memory=100))
    bench.connect("tinier", advert(memory=50))
    assert bench.why(second) == "2 machines: not enough memory for the job's request; 1 machine: busy with other jobs"


def test_requirements_that_read_the_time_come_true_with_no_event(bench):
    bench.connect("desk")
    (job,) = bench.submit("Requirements = time() > QDate + 100")
    bench.wait(100)
    assert bench.where(job) is None
    bench.wait(30)
    assert bench.where(job) == "desk"


@pytest.mark.parametrize(
    "failure", [channel.Declined("disk full"), channel.Evicted("disk full", VacateCode.STARTER_ERROR, RunUsage())]
)
def test_a_machine_that_keeps_failing_a_job_is_asked_less_and_less_often(bench, failure):
    bench.connect("desk")
    (job,) = bench.submit()
    for rest in (1, 2, 4, 8):
        bench.report("desk", bench.attempt_of(job), failure)
        bench.wait(rest - 0.5)
        assert bench.why(job) == "1 machine: gave the job back (disk full)"
        bench.wait(0.5)
        assert bench.where(job) == "desk"
