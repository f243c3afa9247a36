from types import SimpleNamespace

import pytest

from idlepool.formats import userlog
from idlepool.formats.userlog import RunUsage
from idlepool.manager.events import AgentLeft
from idlepool.manager.server import _named_by_jobs
from idlepool.protocol import channel
from idlepool.protocol.files import FileEntry, Outputs
from idlepool.protocol.ids import HoldCode, JobStatus, VacateCode
from rigs.gangs import OWNER_BACK, connect, exited, networked, submit_gang, tell
from rigs.manager_bench import LEASE_SECONDS

WITHDRAWN = channel.Evicted("the manager withdrew the job", VacateCode.JOB_REMOVED, RunUsage())
WAIT_FOR_ALL = 'ParallelShutdownPolicy = "WAIT_FOR_ALL"'
RETRY_ONCE = "OnExitRemove = NumJobCompletions > 1 || ExitCode =?= 0"


def running(bench, attributes="", nodes=3):
    connect(bench, a=1, b=1, c=1)
    gang = submit_gang(bench, nodes, attributes)
    start(bench, gang)
    return gang


def start(bench, gang):
    for node in gang:
        tell(bench, node, channel.Started())


def obey(bench, gang):
    """The machines do as they have been told."""
    for node in gang:
        run = bench.core.queue.find(node).placement
        if run and run.is_leaving:
            tell(bench, node, WITHDRAWN if run.cancelled else channel.Evicted(*run.sent_away, RunUsage()))


def values(bench, gang, name):
    return [bench.ad_of(node).get(name) for node in gang]


def results(bench):
    deliveries = bench.store.deliveries("home-of-alice", 0, bench.core.queue)
    return [each.outputs.stdout.name for each in deliveries if each.outputs and each.outputs.stdout]


def assert_runs_again(bench, gang):
    obey(bench, gang)
    assert [bench.attempt_of(node).number for node in gang] == [2] * len(gang)
    assert values(bench, gang, "NumJobCompletions") == [0] * len(gang)
    assert results(bench) == []


def test_no_result_counts_until_every_node_has_ended_even_across_a_crash(bench):
    gang = running(bench)
    tell(bench, gang[0], exited(0, "zero"))
    tell(bench, gang[2], exited(3, "two"))
    assert results(bench) == []
    assert "counts once the other nodes" in bench.explain(gang[0]).summary
    attempt = bench.attempt_of(gang[1])
    bench.restart()
    bench.wait(200)
    bench.connect("b", networked(), attempts=(attempt,))
    tell(bench, gang[1], exited(0, "one"))
    assert results(bench) == ["zero", "one", "two"]
    assert values(bench, gang, "ExitCode") == [0, 0, 3]
    assert [bench.story(node) for node in gang] == [["Submitted", "Executing", "Terminated"]] * 3


def test_the_files_of_a_provisional_result_are_kept_for_as_long_as_it_may_count(bench):
    gang = running(bench)
    tell(bench, gang[1], channel.Finished(0, None, RunUsage(), Outputs(FileEntry("out", "a" * 64, 1 << 20))))
    bench.restart()
    hub = SimpleNamespace(core=bench.core, store=bench.store)
    assert "a" * 64 in _named_by_jobs(hub)
    bench.act("hold", gang[0])
    assert "a" * 64 not in _named_by_jobs(hub)


def test_nodes_that_are_killed_are_excused_twice_in_all_and_not_twice_each(bench):
    gang = running(bench)
    for killed in gang[:2]:
        tell(bench, killed, exited(137))
        obey(bench, gang)
        start(bench, gang)
    for node in reversed(gang):
        tell(bench, node, exited(137))
    assert values(bench, gang, "ExitCode") == [137] * 3


def test_once_node_0_has_ended_the_rest_get_a_few_seconds_and_count_as_completed(bench):
    gang = running(bench, RETRY_ONCE)
    tell(bench, gang[0], exited(0))
    bench.wait(4)
    assert bench.messages(channel.Vacate) == []
    bench.wait(1)
    assert len(bench.messages(channel.Vacate)) == 2
    obey(bench, gang)
    assert values(bench, gang, "JobStatus") == [JobStatus.COMPLETED] * 3
    assert bench.story(gang[1]) == ["Submitted", "Executing", "Remark", "Terminated"]


