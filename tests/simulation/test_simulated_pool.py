import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from idlepool.manager.schedd import attempts, gangs
from idlepool.manager.schedd.queue import JobQueue
from idlepool.workstation.slots.machine import Machine
from idlepool.workstation.startd.uplink import Uplink
from rigs.simulated_pool import SimulationFailed, simulate

SEEDS = range(1, 15)
MUST_HAPPEN = {
    *("manager crashed before a commit", "manager crashed after a commit", "manager slept", "agent crashed"),
    *("connection broken", "messages lost in flight", "slow message", "partition", "lease ran out", "wall clock set"),
    *("owner returned", "owner paused", "sensor failed", "hold", "release", "remove", "result recovered"),
    *("inputs could not be fetched", "job could not be started", "outputs could not be read"),
    *("shadow's acknowledgement lost", "FREEZE", "THAW", "SOFT_KILL", "KILL", "COLLECT"),
    *("gang completed", "node stopped", "a peer went"),
}


def test_the_pool_keeps_its_promises_through_every_kind_of_fault():
    happened = sum((simulate(seed).happened for seed in SEEDS), Counter())
    assert MUST_HAPPEN - set(happened) == set()


def test_a_seed_replays_exactly_in_another_process():
    expected = f"fingerprint {simulate(3).fingerprint.hexdigest()}"
    for hash_seed in ("1", "2"):
        replay = subprocess.run(
            [sys.executable, "-m", "rigs.simulated_pool", "3"],
            cwd=Path(__file__).parents[1],
            env={**os.environ, "PYTHONHASHSEED": hash_seed},
            capture_output=True,
            text=True,
            check=True,
        )
        assert expected in replay.stdout


PLANTED_BUGS = {
    "the agent ignores its lease": (Uplink, "holds_lease", lambda *_: True, "runs in two places"),
    "a silent sensor goes unnoticed": (Machine, "sensor_fault", lambda *_: "", "while the owner"),
    "a change to a job is not saved": (JobQueue, "save", JobQueue._index, "the store differs"),
    "a returning agent is not questioned": (attempts, "reconcile", lambda *_: None, "never drained"),
    "a node's eviction leaves the rest running": (gangs, "_void", lambda *_: None, "partly placed"),
}


@pytest.mark.parametrize("bug", PLANTED_BUGS)
def test_a_planted_bug_is_caught_and_its_seed_named(bug, monkeypatch):
    *planting, symptom = PLANTED_BUGS[bug]
    monkeypatch.setattr(*planting)
    with pytest.raises(SimulationFailed, match=rf"seed \d+: .*{symptom}"):
        for seed in SEEDS:
            simulate(seed)
