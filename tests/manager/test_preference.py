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


def running(pool, procs=("",), machine="desk", rank=RANK, **size):
    """Alice's jobs, each a little younger than the one before."""
    pool.connect(machine, advert(rank, **size))
    jobs = pool.submit(procs=procs)
    for job in jobs:
        pool.report(machine, pool.attempt_of(job), channel.Started())
        pool.wait(1)
    return jobs


def displaced(pool):
    return [vacate.attempt.job for vacate in pool.messages(channel.Vacate)]


def leave(pool, job):
    vacate = next(each for each in pool.messages(channel.Vacate) if each.attempt == pool.attempt_of(job))
    pool.report(pool.where(job), vacate.attempt, channel.Evicted(vacate.reason, vacate.code, RunUsage()))


@pytest.mark.parametrize("rank", [RANK, 'Rank = TARGET.Owner == "alice" ? -1 : 0'])
def test_a_machine_takes_the_jobs_that_it_prefers_whatever_the_fair_order(pool, rank):
    alices, bobs = pool.submit(procs=[""] * 3), pool.submit(procs=[""] * 3, owner="bob")
    pool.connect("desk", advert(rank, cpus=4))
    assert [offer.attempt.job for offer in pool.messages(channel.Offer)] == [*bobs, alices[0]]


def test_a_preferred_job_displaces_another_which_runs_again_afterwards(pool):
    (alices,) = running(pool)
    (bobs,) = pool.submit(owner="bob")
    assert pool.why(bobs).startswith("desk prefers this job and is making room: 1 job must leave first")
    leave(pool, alices)
    assert pool.ad_of(alices)["VacateReasonCode"] == VacateCode.PREEMPTED_BY_RANK
    assert "owner prefers another job" in pool.ad_of(alices)["VacateReason"]
    pool.report("desk", pool.attempt_of(bobs), FINISHED)
    assert (pool.where(alices), displaced(pool)) == ("desk", [alices])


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
def test_the_fewest_and_youngest_make_way(pool, procs, wanted, expected):
    running(pool, procs, cpus=4)
    pool.submit(wanted, owner="bob")
    assert {job.proc for job in displaced(pool)} == expected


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
def test_nothing_makes_way_for_an_equal_or_for_a_job_that_still_could_not_run(pool, owner, job):
    running(pool, cpus=2)
    pool.submit(owner="carol")
    pool.submit(job, owner=owner)
    assert displaced(pool) == []


@pytest.mark.parametrize("other", ["", RANK])
def test_nothing_makes_way_for_a_job_that_can_run_elsewhere(pool, other):
    running(pool)
    pool.connect("other", advert(other))
    (bobs,) = pool.submit(owner="bob")
    assert (pool.where(bobs), displaced(pool)) == ("other", [])


def test_each_waiting_job_clears_one_machine_where_least_is_lost(pool):
    jobs = [running(pool, machine=name)[0] for name in "abc"]
    pool.submit(procs=["", ""], owner="bob")
    pool.wait(100)
    assert displaced(pool) == [jobs[2], jobs[1]]


def test_the_room_is_kept_while_the_last_job_leaves(pool):
    first, second = running(pool, ["", ""], cpus=2)
    (wide,) = pool.submit("RequestCpus = 2", owner="bob")
    leave(pool, first)
    (narrow,) = pool.submit("JobPrio = 9", owner="bob")
    assert pool.why(first) == pool.why(narrow) == "1 machine: keeping room for a job that its owner prefers"
    leave(pool, second)
    assert pool.where(wide) == "desk"


@pytest.mark.parametrize("ending", ["remove", "hold", "elsewhere"])
def test_the_room_is_given_up_when_its_job_no_longer_waits(pool, ending):
    first, _ = running(pool, ["", ""], cpus=2)
    (wide,) = pool.submit('RequestCpus = 2; Rank = Name == "other"', owner="bob")
    leave(pool, first)
    if ending == "elsewhere":
        pool.connect("other", advert('Start = TARGET.Owner == "bob"', cpus=2))
    else:
        pool.act(ending, wide)
    assert pool.where(first) == "desk"


def test_a_still_better_job_takes_the_room_that_is_being_made(pool):
    (alices,) = running(pool)
    (bobs,), (carols,) = pool.submit(owner="bob"), pool.submit(owner="carol")
    leave(pool, alices)
    assert (pool.where(bobs), pool.where(carols), displaced(pool)) == (None, "desk", [alices])


