"""Matching looks only at what has changed, and must decide as if it had looked at everything."""

import random

import pytest

from idlepool.formats.userlog import RunUsage
from idlepool.manager import negotiator, openings
from idlepool.manager.effort import Look
from idlepool.manager.events import AgentLeft, UserActed
from idlepool.manager.openings import Openings
from idlepool.protocol import channel
from idlepool.protocol.ids import VacateCode
from rigs.manager_bench import FINISHED, ManagerBench, advert

_JOBS = (
    *("", "RequestCpus = 3", "RequestMemory = 700", "Rank = TARGET.Floor", "ExpectedRunTime = 7200"),
    *("Requirements = TARGET.Floor > 1", "Requirements = TARGET.Floor == 0; RequestCpus = 2"),
    "Requirements = TARGET.Floor > 2; Rank = -TARGET.Memory; RequestMemory = TARGET.Floor * 200",
)
_POLICIES = (
    *("", "", "Available = false", 'Start = TARGET.Owner != "bob"', 'Rank = TARGET.Owner == "carol"'),
    *("ExpectedFreeSeconds = 600", "ExpectedFreeSeconds = 90000"),
)
_OUTCOMES = (
    *(FINISHED, FINISHED, FINISHED, channel.Declined("it is busy")),
    channel.Evicted("the owner is back", VacateCode.STARTD_PREEMPT_EXPRESSION, RunUsage()),
    channel.Finished(1, None, RunUsage(), FINISHED.outputs),
)


class _WithNoMemory(Openings):
    def begin_round(self, queue, machines, now):
        self.note_changes(machines)
        super().begin_round(queue, machines, now)

    def with_room(self, queue, machines):
        return list(machines.values())

    def ranking(self, machines):
        return [each for each in machines.values() if each.ranks_jobs and each.is_available]

    def refused_in(self, search):
        return None


def _what_is_sent(seed):
    bench, chance = ManagerBench(), random.Random(seed)
    queue = bench.core.queue
    for _ in range(250):
        name, roll = f"desk{chance.randrange(6)}", chance.random()
        policy = f"Floor = {chance.randrange(4)}; {chance.choice(_POLICIES)}"
        shown = advert(policy, cpus=chance.randint(1, 4), resting_cpus=chance.choice((0, 0, 1)))
        runs = list(queue.placed.get(name, {}).values())
        if name not in bench.core.collector.machines:
            bench.connect(name, shown, attempts=tuple(run.attempt for run in runs))
        elif roll < 0.15:
            bench.say(name, shown)
        elif roll < 0.18:
            bench.tell(AgentLeft(name))
        elif roll < 0.33:
            bench.submit(chance.choice(_JOBS), [""] * chance.randint(1, 3), owner=chance.choice(("bob", "carol", "di")))
        elif roll < 0.45:
            bench.wait(chance.choice((1, 5)))
        elif runs:
            bench.report(name, chance.choice(runs).attempt, chance.choice(_OUTCOMES))
        bench.sent.append("next")
    bench.database.close()
    return [each if each == "next" else (each.machine, each.message) for each in bench.sent]


@pytest.mark.parametrize("seed", range(12))
def test_the_same_is_offered_as_when_every_machine_is_asked_in_each_pass(monkeypatch, seed):
    sent = _what_is_sent(seed)
    assert sum(isinstance(each[1], channel.Offer) for each in sent) > 20
    monkeypatch.setattr(negotiator, "Openings", _WithNoMemory)
    assert sent == _what_is_sent(seed)


def test_a_pass_does_not_look_at_machines_that_are_full(bench, monkeypatch):
    for number in range(30):
        bench.connect(f"desk{number}")
    jobs = bench.submit("", [""] * 33)
    bench.report(bench.where(jobs[0]), bench.attempt_of(jobs[0]), FINISHED)
    seen, spare_cores = [], openings.spare_cores
    monkeypatch.setattr(openings, "spare_cores", lambda queue, it: seen.append(it.id) or spare_cores(queue, it))
    bench.report(freed := bench.where(jobs[1]), bench.attempt_of(jobs[1]), FINISHED)
    assert bench.where(jobs[31]) == freed
    assert set(seen) == {freed, bench.where(jobs[30])}


def test_a_job_that_suits_no_machine_is_put_only_to_one_that_changes(bench, monkeypatch):
    for number in range(30):
        bench.connect(f"desk{number}", advert("Floor = 1"))
    (job,) = bench.submit("Requirements = TARGET.Floor == 2")
    trials = []
    monkeypatch.setattr(Look, "note_trial", lambda look, steps: trials.append(steps))
    bench.wait(300)
    bench.say("desk7", advert("Floor = 3"))
    assert len(trials) == 1
    bench.say("desk9", advert("Floor = 2"))
    assert (bench.where(job), len(trials)) == ("desk9", 2)


@pytest.mark.parametrize("side", ["Requirements", "Start"])
@pytest.mark.parametrize("clock", ["time()", "CurrentTime"])
def test_a_refusal_that_read_the_clock_is_soon_forgotten(bench, side, clock):
    condition = f"{side} = {clock} > {bench.now.wall + 45}"
    bench.connect("desk", advert(condition if side == "Start" else ""))
    (job,) = bench.submit(condition if side == "Requirements" else "")
    bench.wait(40)
    assert bench.where(job) is None
    bench.wait(35)
    assert bench.where(job) == "desk"


@pytest.mark.parametrize("rank", ["", "Rank = TARGET.Cpus"])
def test_a_refusal_that_read_the_clock_for_an_earlier_like_job_is_soon_forgotten(bench, rank):
    bench.connect("later", advert(f"Start = time() > {bench.now.wall + 45}", cpus=2))
    bench.connect("now", advert(cpus=1))
    jobs = bench.submit(rank, [""] * 2)
    assert list(map(bench.where, jobs)) == ["now", None]
    bench.work(75, lambda machine, job: (1000, FINISHED), step=5)
    assert bench.where(jobs[1]) == "later"


_READY_BY_A_COMPUTED_NAME = 'Requirements = eval(strcat("Is", "Ready")) =?= true'


@pytest.mark.parametrize("size", [1, 3])
def test_an_edit_that_is_read_by_a_computed_name_takes_effect_at_once(bench, size):
    bench.connect("desk", advert(cpus=size))
    jobs = bench.submit(_READY_BY_A_COMPUTED_NAME, [""] * size)
    bench.tell(UserActed("edit", jobs, "alice", "", {"IsReady": True}))
    assert list(map(bench.where, jobs)) == ["desk"] * size


def test_a_job_that_differs_from_an_older_one_by_a_computed_name_starts_in_the_end_once_that_has_gone(bench):
    bench.connect("desk")
    older, job = bench.submit(_READY_BY_A_COMPUTED_NAME, ["", "IsReady = true"])
    bench.tell(UserActed("remove", [older], "alice", ""))
    bench.work(700, lambda machine, job: (1000, FINISHED), step=50)
    assert bench.where(job) == "desk"


@pytest.mark.parametrize("memory", ["TARGET.Memory", "Memory", "Wanted; Wanted = TARGET.Memory"])
def test_a_request_that_is_a_bare_reference_is_worked_out_for_each_machine(bench, memory):
    bench.connect("big", advert("Floor = 1", cpus=4, memory=9000))
    bench.connect("small", advert("Floor = 2", memory=1000))
    (job,) = bench.submit(f"Requirements = TARGET.Floor == 2; RequestMemory = {memory}")
    assert bench.where(job) == "small"
