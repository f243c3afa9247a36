"""What the real core does, as the history tells it."""

import random
import sqlite3

import pytest

from idlepool.formats.userlog import RunUsage
from idlepool.manager.events import AgentLeft, DrainOrdered
from idlepool.manager.trends.census import Cores, count_cores
from idlepool.protocol import channel
from idlepool.protocol.checkpoints import Generation
from idlepool.protocol.fairness import ResetUsage, SetFactor
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import JobStatus
from idlepool.protocol.trends import Work
from rigs.manager_bench import FINISHED, advert

HOUR, YEAR = 3600, 365 * 86400
EVICTED = channel.Evicted("the owner is back", 1011, RunUsage())
IN_USE = "Available = false"


def start(bench, cores=2, owner="alice", machine="desk"):
    bench.connect(machine, advert(cpus=cores))
    (job,) = bench.submit(f"RequestCpus = {cores}", owner=owner)
    bench.report(machine, attempt := bench.attempt_of(job), channel.Started())
    return job, attempt


def checkpointed(number, seconds):
    return channel.Checkpointed(Generation(number, Outputs(), seconds), RunUsage())


def test_every_core_is_in_one_state(bench):
    _, attempt = start(bench, 2)
    bench.say("desk", advert(cpus=8, resting_cpus=1))
    bench.connect("busy", advert(IN_USE, cpus=4))
    bench.connect("drained", advert(cpus=16))
    bench.tell(DrainOrdered("drained", "root", "gently"))
    bench.submit("Requirements = false", ["", "", ""])
    assert count_cores(bench.core) == Cores(with_owners=5, free=5, working=2, withheld=16)
    bench.run(150)
    bench.report("desk", attempt, channel.Suspended(1))
    bench.say("desk", advert(IN_USE, cpus=8))
    assert count_cores(bench.core) == Cores(with_owners=12, withheld=16)
    bench.run(150)
    trend = bench.trend()
    means = [each[-2] for each in (trend.with_owners, trend.free, trend.working, trend.withheld, trend.waiting_jobs)]
    assert means == [8.5, 2.5, 1, 16, 3]


def test_work_is_given_and_then_kept_or_lost_but_frozen_time_is_none_of_them(bench):
    job, attempt = start(bench)
    bench.run(1800)
    bench.report("desk", attempt, checkpointed(1, 1800))
    bench.run(900)
    bench.report("desk", attempt, channel.Suspended(1))
    bench.run(300)
    assert bench.trend().total == Work(1.5, 1, 0, 0, 0)
    bench.report("desk", attempt, EVICTED)
    bench.report("desk", attempt := bench.attempt_of(job), channel.Started())
    bench.report("desk", attempt, channel.Suspended(1))
    bench.run(300)
    bench.report("desk", attempt, channel.Resumed())
    bench.run(450)
    bench.report("desk", attempt, FINISHED)
    whole = Work(core_hours=1.75, kept_core_hours=1.25, lost_core_hours=0.5, runs_finished=1, evictions=1)
    assert [bench.trend(period).total for period in ("day", "week", "year")] == [whole] * 3
    assert bench.trend().ever == bench.usage().total == bench.users().users[0].total == whole


@pytest.mark.parametrize("verb", ["hold", "remove"])
def test_work_that_its_user_throws_away_is_not_blamed_on_evictions(bench, verb):
    job, attempt = start(bench)
    bench.run(900)
    bench.act(verb, job)
    bench.report("desk", attempt, EVICTED)
    assert bench.trend().total == Work(core_hours=0.5)


def test_a_checkpoint_that_proves_bad_is_lost_and_its_work_is_not_kept_twice(bench):
    job, attempt = start(bench)
    bench.run(900)
    bench.report("desk", attempt, checkpointed(1, 900))
    bench.report("desk", attempt, EVICTED)
    bench.run(60)
    bench.report("desk", bench.attempt_of(job), channel.Evicted("bad", 1011, RunUsage(), failed_generation=1))
    bench.report("desk", attempt := bench.attempt_of(job), channel.Started())
    assert min(filter(None, bench.trend().kept_core_hours)) > 0
    bench.run(1800)
    bench.report("desk", attempt, FINISHED)
    total = bench.trend().total
    assert (total.kept_core_hours, total.lost_core_hours) == (1, 0.5)


