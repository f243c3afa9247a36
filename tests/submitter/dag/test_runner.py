from contextlib import closing

from idlepool.submitter.dag import events
from idlepool.submitter.dag.journal import Journal, Terms
from idlepool.submitter.dag.runner import DagRunner
from rigs.api_callers import submit
from rigs.dag_world import dag_of
from rigs.waiting import wait_until


def test_a_node_ends_if_its_cluster_was_forgotten_before_any_shadow_knew_that_it_was_sent(pool, tmp_path):
    researcher, dag = pool.researcher(), dag_of(tmp_path, "JOB a s\n")
    with researcher.client() as client, closing(Journal(researcher.home)) as journal:
        cluster = submit(client)  # The manager knows it, and the ledger does not.
        journal.begin(70, tmp_path / "x.dag", Terms("key"), dag.snapshot(), {}, 0)
        journal.append([(70, events.Resumed(0)), (70, events.Prepared(0, 0, 0, {cluster: 1}))])
        runner = DagRunner(researcher.home, lambda: client)
        try:
            runner.follow({70: None})
            wait_until(lambda: cluster not in journal.replayed(70).node_of, "the node to end")
        finally:
            runner.finish()
        heard = [type(event) for _, _, event in journal.after(0)]
    assert heard.index(events.Sent) < heard.index(events.ClusterLeft)
