import random
from contextlib import closing

import pytest

from idlepool.formats.userlog import RunUsage
from idlepool.manager import suitors
from idlepool.manager.events import AgentLeft
from idlepool.protocol import channel
from idlepool.protocol.ids import VacateCode
from idlepool.protocol.resources import Resources
from rigs.manager_bench import FINISHED, LEASE_SECONDS, ManagerBench, advert
from rigs.startd_bench import StartdBench

RANK = 'Rank = (TARGET.Owner == "bob") + 2 * (TARGET.Owner == "carol")'


def running(bench, procs=("",), machine="desk", rank=RANK, **size):
    """Alice's jobs, each a little younger than the one before."""
    bench.connect(machine, advert(rank, **size))
    jobs = bench.submit(procs=procs)
    for job in jobs:
        bench.report(machine, bench.attempt_of(job), channel.Started())
        bench.wait(1)
    return jobs


def displaced(bench):
    return [vacate.attempt.job for vacate in bench.messages(channel.Vacate)]


def leave(bench, job):
    vacate = next(each for each in bench.messages(channel.Vacate) if each.attempt == bench.attempt_of(job))
    bench.report(bench.where(job), vacate.attempt, channel.Evicted(vacate.reason, vacate.code, RunUsage()))


@pytest.mark.parametrize("rank", [RANK, 'Rank = TARGET.Owner == "alice" ? -1 : 0'])
def test_a_machine_takes_the_jobs_that_it_prefers_whatever_the_fair_order(bench, rank):
    alices, bobs = bench.submit(procs=[""] * 3), bench.submit(procs=[""] * 3, owner="bob")
    bench.connect("desk", advert(rank, cpus=4))
    assert [offer.attempt.job for offer in bench.messages(channel.Offer)] == [*bobs, alices[0]]


def test_a_preferred_job_displaces_another_which_runs_again_afterwards(bench):
    (alices,) = running(bench)
    (bobs,) = bench.submit(owner="bob")
    assert bench.why(bobs).startswith("desk prefers this job and is making room: 1 job must leave first")
    leave(bench, alices)
    assert bench.ad_of(alices)["VacateReasonCode"] == VacateCode.PREEMPTED_BY_RANK
    assert "owner prefers another job" in bench.ad_of(alices)["VacateReason"]
    bench.report("desk", bench.attempt_of(bobs), FINISHED)
    assert (bench.where(alices), displaced(bench)) == ("desk", [alices])


@pytest.mark.parametrize(
    ("procs", "wanted", "expected"),
    [
        (["", "", "", ""], "RequestCpus = 2", {2, 3}),
        (["RequestCpus = 2", "", ""], "RequestCpus = 2", {0}),
        (["RequestCpus = 2", "", ""], "", {2}),
        (["RequestMemory = 900", "", ""], "RequestMemory = 500", {0}),
        (["", ""], "RequestCpus = 3", {1}),
    ],
)
def test_the_fewest_and_youngest_make_way(bench, procs, wanted, expected):
    running(bench, procs, cpus=4)
    bench.submit(wanted, owner="bob")
    assert {job.proc for job in displaced(bench)} == expected


@pytest.mark.parametrize(
    ("owner", "job"),
    [
        ("dave", ""),
        ("bob", "RequestCpus = 3"),
        ("bob", "RequestCpus = 2"),
        ("bob", "Requirements = false"),
        ("bob", "WantJobNetworking = true"),
    ],
)
def test_nothing_makes_way_for_an_equal_or_for_a_job_that_still_could_not_run(bench, owner, job):
    running(bench, cpus=2)
    bench.submit(owner="carol")
    bench.submit(job, owner=owner)
    assert displaced(bench) == []


@pytest.mark.parametrize("other", ["", RANK])
def test_nothing_makes_way_for_a_job_that_can_run_elsewhere(bench, other):
    running(bench)
    bench.connect("other", advert(other))
    (bobs,) = bench.submit(owner="bob")
    assert (bench.where(bobs), displaced(bench)) == ("other", [])


def test_each_waiting_job_clears_one_machine_where_least_is_lost(bench):
    jobs = [running(bench, machine=name)[0] for name in "abc"]
    bench.submit(procs=["", ""], owner="bob")
    bench.wait(100)
    assert displaced(bench) == [jobs[2], jobs[1]]


def test_the_room_is_kept_while_the_last_job_leaves(bench):
    first, second = running(bench, ["", ""], cpus=2)
    (wide,) = bench.submit("RequestCpus = 2", owner="bob")
    leave(bench, first)
    (narrow,) = bench.submit("JobPrio = 9", owner="bob")
    assert bench.why(first) == bench.why(narrow) == "1 machine: keeping room for a job that its owner prefers"
    leave(bench, second)
    assert bench.where(wide) == "desk"


