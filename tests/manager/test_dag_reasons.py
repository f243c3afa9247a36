"""What holds a DAG up."""

import pytest

from idlepool.manager import dag_reasons
from idlepool.manager.events import ShadowReported
from rigs.dag_jobs import deliver, node_of, start_dag


def test_a_dag_and_its_nodes_say_when_their_submitter_has_fallen_silent(bench):
    dag, (plain,) = start_dag(bench), bench.submit()
    deep = node_of(bench, start_dag(bench, above=dag))

    def said():
        clusters = bench.core.queue.clusters
        return [dag_reasons.absence(bench.core, clusters[job.cluster], bench.now) for job in (dag, deep, plain)]

    bench.wait(50)
    assert said() == ["", "", ""]
    bench.wait(550)
    of_dag, of_node, of_plain = said()
    assert of_dag.startswith("DAG 1 starts no more nodes: laptop, which submitted it, has not been heard from for 10 m")
    assert (of_node, of_plain) == (of_dag, "")
    bench.tell(ShadowReported([], [], "home-of-alice"))
    assert said() == ["", "", ""]


@pytest.mark.parametrize(
    ("counts", "sibling", "is_stuck"),
    [
        ("DAG_NodesQueued = 1", False, True),
        ("DAG_NodesQueued = 2", True, False),
        ("DAG_NodesQueued = 2", False, False),
        ("DAG_NodesQueued = 1; DAG_NodesPostrun = 1", False, False),
    ],
)
def test_a_dag_is_stuck_once_a_held_node_is_all_that_it_waits_for(bench, counts, sibling, is_stuck):
    bench.wait(1)
    dag, queue = start_dag(bench, counts), bench.core.queue
    inner = start_dag(bench, "DAG_NodesQueued = 1", above=dag)
    deliver(bench, node_of(bench, inner, attributes="JobStatus = 5"))
    if sibling:
        node_of(bench, dag, "B")
    assert not dag_reasons.is_stuck(queue, queue.clusters[dag.cluster]), "its shadow may be about to submit more"
    bench.wait(5)
    assert dag_reasons.is_stuck(queue, queue.clusters[dag.cluster]) == is_stuck
