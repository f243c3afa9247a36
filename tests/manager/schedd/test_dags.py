"""What is done to a DAG's job is done to all of it."""

import pytest

from idlepool.manager.events import UserActed
from idlepool.manager.schedd import local, requests
from idlepool.protocol import channel
from rigs.dag_jobs import STOPPED, deliver, node_of, shadow_says, start_dag, states

FINAL = "DAGIsFinal = true"


@pytest.mark.parametrize(("verb", "letter"), [("hold", "H"), ("remove", "X")])
def test_nodes_follow_their_dag_however_nested_or_late_and_through_restarts(bench, verb, letter):
    bench.connect("desk")
    dag, (bystander,) = start_dag(bench), bench.submit("Requirements = false")
    running, inner = node_of(bench, dag), start_dag(bench, above=dag)
    deep, attempt = node_of(bench, inner), bench.attempt_of(running)
    bench.restart()
    reached = requests.reached(bench.core.queue, [bench.core.queue.find(dag)], verb)
    bench.act(verb, dag)
    assert reached == [dag, running, inner, deep]
    assert channel.Cancel(attempt) in bench.messages(channel.Cancel)
    bench.restart()
    late = [node_of(bench, dag), node_of(bench, inner)]
    assert states(bench, *reached, *late, bystander) == letter * 6 + "I"


def test_a_release_frees_what_the_hold_held_and_a_second_frees_the_rest(bench):
    dag = start_dag(bench)
    plain, own_hold, inner = node_of(bench, dag), node_of(bench, dag), start_dag(bench, above=dag)
    deep = node_of(bench, inner)
    for job in (own_hold, inner, dag):
        bench.act("hold", job)
    late, late_on_hold = node_of(bench, dag), node_of(bench, dag, attributes="JobStatus = 5")
    assert bench.ad_of(plain)["HoldReason"].startswith(f"DAG {dag.cluster} was held: via idlepool hold")
    bench.restart()
    bench.act("release", dag)
    assert states(bench, dag, plain, late, own_hold, late_on_hold, inner, deep) == "IIIHHHH"
    bench.act("release", dag)
    assert states(bench, own_hold, late_on_hold, inner, deep) == "IIII"


def test_only_a_second_removal_takes_the_final_nodes(bench):
    dag = start_dag(bench)
    inner, other = start_dag(bench, above=dag), start_dag(bench, above=dag)
    finals = [node_of(bench, inner, attributes=FINAL)]
    bench.act("hold", dag)
    bench.tell(UserActed("remove", [inner, dag], "alice"))
    finals.append(node_of(bench, dag, attributes=FINAL))
    assert states(bench, dag, inner, *finals) == "XXII"
    bench.act("remove", dag)
    bench.restart()
    finals.append(node_of(bench, other, attributes=FINAL))
    assert states(bench, *finals) == "XXX"
    assert bench.story(dag).count("Aborted") == bench.story(inner).count("Aborted") == 1


@pytest.mark.parametrize("stops_in_time", [True, False])
def test_a_held_dag_that_is_removed_gets_a_last_run_to_clear_up(bench, stops_in_time):
    dag = start_dag(bench)
    bench.act("hold", dag)
    steps = [lambda: bench.act("remove", dag), lambda: shadow_says(bench, dag, STOPPED)]
    for step in reversed(steps) if stops_in_time else steps:
        step()
    deliver(bench, dag)
    (listed,) = local.jobs_for(bench.core.queue, "home-of-alice")
    assert (listed.attempt.number, listed.should_run) == (2, False)
    shadow_says(bench, dag, STOPPED)
    assert states(bench, dag) == "-"


def test_a_parallel_node_follows_as_one(bench):
    dag = start_dag(bench)
    gang = bench.submit(f"DAGManJobId = {dag.cluster}; JobUniverse = 11", ["", ""])
    for verb, letters in (("hold", "HH"), ("release", "II"), ("remove", "XX")):
        bench.act(verb, dag)
        assert states(bench, *gang) == letters
    assert bench.story(gang[1]) == ["Submitted", "Held", "Released", "Aborted"]


def test_only_its_owners_jobs_join_and_only_a_dag(bench):
    dag, (plain,) = start_dag(bench), bench.submit()
    strays = [node_of(bench, dag, owner="bob"), node_of(bench, plain)]
    strays += bench.submit("", [f"dagmanjobid = {dag.cluster}"], owner="bob")
    bench.act("remove", dag)
    bench.act("remove", plain)
    assert states(bench, *strays) == "III"
    assert not any("DAGManJobId" in bench.ad_of(job) for job in strays)


def test_forcing_out_takes_a_removed_dag_whole_and_frees_its_machines(bench, run):
    bench.connect("desk")
    dag = start_dag(bench)
    run(finished := node_of(bench, dag), 0)
    attempt = run(running := node_of(bench, dag))
    final = node_of(bench, dag, attributes=FINAL)
    bench.act("expel", dag)
    assert states(bench, dag, finished, running, final) == "RCRI"
    bench.act("remove", dag)
    bench.act("expel", dag)
    queue = bench.core.queue
    assert (queue.clusters, queue.nodes, queue.placed, queue.local) == ({}, {}, {}, {})
    assert bench.store.deliveries("home-of-alice", 0, queue) == []
    assert [ad["JobStatus"] for ad in bench.store.history(None, None, 9)] == [3] * 4
    bench.sent.clear()
    bench.connect("desk", attempts=(attempt,))
    assert bench.messages(channel.Cancel) == [channel.Cancel(attempt)]


def test_a_dag_that_is_stopped_loses_no_work(bench):
    dag = start_dag(bench)
    bench.wait(100)
    bench.act("hold", dag)
    shadow_says(bench, dag, STOPPED)
    assert bench.ad_of(dag)["LostTime"] == 0
