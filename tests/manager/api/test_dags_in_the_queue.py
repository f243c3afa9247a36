"""A DAG as the queue's commands show it, on a real manager, with the test in the place of the shadow."""

import secrets
import time

import pytest

from idlepool.cli import main
from idlepool.errors import UserError
from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel, local_jobs
from idlepool.protocol.api import Action, DeliveryRequest, Selection
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import JobPattern
from idlepool.submitter import following
from rigs.api_callers import refusal, submit

COUNTS = {"DAG_NodesTotal": 10, "DAG_NodesDone": 4, "DAG_NodesFailed": 1, "DAG_NodesFutile": 2, "DAG_NodesQueued": 1}


class Flow:
    def __init__(self, client):
        self.client = client
        self.id = submit(client, JobUniverse=7, DAG_File="/work/flow.dag", JobBatchName="flow", **COUNTS)
        (self._listed,) = client.deliveries(DeliveryRequest(0, 0)).local_jobs
        self.report(1, channel.Started())

    def report(self, number, news):
        local_jobs.report(self.client, [channel.Report(self._listed.attempt, number, time.time(), news)])

    def node(self, name, **attributes):
        return submit(self.client, DAGManJobId=self.id, DAGNodeName=name, JobBatchName="flow", **attributes)

    def deliver(self):
        events = self.client.deliveries(DeliveryRequest(0, 0)).deliveries
        self.client.deliveries(DeliveryRequest(0, 0, [(each.job, each.number) for each in events]))


@pytest.fixture
def researcher(shared_pool):
    return shared_pool.researcher(f"alice-{secrets.token_hex(4)}")


@pytest.fixture
def flow(researcher):
    with researcher.client() as client:
        yield Flow(client)


@pytest.fixture
def command(researcher, monkeypatch, capsys):
    """Runs one in this process. Gives its exit code, and its lines with single spaces."""
    monkeypatch.setenv("IDLEPOOL_HOME", str(researcher.home.state))

    def command(*words):
        monkeypatch.setattr("sys.argv", ["idlepool", *map(str, words)])
        try:
            code = main() or 0
        except SystemExit as ending:
            code = ending.code or 0
        text = "".join(capsys.readouterr()) + (code if isinstance(code, str) else "")
        return int(bool(code)), [" ".join(line.split()) for line in text.splitlines()]

    return command


def test_q_and_why_show_one_batch_with_the_dags_own_progress_and_its_nodes_by_name(flow, command):
    first, _, held = flow.node("align_1"), flow.node("align_2"), flow.node("plot", JobStatus=5)
    namesake = submit(flow.client, JobBatchName="flow")
    _, lines = command("q")
    assert " DONE FAILED RUN IDLE HOLD TOTAL " in lines[0]
    assert lines[1].endswith(f" 4 1 _ 2 1 10 {flow.id}.0 ... {held}.0")
    assert lines[2].endswith(f" _ _ _ 1 _ 1 {namesake}.0")
    assert f"DAG {flow.id}: 4 of 10 nodes done, 1 failed, 2 cannot run" in lines
    _, lines = command("q", flow.id, "-nobatch")
    assert lines[0].endswith(" SIZE NODE CMD")
    assert [line.split()[-1] for line in lines[1:5]] == ["flow.dag", "align_1", "align_2", "plot"]
    assert command("q", flow.id, "-af", "ClusterId") == (0, [str(flow.id)])
    assert command("q", flow.id, "-dag", "-af", "DAGNodeName")[1] == ["undefined", "align_1", "align_2", "plot"]
    told = [line for line in command("why", flow.id)[1] if line.startswith("Job ")]
    assert told[0] == f"Job {flow.id}.0 is running flow.dag: 4 of 10 nodes done, 1 failed, 2 cannot run"
    assert told[1].startswith(f"Job {first}.0, node align_1, (and 1 more like it) is waiting")
    assert told[2].startswith(f"Job {held}.0, node plot, is held")


def test_wait_names_the_held_node_and_history_has_the_dag_with_its_nodes(flow, command):
    held = flow.node("plot", JobStatus=5)
    flow.deliver()
    assert command("wait", flow.id, "-timeout", 60) == (
        1,
        [f"Job {held}.0, node plot, is held: submitted on hold at user's request"],
    )
    command("rm", held)
    flow.deliver()
    flow.report(channel.OUTCOME_NUMBER, channel.Finished(1, None, RunUsage(), Outputs()))
    flow.deliver()
    ending = "is a DAG that failed: 4 of 10 nodes done, 1 failed, 2 cannot run"
    assert command("wait", flow.id) == (0, [f"Job {flow.id}.0 {ending}"])
    _, (_, of_dag, of_node) = command("history", flow.id)
    assert of_dag.endswith(f"[DAG] flow.dag {ending}")
    assert of_node.endswith("plot was removed")
    assert command("why", flow.id)[1][2].startswith(f"Job {held}.0, node plot, was removed")
    assert "has left the queue" in str(refusal(flow.node, "late"))


def test_a_wait_for_a_dag_counts_its_nodes(flow, researcher):
    shown = []
    with pytest.raises(UserError, match="did not finish"):
        following.wait(researcher.home, flow.client, [JobPattern(flow.id)], 0, print, lambda *told: shown.append(told))
    assert shown == [(4, 10)]


def test_another_user_sees_a_dags_counts_but_no_names_and_cannot_stop_it(flow, bob):
    flow.node("secret")
    whole = Selection([JobPattern(flow.id)], with_nodes=True)
    (batch,) = bob.batches(whole)
    assert (batch.dag.progress.done, batch.dag.progress.file, batch.dag.node_jobs) == (4, "", {"idle": 1})
    assert "secret" not in str(bob.jobs(whole))
    assert refusal(bob.act, Action("hold", whole)).status == 403


def test_forcex_drops_only_what_was_removed_and_is_content_if_that_has_gone(flow, command):
    flow.node("align")
    code, lines = command("rm", "-forcex", flow.id)
    assert (code, "only for jobs that have been removed" in lines[0]) == (1, True)
    assert command("rm", flow.id) == (0, ["2 jobs removed."])
    assert command("rm", "-forcex", flow.id) == (0, ["2 jobs forced out of the queue."])
    assert flow.client.deliveries(DeliveryRequest(0, 0)).open_clusters == []
    assert command("rm", "-forcex", flow.id)[0] == 0
    assert command("rm", "-forcex", 99999)[0] == 1


def test_a_dags_progress_is_not_logged_as_an_edit(flow):
    flow.deliver()
    flow.client.act(Action("edit", Selection([JobPattern(flow.id)]), changes={"DAG_NodesDone": 5, "JobPrio": 3}))
    assert [each.event.name for each in flow.client.deliveries(DeliveryRequest(0, 0)).deliveries] == ["JobPrio"]