@pytest.mark.parametrize("how", ["stopped", "asleep"])
def test_a_manager_that_was_off_leaves_a_gap_and_not_zeros(bench, how):
    _, attempt = start(bench)
    bench.run(600)
    bench.leap(885, steady=885)
    bench.restart() if how == "stopped" else bench.connect("desk", advert(cpus=2), attempts=(attempt,))
    bench.wait(15, asleep=True)
    bench.recorder.record(bench.now)
    bench.connect("desk", advert(cpus=2), attempts=(attempt,))
    bench.run(300)
    trend, (alice,) = bench.trend(), bench.users().users
    assert trend.working[-8:-3] == alice.cores[-8:-3] == [None, 2, 2, None, None]
    assert trend.core_hours[-5:-3] == alice.priority[-5:-3] == [None, None]
    assert trend.working[-2] == alice.cores[-2] == 2
    assert trend.total.core_hours == pytest.approx(2 * 900 / HOUR, abs=2 * 30 / HOUR)


def test_what_a_crashed_manager_committed_but_did_not_record_counts_once_and_on_its_own_day(bench):
    _, attempt = start(bench)
    bench.run(90)
    bench.report("desk", attempt, FINISHED)
    bench.leap(3 * 86400, steady=3 * 86400)
    bench.restart()
    bench.restart()
    assert bench.trend("day").total == Work()
    assert bench.trend("week").total == bench.trend().ever == Work(0.05, 0.05, 0, 1, 0)


def test_a_record_that_fails_loses_none_of_the_totals(bench, caplog):
    _, attempt = start(bench)
    bench.database.execute("CREATE TRIGGER no BEFORE INSERT ON trend_steps BEGIN SELECT raise(FAIL, 'broken'); END")
    bench.run(900)
    bench.report("desk", attempt, FINISHED)
    assert bench.trend().ever == Work()
    assert [each.message for each in caplog.records] == ["Cannot add to the pool's history: broken"]
    bench.database.execute("DROP TRIGGER no")
    assert bench.trend().total == Work(0.5, 0.5, 0, 1, 0)


@pytest.mark.parametrize("seconds", [70 * YEAR, HOUR, -300, -HOUR, -50 * YEAR])
def test_a_clock_that_is_set_wrong_and_then_right_erases_nothing_and_invents_nothing(bench, seconds):
    _, first = start(bench)
    _, second = start(bench, machine="other")
    bench.run(900)
    bench.leap(seconds)
    bench.run(900)
    bench.report("desk", first, FINISHED)
    bench.leap(-seconds)
    bench.run(900)
    bench.report("other", second, EVICTED)
    trend = bench.trend()
    assert trend.working[-10:-7] == [4, 4, 4] and max(filter(None, trend.working)) == 4
    assert trend.ever.core_hours == bench.usage().total.core_hours == 2.5
    assert trend.ever.kept_core_hours <= 1 and trend.ever.lost_core_hours <= 1.5


def test_priorities_are_those_of_userprio_and_a_reset_erases_no_history(bench):
    _, attempt = start(bench, 50)
    bench.adjust(SetFactor("alice", 2000))
    bench.run(600)
    (alice,) = bench.users().users
    assert 1000 < alice.priority[-3] < alice.priority[-2] == bench.core.ledger.accountant.account("alice").effective
    bench.report("desk", attempt, FINISHED)
    bench.adjust(ResetUsage("alice"))
    bench.run(300)
    (later,) = bench.users().users
    assert later.priority[-4:-1] == [*alice.priority[-3:-1], 500] and later.total.core_hours == alice.total.core_hours


