"""The short cuts that a large pool needs, each against the long way round."""

import asyncio
import random

import pytest

from idlepool.manager import negotiator
from idlepool.manager.accountant import Account, Accountant, Rota
from idlepool.manager.effort import Look
from idlepool.manager.events import AgentSpoke
from idlepool.manager.hub import Hub
from idlepool.protocol import channel
from idlepool.protocol.ids import JobId
from rigs.manager_bench import LEASE_SECONDS, advert

_KINDS = {
    "": (lambda machine: True, lambda machine: 0),
    "Requirements = TARGET.Floor > 1": (lambda machine: machine["floor"] > 1, lambda machine: 0),
    "Rank = TARGET.Floor": (lambda machine: True, lambda machine: machine["floor"]),
    "Requirements = TARGET.Floor < 3; Rank = -TARGET.Floor": (lambda it: it["floor"] < 3, lambda it: -it["floor"]),
}


@pytest.mark.parametrize("seed", range(5))
def test_each_job_of_a_pass_gets_the_machine_that_is_best_at_its_turn(bench, seed):
    chance = random.Random(seed)
    machines = {
        f"desk{number}": {"floor": chance.randrange(4), "cores": chance.randint(1, 6), "free": chance.choice((60, 600))}
        for number in range(12)
    }
    kind_of = {bench.submit(kind, [""] * 12, owner=f"user{n}")[0].cluster: kind for n, kind in enumerate(_KINDS)}
    for name, each in machines.items():
        shown = advert(f"Floor = {each['floor']}; ExpectedFreeSeconds = {each['free']}", cpus=each["cores"])
        bench.core.handle(AgentSpoke(name, name, channel.Hello(name, shown, (), 0.0)), bench.now)
    bench.wait(1)
    offers = [each for each in bench.sent if isinstance(each.message, channel.Offer)]
    assert len(offers) > 20
    for offer in offers:
        suits, rank = _KINDS[kind_of[offer.message.attempt.cluster]]
        fitting = {name: each for name, each in machines.items() if each["cores"] and suits(each)}
        scores = {name: (rank(each), each["free"], each["cores"]) for name, each in fitting.items()}
        assert offer.machine == max(scores, key=scores.get)
        machines[offer.machine]["cores"] -= 1


@pytest.mark.parametrize("own", ["", "Rank = TARGET.Memory", "Requirements = TARGET.Memory >= 1035"])
def test_a_sweep_is_not_put_to_every_machine_for_each_job(bench, monkeypatch, own):
    for number in range(40):
        bench.connect(f"desk{number}", advert(cpus=8, memory=1000 + number))
    trials = []
    monkeypatch.setattr(Look, "note_trial", lambda look, steps: trials.append(steps))
    jobs = bench.submit(own, [""] * 40)
    assert all(map(bench.where, jobs))
    assert len(trials) <= 3 * len(jobs)


def test_a_pass_that_is_cut_short_is_followed_by_more_with_no_further_event(bench, monkeypatch):
    monkeypatch.setattr(negotiator, "STARTS_OF_A_PASS", 4)
    for owner in ("alice", "bob"):
        bench.submit("", [""] * 20, owner=owner)
    hub, counts = Hub(bench.store, LEASE_SECONDS), []

    async def join():
        hub.handle(AgentSpoke("desk", "home", channel.Hello("desk", advert(cpus=10), (), 0.0)))
        for _ in range(4):
            await asyncio.sleep(0)
            counts.append(len(hub.core.queue.placed["desk"]))

    asyncio.run(join())
    assert counts == [4, 8, 10, 10]
    assert hub.core.queue.cores_in_use == {"alice": 5, "bob": 5}


@pytest.mark.parametrize("seed", range(5))
def test_the_rota_names_those_with_the_lowest_turn(seed):
    chance = random.Random(seed)
    accounts = {f"user{n}": Account(chance.choice((1e3, 4e3)), lead=chance.choice((0, 3000))) for n in range(8)}
    accountant = Accountant(accounts, None, 0)
    rota = Rota(accountant, waiting := list(accounts))
    for proc in range(60):
        if proc % 10 == 9:
            rota.drop(waiting.pop(chance.randrange(len(waiting))))
        turns = accountant.turns(waiting)
        assert rota.next_up() == [name for name, turn in turns.items() if turn == min(turns.values())]
        accountant.charge(JobId(1, proc), served := rota.next_up()[-1], chance.randint(1, 3), 0)
        rota.note_served(served)


@pytest.mark.parametrize(
    ("shared", "own"),
    [
        ("", 'Arguments = "{}"'),
        ("Requirements = ProcId > 2", ""),
        ("Requirements = Size > 2", "Size = {}"),
        ("", "NiceUser = {} > 9"),
        ("", "PeriodicRemove = ProcId < -{}"),
        ("PeriodicRemove = ProcId < 0", ""),
    ],
)
def test_a_restart_groups_watches_and_counts_jobs_as_they_were(bench, shared, own):
    jobs = bench.submit(shared, ["", "", *(own.format(proc % 2) for proc in range(5))])
    bench.act("hold", jobs[1])
    bench.connect("desk")

    def state():
        queue = bench.core.queue
        groups = sorted((sorted(group.procs), group.first().id) for group in queue.waiting.groups)
        watched = set(iter(lambda: queue.watch.take_due(bench.now.wall), None))
        return groups, watched, +queue.waiting.by_account, +bench.core.batches.totals, bench.core.ledger.usage.held

    before = state()
    bench.restart()
    assert state() == before
