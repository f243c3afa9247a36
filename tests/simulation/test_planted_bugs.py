"""The simulator can fail: each promise has a bug, planted in the real code, that breaks it."""

import os
import re
from typing import NamedTuple

import pytest

from idlepool.manager import hub
from idlepool.manager.api import agents
from idlepool.manager.schedd import attempts, checkpoints, gangs
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.store import QueueStore
from idlepool.protocol.resources import Resources
from idlepool.submitter import courier, writing
from idlepool.submitter.dag import events
from idlepool.submitter.dag.board import Board
from idlepool.submitter.dag.core import DagCore
from idlepool.submitter.ledger import Ledger
from idlepool.workstation.slots.machine import Machine
from idlepool.workstation.slots.policy import Policy
from idlepool.workstation.startd.uplink import Uplink
from rigs.simulated_pool import SimulationFailed, simulate
from rigs.simulated_world import Plan

MOST_SEEDS = 150


class Bug(NamedTuple):
    holder: object
    name: str
    instead: object
    """It is given the real function, and then its arguments."""
    work: str
    faults: tuple[str, ...]
    symptom: str


def any_attempt(real, queue, machine, attempt):
    job = queue.find(attempt.job)
    return job if job and job.placement else None


def only_the_first_parent(real, board, node):
    waiting = (other for other, phase in enumerate(board.phases) if phase.name == "WAITING")
    return list({*real(board, node), *waiting})


def resend_as_the_next_try(real, core, event, attempt):
    if isinstance(event, events.Sent) and event.retry == 0:
        core._leave_queue(event.node)
        core._to_begin.append((event.node, 1))
    else:
        real(core, event, attempt)


def take_back_everything(_, append):
    with open(append.log, "wb") as log:
        os.fsync(log.fileno())


PLANTED_BUGS = {
    "a new submit is taken for a repeat": Bug(
        QueueStore, "owner_of", lambda *_: "someone", "jobs", (), "acknowledged before it was saved"
    ),
    "the manager syncs nothing": Bug(hub, "_can_be_lost", lambda *_: True, "jobs", ("manager crashes",), "is lost"),
    "a change to a job is not saved": Bug(
        JobQueue,
        "save",
        lambda _, queue, job: queue._index(queue.cluster_of(job), job),
        "jobs",
        (),
        "the store differs",
    ),
    "the shadow acknowledges what it could not write": Bug(
        courier, "finish_append", lambda *_: None, "jobs", (), "is lost"
    ),
    "an old attempt's result is accepted": Bug(
        JobQueue,
        "held_by",
        any_attempt,
        "jobs",
        ("partitions", "laptops sleep", "agent crashes"),
        "not that of its last run",
    ),
    "the shadow forgets what it has logged": Bug(
        Ledger,
        "promise",
        lambda real, ledger, appends, _: real(ledger, appends, {}),
        "jobs",
        ("broken connections",),
        "an event out of turn",
    ),
    "a torn event is written again from its start": Bug(
        writing, "_still_to_write", lambda _, text, __: text, "jobs", ("submitter's disk",), "out of turn|garbled"
    ),
    "a full disk takes back whole events": Bug(
        writing, "_take_back_torn_event", take_back_everything, "jobs", ("submitter's disk",), "has been rewritten"
    ),
    "an event is logged without its outputs": Bug(
        courier, "write_output", lambda *_, **__: None, "jobs", (), "logged without its output"
    ),
    "the agent ignores its lease": Bug(
        Uplink, "holds_lease", lambda *_: True, "jobs", ("partitions",), "runs in two places"
    ),
    "a silent sensor goes unnoticed": Bug(
        Machine, "sensor_fault", lambda *_: "", "jobs", ("sensors fail",), "while the owner"
    ),
    "SUSPEND is never asked": Bug(
        Policy, "holds", lambda real, *given: given[1] != "SUSPEND" and real(*given), "jobs", (), "while the owner"
    ),
    "a job has for ever to leave": Bug(
        Policy,
        "seconds",
        lambda real, *given: real(*given) * 1000,
        "checkpointing jobs",
        (),
        "outstays its time",
    ),
    "claims are never taken off what is free": Bug(
        Resources,
        "minus",
        lambda real, free, claim: free if free.disk_kib > 1000 else real(free, claim),
        "jobs",
        (),
        "oversubscribed",
    ),
    "a checkpoint's files are not looked for": Bug(
        agents, "_vetted", lambda _, call, message: message, "checkpointing jobs", ("lost uploads",), "not whole"
    ),
    "a checkpoint is not offered": Bug(
        checkpoints, "newest", lambda *_: None, "checkpointing jobs", ("owners pause",), "starts afresh"
    ),
    "a returning agent is not questioned": Bug(
        attempts, "reconcile", lambda *_: None, "jobs", ("agent crashes",), "never drained"
    ),
    "a node's eviction leaves the rest running": Bug(
        gangs, "_void", lambda *_: None, "gangs", ("owners pause",), "partly placed"
    ),
    "a DAG's node waits for one parent only": Bug(
        Board, "succeed", only_the_first_parent, "DAGs", (), "before its parent"
    ),
    "a DAG takes a queued node for unsent": Bug(
        DagCore, "_hear_of_try", resend_as_the_next_try, "DAGs", (), "submitted twice"
    ),
}


@pytest.mark.parametrize("bug", PLANTED_BUGS.values(), ids=list(PLANTED_BUGS))
def test_a_planted_bug_is_caught_and_its_seed_named(bug, monkeypatch):
    real = getattr(bug.holder, bug.name)
    monkeypatch.setattr(bug.holder, bug.name, lambda *given, **named: bug.instead(real, *given, **named))
    for seed in range(MOST_SEEDS):
        try:
            simulate(seed, Plan(20, 2, 2, (bug.work,), bug.faults))
        except SimulationFailed as failure:
            if re.match(rf"seed {seed}: .*({bug.symptom})", str(failure)):
                return
    pytest.fail("no seed showed it")
