import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest


@pytest.fixture
def run(tmp_path):
    def run(text, command, *options, **environment):
        (tmp_path / "x.dag").write_text(text, encoding="utf-8")
        command = [sys.executable, "-m", "idlepool", "dag", command, "x.dag", *options]
        environment = os.environ | {"IDLEPOOL_HOME": str(tmp_path / "home")} | environment
        return subprocess.run(command, cwd=tmp_path, env=environment, text=True, capture_output=True)

    return run


def test_check_lists_nodes_and_each_edge_once(run):
    done = run('JOB A a\nJOB B b DIR d\nVARS B x="1"\nPARENT A CHILD B\nPARENT A CHILD B', "check", "--json")
    assert json.loads(done.stdout) == {
        "nodes": {"A": {"kind": "JOB", "file": "a"}, "B": {"kind": "JOB", "file": "b", "dir": "d", "vars": {"x": "1"}}},
        "edges": [["A", "B"]],
        "maxjobs": {},
    }


def test_check_warns_only_of_files_that_nothing_could_write(run, tmp_path):
    for name in ("here.sub", "make.sh"):
        (tmp_path / name).touch()
    (tmp_path / "x.dag.rescue001").write_text("DONE old")
    text = (
        "JOB first here.sub\nJOB next later.sub\nPARENT first CHILD next\nFINAL last later.sub\n"
        "JOB made later.sub\nSCRIPT PRE made make.sh\nJOB old gone.sub\nJOB nothing gone.sub NOOP\n"
        "JOB lost lost.sub\nPARENT old nothing CHILD lost\nJOB again lost.sub\nJOB bare here.sub\nSCRIPT PRE bare no.sh"
    )
    done = run(text, "check")
    assert done.stdout == "x.dag is valid, with 9 nodes.\nx.dag.rescue001 leaves 8 nodes to run.\n"
    assert [line.partition(",")[0] for line in done.stderr.splitlines()] == [
        "idlepool: warning: x.dag:9: there is no submit file `lost.sub`",
        "idlepool: warning: x.dag:12: there is no script `no.sh`",
    ]


def test_graph_joins_many_parents_and_children_at_a_point(run):
    parents, children = ([f"{side}{number}" for number in range(10)] for side in "pc")
    jobs = "".join(f"JOB {name} n\n" for name in parents + children)
    assert run(f"{jobs}PARENT {' '.join(parents)} CHILD {' '.join(children)}", "graph").stdout.count("->") == 20


@pytest.mark.needs("graphviz")
def test_a_picture_shows_names_as_they_were_written(run, tmp_path):
    names = ["node", "<b>&lt;é</b>", "a];}->{"]
    text = "".join(f"JOB {name} n\n" for name in names) + "DONE node"
    assert run(text, "graph", "-o", "x.svg").returncode == 0
    drawn = ElementTree.parse(tmp_path / "x.svg").iter("{http://www.w3.org/2000/svg}text")
    assert sorted(element.text for element in drawn) == sorted([*names, "done"])


def test_a_picture_needs_graphviz_and_a_known_ending(run, tmp_path):
    assert "Install Graphviz" in run("JOB A a", "graph", "-o", "x.png", PATH=str(tmp_path)).stderr
    assert "End the name with" in run("JOB A a", "graph", "-o", "x.dag").stderr
    assert (tmp_path / "x.dag").read_text() == "JOB A a"