def test_a_node_that_is_slow_to_start_or_to_send_its_outputs_is_not_stopped(bench):
    connect(bench, a=3)
    gang = submit_gang(bench, 3)
    start(bench, gang[:2])
    tell(bench, gang[1], channel.Transferring("output", False))
    tell(bench, gang[0], exited(0))
    bench.wait(100)
    start(bench, gang[2:])
    bench.wait(4)
    assert bench.messages(channel.Vacate | channel.Cancel) == []


def test_a_node_that_is_slow_to_stop_is_killed(bench):
    gang = running(bench, nodes=2)
    tell(bench, gang[0], exited(0))
    bench.wait(70)
    assert [each.attempt.job for each in bench.messages(channel.Cancel)] == [gang[1]]
    tell(bench, gang[1], WITHDRAWN)
    assert values(bench, gang, "JobStatus") == [JobStatus.COMPLETED] * 2


def test_wait_for_all_stops_nobody(bench):
    gang = running(bench, WAIT_FOR_ALL)
    tell(bench, gang[0], exited(0))
    bench.wait(300)
    assert bench.messages(channel.Vacate | channel.Cancel) == []


def test_a_frozen_node_freezes_only_itself(bench):
    gang = running(bench)
    tell(bench, gang[1], channel.Suspended(1))
    bench.wait(100)
    assert values(bench, gang, "JobStatus") == [JobStatus.RUNNING, JobStatus.SUSPENDED, JobStatus.RUNNING]
    assert bench.messages(channel.Vacate | channel.Cancel) == []


def test_one_eviction_requeues_all_and_the_next_round_waits_for_the_last_to_end(bench):
    gang = running(bench)
    connect(bench, spare=3)
    tell(bench, gang[1], OWNER_BACK)
    assert [each.attempt.job for each in bench.messages(channel.Cancel)] == [gang[0], gang[2]]
    assert "node 1 left b (its owner is back)" in bench.ad_of(gang[0])["VacateReason"]
    obey(bench, gang[:1])
    assert bench.why(gang[0]) == "its last run is still being stopped on c"
    assert_runs_again(bench, gang)
    assert [bench.story(node) for node in gang] == [["Submitted", "Executing", "Evicted"]] * 3


def test_a_node_that_is_declined_takes_the_rest_back_with_it(bench):
    connect(bench, a=1, b=1, c=1)
    gang = submit_gang(bench, 2)
    tell(bench, gang[1], channel.Declined("the disk is full"))
    assert_runs_again(bench, gang)
    assert {bench.where(node) for node in gang} == {"a", "c"}


MISSING_OUTPUT = channel.Faulted("no result.txt", HoldCode.TRANSFER_OUTPUT_ERROR, 2, RunUsage())


@pytest.mark.parametrize("ending", [exited(1), exited(0), MISSING_OUTPUT])
def test_survivors_that_end_before_the_eviction_is_heard_of_spend_no_retry(bench, ending):
    gang = running(bench, RETRY_ONCE)
    tell(bench, gang[0], ending)
    tell(bench, gang[1], ending)
    bench.wait(20)
    tell(bench, gang[2], OWNER_BACK)
    assert_runs_again(bench, gang)


def test_survivors_of_a_machine_that_vanished_wait_out_its_lease(bench):
    gang = running(bench, nodes=2)
    tell(bench, gang[0], exited(1))
    bench.wait(LEASE_SECONDS + 10)
    connect(bench, a=2)
    assert_runs_again(bench, gang)


def test_a_failure_while_a_peer_is_frozen_is_not_the_jobs(bench):
    gang = running(bench)
    tell(bench, gang[2], channel.Suspended(1))
    bench.wait(60)
    tell(bench, gang[0], exited(1))
    assert_runs_again(bench, gang)