def test_the_heaviest_users_and_the_caller_are_listed_and_the_rest_are_summed(bench):
    for cores, name in enumerate(["eve", "dan", "cat", "bob", "amy"], 1):
        start(bench, cores, name, machine=f"desk-{name}")
    bench.run(300)
    found = bench.users("dan", most_users=2)
    assert [(each.name, each.cores[-2]) for each in found.users] == [("amy", 5), ("bob", 4), ("dan", 2)]
    assert (found.other_users, found.other_cores[-3:]) == (2, [None, 4, None])


def test_a_machine_that_claims_absurdly_many_cores_does_not_stop_the_recording(bench):
    start(bench, 1 << 52)
    bench.connect("other", advert(cpus=1 << 62))
    bench.run(300)
    assert bench.trend().working[-2] == bench.trend().free[-2] == 1 << 16


def test_looking_and_recording_read_no_job(bench):
    start(bench)
    bench.core.queue.clusters = bench.core.queue.placed = None
    bench.commit = lambda: bench.store.commit(bench.core.ledger.take_writes())
    bench.database.set_authorizer(lambda _, table, *__: sqlite3.SQLITE_DENY * (table in ("jobs", "history")))
    bench.leap(90, steady=90)
    assert bench.trend().total.core_hours == 0.05


@pytest.mark.parametrize("seed", range(3))
def test_through_any_mishaps_the_totals_are_those_of_the_jobs_own_ads(bench, seed):
    chance, machines = random.Random(seed), ["a", "b", "c"]
    jobs = bench.submit("RequestCpus = 2", [""] * 40) + bench.submit("RequestCpus = 2", [""] * 40, owner="bob")
    jobs += bench.submit("RequestCpus = 2; JobUniverse = 11; JobPrio = 1", [""] * 2)
    core_seconds = 0
    for _ in range(250):
        queue, machine = bench.core.queue, chance.choice(machines)
        runs = list(queue.placed.get(machine, {}).values())
        if chance.random() < 0.05:
            bench.recorder.record(bench.now)
            bench.restart()
        elif machine not in bench.core.collector.machines:
            bench.connect(machine, advert(cpus=4), attempts=tuple(run.attempt for run in runs))
        elif chance.random() < 0.05:
            bench.tell(AgentLeft(machine))
        elif runs:
            run = chance.choice(runs)
            pause = channel.Suspended(1) if run.suspended_at is None else channel.Resumed()
            news = (
                chance.choice([pause, FINISHED, EVICTED, checkpointed(1, 30)]) if run.started_at else channel.Started()
            )
            bench.report(machine, run.attempt, news)
        placed = [run for runs in bench.core.queue.placed.values() for run in runs.values()]
        working, tally = sum(run.suspended_at is None for run in placed), bench.core.ledger.usage
        assert (tally.running, tally.suspended) == (working, len(placed) - working)
        core_seconds += 2 * working * 15
        bench.run(15)
    ads = [bench.ad_of(job) for job in jobs]

    def summed(name):
        return sum(ad.get(name, 0) for ad in ads)

    assert bench.trend().total == bench.trend("year").total == bench.usage().total
    assert bench.trend().total == Work(
        core_seconds / HOUR,
        2 * (summed("CommittedTime") - summed("CommittedSuspensionTime")) / HOUR,
        2 * summed("LostTime") / HOUR,
        summed("NumJobCompletions"),
        summed("NumVacates"),
    )
    assert summed("LostTime") and summed("NumJobCompletions") > 10


def test_held_jobs_are_counted_through_a_restart(bench):
    first, second, _ = bench.submit("", [""] * 3)
    bench.act("hold", first)
    bench.act("hold", second)
    bench.restart()
    assert bench.core.ledger.usage.held == 2
    bench.act("remove", first)
    assert bench.core.ledger.usage.held == 1 and bench.ad_of(second)["JobStatus"] == JobStatus.HELD
