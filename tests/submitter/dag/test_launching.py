import pytest

from idlepool.home import Home
from idlepool.protocol.api import Refusal
from idlepool.protocol.https import Refused
from idlepool.submitter.dag import launching
from idlepool.submitter.dag.journal import Terms
from rigs.dag_world import dag_of


def test_force_retires_the_earlier_rescue_files_only_once_the_dag_is_queued(tmp_path):
    def refuse(submission):
        raise Refused(400, Refusal("too many jobs"))

    def send(post):
        launch = launching.pack(dag, 7, Terms("key", ignores_rescues=True), {}, {})
        launching.send(Home.at(tmp_path / "home"), None, launch, post)

    def rescues():
        return sorted(path.name for path in tmp_path.glob("x.dag.*"))

    dag = dag_of(tmp_path, "JOB a s\n")
    (tmp_path / "x.dag.rescue001").write_text("DONE a\n")
    with pytest.raises(Refused):
        send(refuse)
    assert rescues() == ["x.dag.rescue001"]
    send(lambda submission: (tmp_path / "x.dag.rescue002").touch())  # As by a run that fails at once.
    assert rescues() == ["x.dag.rescue001.old", "x.dag.rescue002"]