@pytest.mark.parametrize("ending", ["remove", "hold", "elsewhere"])
def test_the_room_is_given_up_when_its_job_no_longer_waits(bench, ending):
    first, _ = running(bench, ["", ""], cpus=2)
    (wide,) = bench.submit('RequestCpus = 2; Rank = Name == "other"', owner="bob")
    leave(bench, first)
    if ending == "elsewhere":
        bench.connect("other", advert('Start = TARGET.Owner == "bob"', cpus=2))
    else:
        bench.act(ending, wide)
    assert bench.where(first) == "desk"


def test_a_still_better_job_takes_the_room_that_is_being_made(bench):
    (alices,) = running(bench)
    (bobs,), (carols,) = bench.submit(owner="bob"), bench.submit(owner="carol")
    leave(bench, alices)
    assert (bench.where(bobs), bench.where(carols), displaced(bench)) == (None, "desk", [alices])


def test_after_a_restart_the_request_is_repeated_and_no_second_machine_is_cleared(bench):
    (older,), (younger,) = running(bench, machine="a"), running(bench, machine="b")
    (bobs,) = bench.submit(owner="bob")
    bench.restart()
    for machine, job in (("a", older), ("b", younger)):
        bench.connect(machine, advert(RANK), attempts=(bench.attempt_of(job),))
    assert displaced(bench) == [younger, younger]
    leave(bench, younger)
    assert bench.where(bobs) == "b"


@pytest.mark.parametrize("vanishes", [True, False])
def test_a_job_looks_elsewhere_once_its_machine_is_lost_or_taken_back(bench, vanishes):
    (older,), (younger,) = running(bench, machine="a"), running(bench, machine="b")
    bench.submit(owner="bob")
    if vanishes:
        bench.tell(AgentLeft("b"))
        for _ in range(2):
            assert displaced(bench) == [younger]
            bench.say("a", channel.Heartbeat(0))
            bench.wait(LEASE_SECONDS / 2 + 10)
    else:
        bench.say("b", advert(f"{RANK}; Available = false"))
    assert displaced(bench) == [younger, older]


@pytest.mark.parametrize("rank", ["TARGET.JobStatus == 1", "TARGET.NumJobStarts =?= undefined", "random(100)"])
def test_no_rank_makes_jobs_displace_each_other_in_turn(bench, rank):
    running(bench, rank=f"Rank = {rank}")
    bench.submit()
    bench.wait(500)
    assert displaced(bench) == []


def test_a_job_that_the_machine_gives_back_displaces_less_and_less_often(bench):
    (alices,) = running(bench)
    (bobs,) = bench.submit(owner="bob")
    for times, calm in enumerate((120, 240, 480), start=1):
        leave(bench, alices)
        bench.report("desk", bench.attempt_of(bobs), channel.Declined("no"))
        bench.say("desk", channel.Heartbeat(0))
        bench.wait(calm)
        assert (bench.where(alices), len(displaced(bench))) == ("desk", times)
        bench.wait(40)


@pytest.mark.parametrize("policy", ["", "RANK = 5"])
def test_a_machine_with_no_preference_costs_nothing(bench, monkeypatch, policy):
    monkeypatch.delattr(suitors.Regard, "suitors")
    bench.connect("desk", StartdBench(policy, idle=3600).adverts[-1])
    bench.submit("RequestCpus = TARGET.Cpus")
    (bobs,) = bench.submit(owner="bob")
    assert bench.why(bobs) == "1 machine: busy with other jobs"


@pytest.mark.parametrize("seed", range(25))
def test_a_pool_of_rival_preferences_never_overbooks_and_comes_to_rest(seed):
    chance, users = random.Random(seed), ["alice", "bob", "carol"]
    with closing((bench := ManagerBench()).database):
        for name in "abcd":
            first, second = chance.sample(users, 2)
            rank = f'Rank = 2 * (TARGET.Owner == "{first}") + (TARGET.Owner == "{second}")'
            bench.connect(name, advert(chance.choice([rank, rank, rank, ""]), cpus=chance.choice([2, 4])))
        queue = bench.core.queue
        for step in range(120):
            placed = [(machine, each) for machine, jobs in queue.placed.items() for each in jobs.values()]
            leaving = [each.attempt.job for _, each in placed if each.displaced]
            if step < 40 and chance.random() < 0.4:
                asks = f"RequestCpus = {chance.randint(1, 4)}; RequestMemory = {chance.choice([1, 400])}"
                bench.submit(asks, [""] * chance.randint(1, 3), owner=chance.choice(users))
            elif step < 40 and placed and chance.random() < 0.4:
                machine, placement = chance.choice(placed)
                bench.report(machine, placement.attempt, FINISHED)
            elif leaving:
                leave(bench, chance.choice(leaving))
            for name, machine in bench.core.collector.machines.items():
                assert not machine.total.lacks(queue.claimed.get(name, Resources()))
        assert (leaving, queue.promised) == ([], {})
        assert not any("about to" in bench.why(group.first().id) for group in queue.waiting.groups)
