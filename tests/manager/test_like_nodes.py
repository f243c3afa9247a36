"""A DAG has a cluster for each node. Its like nodes are judged as one batch, and leave nothing behind."""

import gc

import pytest

from idlepool.formats.userlog import RunUsage
from idlepool.manager import choosing
from idlepool.manager.events import UserActed
from idlepool.manager.fit import Applicant
from idlepool.manager.schedd.kin import Kin
from idlepool.protocol import channel
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import HoldCode
from rigs.dag_jobs import deliver, node_of, shadow_says, start_dag, states
from rigs.manager_bench import FINISHED, advert

FAILED = channel.Finished(127, None, RunUsage(), Outputs())
OUT_OF_MEMORY = channel.Faulted("too big", HoldCode.JOB_OUT_OF_RESOURCES, 102, RunUsage())


def python(script, data="a.dat"):
    return f'Cmd = "/bin/python3"; Arguments = "{script} {data}"; RequestMemory = 128; RequestMemoryIsDefault = true'


def run(bench, job, outcome, seconds=0):
    machine, attempt = bench.where(job), bench.attempt_of(job)
    bench.report(machine, attempt, channel.Started())
    bench.wait(seconds)
    bench.report(machine, attempt, outcome)


def length_of(bench, job):
    queue = bench.core.queue
    return bench.core.outlook.need_of(Applicant.of(queue.clusters[job.cluster], queue.find(job)), bench.now).length


def test_a_node_that_has_left_teaches_its_length_and_memory_to_its_like_alone(bench):
    bench.connect("desk", advert(memory=3000))
    dag, other_dag = start_dag(bench), start_dag(bench)
    first = node_of(bench, dag, attributes=python("align.py"))
    run(bench, first, OUT_OF_MEMORY)
    run(bench, first, FINISHED, seconds=300)
    deliver(bench, first)
    like = node_of(bench, dag, attributes=python("align.py", "b.dat"))
    unlike = [node_of(bench, dag, attributes=python("merge.py")), node_of(bench, other_dag, "A", python("align.py"))]
    learnt = [(length_of(bench, job), bench.ad_of(job)["RequestMemory"]) for job in (like, *unlike)]
    assert learnt == [(300, 512), (None, 128), (None, 128)]


def test_a_machine_that_fails_every_node_is_benched_before_it_eats_the_dag(bench):
    for number in range(5):
        bench.connect(f"pc{number}")
    dag = start_dag(bench)
    nodes = [node_of(bench, dag) for _ in range(60)]
    bench.work(500, lambda machine, job: (5, FAILED) if machine == "pc3" else (30, FINISHED), step=5)
    assert "benched" in bench.core.collector.machines["pc3"].ad["Reason"]
    assert sum(bench.ad_of(node)["ExitCode"] != 0 for node in nodes) == 2


@pytest.mark.parametrize(("failed_by_the_dags_count", "fate"), [(5, "H"), (0, "I")])
def test_like_nodes_are_held_after_failures_that_the_dag_does_not_excuse(bench, failed_by_the_dags_count, fate):
    bench.connect("desk")
    dag = start_dag(bench)
    nodes = [node_of(bench, dag, attributes=python("align.py")) for _ in range(14)]
    unlike = node_of(bench, dag, attributes=python("merge.py") + "; Requirements = false")
    for node in nodes[:5]:
        run(bench, node, FAILED)
    bench.tell(UserActed("edit", [dag], "alice", changes={"DAG_NodesFailed": failed_by_the_dags_count}))
    run(bench, nodes[5], FAILED)
    assert states(bench, *nodes[7:], unlike) == fate * 7 + "I"
    bench.act("release", dag)
    assert states(bench, *nodes[7:]) == "I" * 7


def test_waiting_nodes_are_weighed_once_for_each_kind_and_none_that_fits_is_missed(bench, monkeypatch):
    dag = start_dag(bench)
    nodes = [node_of(bench, dag, attributes=f"Size = {1 if number == 40 else 9}") for number in range(50)]
    weighed, weigh = [], choosing.weigh
    monkeypatch.setattr(choosing, "weigh", lambda *arguments: weighed.append(1) or weigh(*arguments))
    bench.connect("lab", advert("Start = false"))
    assert len(weighed) == 1
    bench.connect("desk", advert("Start = TARGET.Size < 5"))
    assert [node for node in nodes if bench.where(node)] == [nodes[40]]
    assert len(weighed) <= 1 + 2 * 2


def kins_alive():
    return sum(isinstance(each, Kin) for each in gc.get_objects())


def test_what_is_remembered_of_past_nodes_is_bounded_and_goes_with_the_dag(bench):
    bench.connect("desk")
    gc.collect()
    before, dag, queue = kins_alive(), start_dag(bench), bench.core.queue
    for number in range(230):
        run(bench, node := node_of(bench, dag, attributes=python(f"step{number}.py")), FINISHED)
        deliver(bench, node)
    assert (list(queue.clusters), queue.nodes, queue.open_clusters) == ([1], {}, {"home-of-alice": {1}})
    assert kins_alive() - before <= 202
    shadow_says(bench, dag, FINISHED)
    deliver(bench, dag)
    assert kins_alive() - before <= 1