def test_after_a_restart_the_request_is_repeated_and_no_second_machine_is_cleared(pool):
    (older,), (younger,) = running(pool, machine="a"), running(pool, machine="b")
    (bobs,) = pool.submit(owner="bob")
    pool.restart()
    for machine, job in (("a", older), ("b", younger)):
        pool.connect(machine, advert(RANK), attempts=(pool.attempt_of(job),))
    assert displaced(pool) == [younger, younger]
    leave(pool, younger)
    assert pool.where(bobs) == "b"


@pytest.mark.parametrize("vanishes", [True, False])
def test_a_job_looks_elsewhere_once_its_machine_is_lost_or_taken_back(pool, vanishes):
    (older,), (younger,) = running(pool, machine="a"), running(pool, machine="b")
    pool.submit(owner="bob")
    if vanishes:
        pool.tell(AgentLeft("b"))
        for _ in range(2):
            assert displaced(pool) == [younger]
            pool.say("a", channel.Heartbeat(0))
            pool.wait(LEASE_SECONDS / 2 + 10)
    else:
        pool.say("b", advert(f"{RANK}; Available = false"))
    assert displaced(pool) == [younger, older]


@pytest.mark.parametrize("rank", ["TARGET.JobStatus == 1", "TARGET.NumJobStarts =?= undefined", "random(100)"])
def test_no_rank_makes_jobs_displace_each_other_in_turn(pool, rank):
    running(pool, rank=f"Rank = {rank}")
    pool.submit()
    pool.wait(500)
    assert displaced(pool) == []


def test_a_job_that_the_machine_gives_back_displaces_less_and_less_often(pool):
    (alices,) = running(pool)
    (bobs,) = pool.submit(owner="bob")
    for times, calm in enumerate((120, 240, 480), start=1):
        leave(pool, alices)
        pool.report("desk", pool.attempt_of(bobs), channel.Declined("no"))
        pool.say("desk", channel.Heartbeat(0))
        pool.wait(calm)
        assert (pool.where(alices), len(displaced(pool))) == ("desk", times)
        pool.wait(40)


@pytest.mark.parametrize("policy", ["", "RANK = 5"])
def test_a_machine_with_no_preference_costs_nothing(pool, monkeypatch, policy):
    monkeypatch.delattr(suitors.Regard, "suitors")
    pool.connect("desk", StartdBench(policy, idle=3600).adverts[-1])
    pool.submit("RequestCpus = TARGET.Cpus")
    (bobs,) = pool.submit(owner="bob")
    assert pool.why(bobs) == "1 machine: busy with other jobs"


@pytest.mark.parametrize("seed", range(25))
def test_a_pool_of_rival_preferences_never_overbooks_and_comes_to_rest(seed):
    chance, users = random.Random(seed), ["alice", "bob", "carol"]
    with closing((pool := ManagerBench()).database):
        for name in "abcd":
            first, second = chance.sample(users, 2)
            rank = f'Rank = 2 * (TARGET.Owner == "{first}") + (TARGET.Owner == "{second}")'
            pool.connect(name, advert(chance.choice([rank, rank, rank, ""]), cpus=chance.choice([2, 4])))
        queue = pool.core.queue
        for step in range(120):
            placed = [(machine, each) for machine, jobs in queue.placed.items() for each in jobs.values()]
            leaving = [each.attempt.job for _, each in placed if each.displaced]
            if step < 40 and chance.random() < 0.4:
                asks = f"RequestCpus = {chance.randint(1, 4)}; RequestMemory = {chance.choice([1, 400])}"
                pool.submit(asks, [""] * chance.randint(1, 3), owner=chance.choice(users))
            elif step < 40 and placed and chance.random() < 0.4:
                machine, placement = chance.choice(placed)
                pool.report(machine, placement.attempt, FINISHED)
            elif leaving:
                leave(pool, chance.choice(leaving))
            for name, machine in pool.core.collector.machines.items():
                assert not machine.total.lacks(queue.claimed.get(name, Resources()))
        assert (leaving, queue.promised) == ([], {})
        assert not any("about to" in pool.why(group.first().id) for group in queue.waiting.groups)
