"""A killed shadow's submit reaches the manager only after the next shadow has found it missing."""

import pytest

from idlepool.protocol.ids import JobId
from idlepool.submitter.dag import events, instructions
from idlepool.submitter.dag.board import Phase
from idlepool.submitter.dag.core import DagCore
from rigs.dag_world import dag_of


@pytest.fixture
def core(tmp_path):
    core = DagCore(dag_of(tmp_path, "JOB a s\nRETRY a 1\nJOB b s\nPARENT a CHILD b\n"), 7)
    core.replay([events.Resumed(0), events.Prepared(0, 0, 0, {10: 2}), events.Restarted(1), events.Resumed(1)])
    core.handle(events.FoundUnsent(1, 0, 0))
    return core


def test_its_jobs_count_though_they_end_while_the_node_is_prepared_again(core):
    assert core.handle(events.JobEnded(2, JobId(10, 0), 0)) == [instructions.StopPreparing(0)]
    assert core.handle(events.Prepared(3, 0, 0, {10: 2})) == []
    (due,) = core.handle(events.JobEnded(4, JobId(10, 1), 0))
    assert (type(due), due.node, core.board.phases[0]) == (instructions.Prepare, 1, Phase.DONE)


def test_a_cluster_that_is_only_forgotten_has_not_arrived(core):
    assert core.handle(events.ClusterLeft(2, 10)) == []
    assert core.handle(events.Prepared(3, 0, 0, {10: 2})) == [instructions.Send(0, 0)]
