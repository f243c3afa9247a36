import pytest

from idlepool.errors import UserError
from idlepool.formats.dag import newest_rescue, rescued, retire_rescues, write_rescue

TEXT = "JOB A a\nJOB B b\nSPLICE s s.dag\nFINAL F f\nRETRY B 5 UNLESS-EXIT 3"
SPLICED = {"s.dag": "JOB N n"}


def done(dag):
    return [node.name for node in dag.nodes if node.done]


def test_each_rescue_file_adds_to_the_last_and_the_final_node_always_runs(read):
    dag = read(TEXT, SPLICED)
    assert newest_rescue(dag) is None
    first = write_rescue(dag, done=[2, 3], failed=[1], retries_left={1: 2})
    assert first.read_text().endswith("#   B,<ENDLIST>\n\nRETRY B 2 UNLESS-EXIT 3\nDONE s+N\n")
    again = rescued(dag, first)
    assert (done(dag), done(again), again.nodes[1].retries) == ([], ["s+N"], 2)
    assert (first.name, write_rescue(again, done=[0]).name) == ("x.dag.rescue001", "x.dag.rescue002")
    last = rescued(dag, newest_rescue(dag))
    assert (done(last), last.nodes[1].retries) == (["A", "s+N"], 5)


def test_the_last_number_is_written_over_and_a_fresh_start_retires_them_all(read, tmp_path):
    dag = read(TEXT, SPLICED | {"x.dag.rescue999": "", "x.dag.rescue002": "", "xxdag.rescue003": ""})
    assert write_rescue(dag, done=[0]) == newest_rescue(dag) == tmp_path / "x.dag.rescue999"
    retire_rescues(dag)
    assert (newest_rescue(dag), "DONE A" in (tmp_path / "x.dag.rescue999.old").read_text()) == (None, True)


def test_only_a_users_node_that_has_gone_gets_a_warning(read):
    dag = read(TEXT, SPLICED | {"x.dag.rescue001": "# made\r\nDONE A\r\nDONE _condor_join_node1\r\nDONE gone\r\n"})
    again = rescued(dag, newest_rescue(dag))
    assert done(again) == ["A"]
    assert ["rescue001:4: the DAG no longer has a node `gone`" in warning for warning in again.warnings] == [True]


def test_a_whole_dag_is_no_rescue_file(read):
    dag = read(TEXT, SPLICED | {"x.dag.rescue001": TEXT})
    with pytest.raises(UserError, match="rescue001:1: a rescue file has only DONE and RETRY lines"):
        rescued(dag, newest_rescue(dag))
