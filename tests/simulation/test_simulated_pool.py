import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from idlepool.manager import hub, negotiator
from rigs.simulated_pool import simulate
from rigs.simulated_world import WORK, Plan

SEEDS_A_TEST = 30
MUST_HAPPEN = {
    "the manager": (
        Plan(30, 2, 2, WORK, ("manager crashes", "manager sleeps", "manager's disk", "lost uploads")),
        {"manager crashed before a commit", "manager crashed after a commit", "unsynced commits lost"}
        | {"manager slept", "manager could not save", "upload lost", "gang completed", "DAG succeeded"},
    ),
    "agents": (
        Plan(15, 2, 2, ("jobs", "gangs"), ("agent crashes", "workstation's disk", "failed runs", "sensors fail")),
        {"agent crashed", "result recovered", "workstation's disk filled", "outputs could not be read"}
        | {"sensor failed", "owner returned", "FREEZE", "THAW", "a peer went"},
    ),
    "laptops": (
        Plan(15, 2, 2, ("checkpointing jobs",), ("laptops sleep", "owners pause")),
        {"job slept past its lease", "sleep announced", "lease ran out", "owner paused", "SOFT_KILL", "KILL"}
        | {"resumed from a checkpoint", "checkpoint taken at a vacate"},
    ),
    "submitters": (
        Plan(30, 2, 2, ("jobs", "DAGs"), ("shadow crashes", "submitters sleep", "submitter's disk", "users meddle")),
        {"crash before a submitter's commit", "crash after a submitter's commit", "log torn", "output torn"}
        | {"submitter could not save", "submitter slept", "hold", "release", "remove", "node retried"},
    ),
    "the network": (
        Plan(30, 2, 2, WORK, ("broken connections", "late messages", "partitions", "clock steps")),
        {"messages lost in flight", "request lost", "answer lost", "report repeated", "request overtaken by its repeat"}
        | {"late message", "partition", "wall clock set", "asked why a job waits"},
    ),
}


@pytest.mark.parametrize("first", range(1, 20 * SEEDS_A_TEST, SEEDS_A_TEST))
def test_the_pool_keeps_its_promises(first):
    seconds = sum((simulate(seed).goodput.totals() for seed in range(first, first + SEEDS_A_TEST)), Counter())
    assert 0 < seconds["kept"] < seconds["run"] < seconds["offered"]


@pytest.mark.parametrize("victim", MUST_HAPPEN)
def test_every_kind_of_fault_does_strike(victim):
    plan, unseen = MUST_HAPPEN[victim]
    for seed in range(150):
        if not (unseen := unseen - set(+simulate(seed, plan).world.happened)):
            break
    assert unseen == set()


@pytest.mark.parametrize("seed", range(3))
def test_setting_wall_clocks_changes_no_lease_idle_timer_or_share(seed):
    def outcome(*faults):
        lines = []
        pool = simulate(seed, Plan(60, 2, 2, ("jobs", "checkpointing jobs"), ("partitions", *faults)), lines.append)
        doings = [line for line in lines if line.endswith(("LAUNCH", "FREEZE", "THAW", "KILL", "COLLECT"))]
        assert doings and bool(pool.world.happened["wall clock set"]) == bool(faults)
        return doings, pool.manager.hub.core.ledger.accountant.shares(list(pool.submitters))

    assert outcome("clock steps") == outcome()


def output_of_python(hash_seed, *arguments):
    env = {**os.environ, "PYTHONHASHSEED": hash_seed}
    return subprocess.check_output([sys.executable, *arguments], cwd=Path(__file__).parents[1], env=env, text=True)


def test_a_seed_replays_exactly_in_another_process():
    seed = next(seed for seed in range(1000) if len((plan := Plan.of(seed)).faults) > 9 and plan.work[3:])
    expected = f"fingerprint {simulate(seed).world.fingerprint.hexdigest()}"
    for hash_seed in ("1", "2"):
        assert expected in output_of_python(hash_seed, "-m", "rigs.simulated_pool", str(seed))


def test_the_order_in_which_shadows_are_woken_replays_too():
    script = (
        "from rigs.simulated_pool import Plan, simulate\n"
        "plan = Plan(30, 1, 2, ('jobs',), ('agent crashes', 'broken connections'))\n"
        "print(*(simulate(seed, plan).world.fingerprint.hexdigest() for seed in range(10)))"
    )
    assert output_of_python("1", "-c", script) == output_of_python("2", "-c", script)


@pytest.mark.parametrize("seed", range(1, 4))
def test_the_promises_hold_with_the_economies_of_a_large_pool(seed, monkeypatch):
    monkeypatch.setattr(hub, "_MACHINES_OF_A_LARGE_POOL", 0)
    monkeypatch.setattr(negotiator, "STARTS_OF_A_PASS", 1)
    assert simulate(seed).world.happened