def test_a_failure_while_a_peer_is_cut_off_is_not_the_jobs(bench):
    gang = running(bench)
    attempt = bench.attempt_of(gang[2])
    tell(bench, gang[0], exited(1))
    bench.wait(40)
    bench.tell(AgentLeft("c"))
    bench.connect("c", networked(), attempts=(attempt,))
    bench.wait(1)
    assert_runs_again(bench, gang)


def test_one_nodes_failure_retries_them_all_as_often_as_asked(bench):
    gang = running(bench, RETRY_ONCE)
    for _ in range(2):
        for node, code in zip(gang, (0, 7, 0), strict=True):
            tell(bench, node, exited(code))
        if bench.where(gang[0]):
            start(bench, gang)
    story = ["Submitted", "Executing", "Requeued", "Executing", "Terminated"]
    assert [bench.story(node) for node in gang] == [story] * 3


@pytest.mark.parametrize(("policy", "ending"), [("OnExitHold = ExitCode != 0", exited(1)), ("", MISSING_OUTPUT)])
def test_an_ending_that_holds_one_node_holds_all_with_their_outputs(bench, policy, ending):
    gang = running(bench, policy, nodes=2)
    tell(bench, gang[1], ending)
    tell(bench, gang[0], exited(0, "zero"))
    assert values(bench, gang, "JobStatus") == [JobStatus.HELD] * 2
    assert bench.ad_of(gang[0])["HoldReason"].startswith("Node 1: ")
    assert "zero" in results(bench)


def test_a_periodic_policy_of_one_node_acts_on_all(bench):
    gang = running(bench, nodes=["", "PeriodicRemove = NumJobStarts > 0", ""])
    bench.wait(3)
    assert values(bench, gang, "JobStatus") == [JobStatus.REMOVED] * 3


@pytest.mark.parametrize("named", [0, 1])
@pytest.mark.parametrize("verbs", [("hold", "release"), ("vacate",)])
def test_a_command_on_one_node_acts_on_all(bench, verbs, named):
    gang = running(bench)
    tell(bench, gang[1], exited(0))
    for verb in verbs:
        bench.act(verb, gang[named])
    assert_runs_again(bench, gang)


def test_removing_one_node_gives_each_one_last_event(bench):
    gang = running(bench)
    tell(bench, gang[1], exited(0))
    bench.act("remove", gang[2])
    obey(bench, gang)
    assert [bench.story(node) for node in gang] == [["Submitted", "Executing", "Aborted"]] * 3
    assert (bench.core.queue.placed, bench.core.queue.provisional) == ({}, {})


def test_one_node_submitted_on_hold_holds_all(bench):
    assert values(bench, submit_gang(bench, ["", "JobStatus = 5", ""]), "JobStatus") == [JobStatus.HELD] * 3


def test_a_node_that_cannot_be_offered_holds_all(bench):
    connect(bench, a=3)
    gang = submit_gang(bench, ["", 'Arguments = "$$(Nothing)"', ""])
    assert values(bench, gang, "JobStatus") == [JobStatus.HELD] * 3
    assert len(bench.messages(channel.Offer)) == len(bench.messages(channel.Cancel))


def test_when_one_node_outgrows_the_default_memory_all_get_more(bench):
    gang = running(bench, "RequestMemory = 100; RequestMemoryIsDefault = true")
    tell(bench, gang[1], channel.Faulted("out of memory", HoldCode.JOB_OUT_OF_RESOURCES, 102, RunUsage()))
    assert_runs_again(bench, gang)
    assert values(bench, gang, "RequestMemory") == [400] * 3


def test_nodes_that_fail_together_blame_neither_a_machine_nor_the_batch(bench):
    connect(bench, a=6, b=6)
    gang = submit_gang(bench, 12)
    start(bench, gang)
    for node in reversed(gang):
        tell(bench, node, exited(int(bench.where(node) == "a")))
    events = [each.event for each in bench.store.deliveries("home-of-alice", 0, bench.core.queue)]
    assert sorted(event.exit_code for event in events if isinstance(event, userlog.Terminated)) == [0] * 6 + [1] * 6
    assert all(machine.is_available and not machine.rebuffs for machine in bench.core.collector.machines.values())
