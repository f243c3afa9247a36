"""Nodes whose inputs are slow to upload, or do not fit in the quota beside those of others."""

import queue
import threading

import pytest

from idlepool.home import Home
from idlepool.protocol.api import Refusal
from idlepool.protocol.https import Refused
from idlepool.protocol.ids import JobId
from idlepool.submitter.dag import events, instructions, summary
from idlepool.submitter.dag.core import DagCore
from idlepool.submitter.dag.journal import Terms
from idlepool.submitter.dag.shell import Shell
from rigs.dag_world import dag_of

FULL = Refused(413, Refusal("past your quota"))


def prepared_in(due):
    return [each.node for each in due if isinstance(each, instructions.Prepare)]


@pytest.fixture
def crowded(tmp_path):
    """Node 0 is in the queue, 1 to 4 were refused at second 100, and 5 has yet to try."""
    core = DagCore(dag_of(tmp_path, "".join(f"JOB n{n} s\n" for n in range(6))), 7)
    core.replay([events.Resumed(0), events.Prepared(0, 0, 0, {10: 1}), events.Sent(0, 0, 0)])
    for node in range(1, 5):
        assert core.expects_room(100)
        assert prepared_in(core.handle(events.CrowdedOut(100, node, 0, "past your quota"))) == []
    return core


def test_nodes_past_the_quota_wait_with_a_reason_and_ask_again_even_after_a_crash(crowded):
    assert summary.blocker(crowded) == "node n1, until others end: past your quota"
    assert summary.activity(crowded, 2) == "waits for room in your quota of storage"
    assert instructions.WakeAt(101) in crowded.handle(events.Restarted(100))
    assert prepared_in(crowded.handle(events.Resumed(100))) == []
    assert prepared_in(crowded.handle(events.TimePassed(101))) == [1, 2, 3, 4]
    assert (crowded.board.failures, crowded.tries[1].retry, summary.blocker(crowded)) == ({}, 0, "")


def test_a_removal_does_not_wait_for_room(crowded):
    crowded.replay([events.Removed(100), events.JobEnded(100, JobId(10, 0), None)])
    assert (crowded.exit_code, summary.blocker(crowded)) == (1, "")


def test_room_is_expected_only_until_shortly_after_the_last_other_node_has_ended(tmp_path):
    core = DagCore(dag_of(tmp_path, "JOB a s\nJOB b s\nPARENT a CHILD b\n"), 7)
    core.handle(events.Resumed(0))
    assert not core.expects_room(0)
    core.replay([events.Prepared(0, 0, 0, {10: 1}), events.JobEnded(50, JobId(10, 0), 0)])
    assert [core.expects_room(now) for now in (51, 70)] == [True, False]


class Manager:
    """`on_upload` is given each file's name."""

    def __init__(self, on_upload):
        self.on_upload, self.stored = on_upload, set()

    def reserve_cluster(self, key):
        return 10 + int(key.split("/")[1])

    def give_back_cluster(self, key):
        pass

    def missing_files(self, hashes, sizes):
        return [each for each in hashes if each not in self.stored]

    def upload(self, path, entry, advance):
        self.on_upload(path.name)
        self.stored.add(entry.sha256)


def heard_from(folder, names, on_upload):
    for name in names:
        (folder / name).write_text(name)
    text = "".join(f"JOB {name} {{\nshell = true\ntransfer_input_files = {name}\n}}\n" for name in names)
    core, manager, heard = DagCore(dag_of(folder, text), 7), Manager(on_upload), queue.SimpleQueue()
    shell = Shell(Home.at(folder / "home"), core, Terms("key"), {}, lambda: manager, heard.put)
    for instruction in core.handle(events.Resumed(0)):
        shell.carry_out(instruction)
    return lambda: (type(event := heard.get(timeout=60)), names[event.node])


def test_a_slow_upload_holds_up_no_other_node(tmp_path):
    sent = threading.Event()
    hear = heard_from(tmp_path, ["slow", "quick"], lambda name: name == "slow" and sent.wait(90))
    assert hear() == (events.Prepared, "quick")
    sent.set()
    assert hear() == (events.Prepared, "slow")


@pytest.mark.parametrize(("names", "fate"), [(["big"], events.NotSubmitted), (["big", "small"], events.CrowdedOut)])
def test_a_node_past_the_quota_fails_only_if_no_other_can_make_room(tmp_path, names, fate):
    def upload(name):
        if name == "big":
            raise FULL

    hear = heard_from(tmp_path, names, upload)
    assert (fate, "big") in [hear() for _ in names]


def test_a_node_does_not_fail_because_its_users_membership_ended_during_an_upload(tmp_path):
    refusals = [Refused(401, Refusal("this home's place in the pool has expired"))]

    def upload(name):
        if refusals:
            raise refusals.pop()

    assert heard_from(tmp_path, ["a"], upload)() == (events.Prepared, "a")
