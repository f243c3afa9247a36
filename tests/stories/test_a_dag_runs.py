"""DAGs on a real pool: what their nodes see, and what failures, removals and crashes leave."""

import os
import re
import shutil
from pathlib import Path

import psutil
import pytest

from idlepool.protocol.api import Selection
from idlepool.submitter.dag import lookup, summary
from rigs.pool import Marker, Pool
from rigs.waiting import wait_until

EXAMPLE = Path(__file__).parents[2] / "examples" / "dag"
UNTIL_GO = "for i in $(seq 1200); do [ -e go ] && exit 0; sleep 0.1; done; exit 1"


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with Pool(tmp_path_factory.mktemp("pool")) as pool:
        pool.manager.start()
        pool.workstation("desk")
        yield pool


@pytest.fixture
def user(pool):
    user = pool.researcher(f"user{len(pool.accounts)}")
    user.write("node.sub", "shell = echo $(JOB); $(then:true)\noutput = $(JOB).out\nlog = job.log\nqueue\n")
    user.write("note.sh", '#!/bin/sh\necho "$@" >> notes\n')
    user.write("slow.sh", f"#!/bin/sh\necho run >> runs\n{UNTIL_GO}\n")
    return user


def submit(user, text, *options, name="x.dag"):
    user.write(name, text)
    return int(re.search(r"cluster (\d+)", user.run("dag", "submit", name, *options))[1])


def states(user, dag):
    core = lookup.find(user.home, str(dag)).core
    return {node.name: summary.STATES[phase] for node, phase in zip(core.dag.nodes, core.board.phases, strict=True)}


def wait_for(user, dag, **expected):
    wait_until(lambda: expected.items() <= states(user, dag).items(), lambda: f"{expected}, not {states(user, dag)}")


def ended_jobs(user):
    with user.client() as client:
        return sorted(client.history(Selection(), 1000), key=lambda job: (job["ClusterId"], job["ProcId"]))


def nodes_submitted(user):
    return [job["DAGNodeName"] for job in ended_jobs(user) if "DAGNodeName" in job and job["ProcId"] == 0]


def chain(length):
    return "".join(f"JOB n{n} node.sub\n" + f"PARENT n{n - 1} CHILD n{n}\n" * bool(n) for n in range(length))


def test_the_example_counts_primes_with_files_that_its_nodes_write_for_each_other(user):
    shutil.copytree(EXAMPLE, user.folder, dirs_exist_ok=True)
    assert "3 of 3 nodes done" in user.run("dag", "submit", "primes.dag", "--wait", "-batch-name", "primes")
    assert user.read("total.txt") == "9592\n"
    dag, *nodes = ended_jobs(user)
    assert dag.items() >= {"ExitCode": 0, "DAG_NodesDone": 3, "DAG_NodesUnready": 0, "JobUniverse": 7}.items()
    assert {(job["DAGManJobId"], job["JobBatchName"]) for job in nodes} == {(dag["ClusterId"], "primes")}
    wait_until(lambda: user.shadow() is None, "the shadow to go")


@pytest.mark.slow
def test_a_failed_dag_says_why_and_runs_only_the_rest_when_submitted_again(user):
    user.write("inner/y.dag", "JOB deep ../node.sub\nJOB late late.sub\nPARENT deep CHILD late\n")
    text = (
        "JOB a node.sub\nSUBDAG EXTERNAL sub y.dag DIR inner\nJOB z node.sub\nPARENT a CHILD sub\nPARENT sub CHILD z\n"
    )
    user.write("x.dag", text)
    said = user.refused("dag", "submit", "x.dag", "--wait")
    assert "1 of 3 nodes done, 1 failed, 1 ruled out by a failure" in said and "x.dag.rescue001" in said
    late = user.json("dag", "status", "inner/y.dag")["nodes"]["late"]
    assert late["state"] == "failed" and "late.sub: cannot read the file" in late["why"]
    assert "late.sub: cannot read the file" in said

    user.write("inner/late.sub", "shell = true\nqueue\n")
    assert "leaves 2 nodes to run" in user.run("dag", "submit", "x.dag", "--wait")
    assert nodes_submitted(user) == ["a", "sub", "deep", "sub", "late", "z"]
    assert not list(user.folder.rglob("*.rescue001"))


@pytest.mark.slow
def test_nodes_have_the_folder_and_variables_of_their_own_submit_and_a_stalled_dag_holds_up_no_other(user):
    os.mkfifo(user.folder / "stall")
    user.env |= {"WHO": "first", "ONLY_FIRST": "leaked"}
    stalled = submit(user, "JOB a node.sub\nSCRIPT DEBUG stall STDOUT PRE a note.sh\nJOB b node.sub\n")
    assert f"already running, as DAG {stalled}" in user.refused("dag", "submit", "x.dag")

    user.env |= {"WHO": "second"}
    del user.env["ONLY_FIRST"]
    first_folder, user.folder = user.folder, user.folder / "other"
    user.write("pre.sh", '#!/bin/sh\necho "$WHO $ONLY_FIRST $EXTRA $PWD"\n')
    described = "JOB a {\nshell = echo $ENV(WHO) $ONLY_FIRST $EXTRA\ngetenv = true\noutput = out\n}\n"
    submit(user, f"{described}SCRIPT DEBUG pre.out ALL PRE a pre.sh\nENV SET EXTRA=set\n", "--wait")
    assert (user.read("out"), user.read("pre.out")) == ("second set\n", f"second  set {user.folder}\n")

    user.write("job.py", "#!/usr/bin/env python3\n")
    user.write("requirements.txt", "-r ${WHO}.txt\n")
    user.write("y.dag", "JOB a {\nexecutable = job.py\nsoftware = requirements.txt\n}\n")
    assert f"cannot read {user.folder / 'second.txt'}" in user.refused("dag", "submit", "y.dag", "--wait")

    wait_for(user, stalled, a="pre", b="done")
    (first_folder / "stall").read_text()
    wait_for(user, stalled, a="done")


@pytest.mark.slow
def test_removal_kills_scripts_runs_the_final_node_and_leaves_a_rescue_file(user):
    marker = Marker()
    text = "JOB a node.sub\nJOB b node.sub\nJOB c node.sub\nPARENT a CHILD b c\nRETRY b 3\nFINAL f node.sub\n"
    scripts = f"SCRIPT PRE c slow.sh {marker}\nSCRIPT POST f note.sh $DAG_STATUS $RETURN\n"
    dag = submit(user, f'{text}{scripts}VARS b hold="true"\n')
    wait_until(marker.processes, "the script")
    user.wait_for_job(ClusterId=dag, DAG_NodesDone=1, DAG_NodesPrerun=1, DAG_NodesQueued=1)
    assert "Blocked by node b" in user.run("dag", "status")
    assert r'"b\nqueued"' in user.run("dag", "graph", "x.dag")

    user.run("rm", dag)
    wait_until(lambda: not user.jobs(), "the DAG to leave the queue")
    assert (user.read("notes"), marker.processes(), nodes_submitted(user)) == ("4 0\n", [], ["a", "b", "f"])
    assert re.findall("(?m)^DONE .*", user.read("x.dag.rescue001")) == ["DONE a"]
    last_word = {"DAG_Status": 4, "DAG_NodesDone": 2, "DAG_NodesFutile": 2, "DAG_NodesQueued": 0, "DAG_Blocker": ""}
    assert ended_jobs(user)[0].items() >= last_word.items()


def test_a_held_dag_submits_nothing_until_it_is_released(user):
    dag = submit(user, chain(2) + "SCRIPT POST n0 slow.sh\n")
    wait_for(user, dag, n0="post")
    user.run("hold", dag)
    wait_until(lambda: not lookup.find(user.home, str(dag)).core.is_running, "the hold to arrive")
    user.write("go", "")
    wait_for(user, dag, n0="done", n1="ready")
    assert [job["ClusterId"] for job in user.jobs() if job["JobStatus"] != 4] == [dag]
    user.run("release", dag)
    wait_for(user, dag, n1="done")
    assert user.read("runs") == "run\n"


@pytest.mark.slow
def test_a_killed_shadow_comes_back_by_itself_and_reruns_a_script_that_was_cut_off(user):
    marker = Marker()
    dag = submit(user, chain(3) + f"SCRIPT PRE n1 slow.sh {marker}\n")
    wait_until(lambda: (user.folder / "runs").exists(), "the script")
    first = min(marker.processes(), key=psutil.Process.create_time)
    user.write("x.dag", "This is not what was submitted.")
    user.shadow().kill()
    wait_until(lambda: user.read("runs") == "run\nrun\n", "the script to run again")
    assert first not in marker.processes()
    user.write("go", "")
    wait_until(lambda: not user.jobs(), "the DAG to end")
    assert (nodes_submitted(user), user.events(), states(user, dag)["n2"]) == (
        ["n0", "n1", "n2"],
        [0, 1, 5] * 3,
        "done",
    )


@pytest.mark.parametrize("rounds", [1, pytest.param(12, marks=pytest.mark.slow)])
def test_no_node_is_submitted_twice_whenever_the_shadow_or_the_manager_is_killed(pool, user, rounds):
    length = 6 * rounds + 2
    dag = submit(user, chain(length) + f"SCRIPT POST n{length - 1} slow.sh\n")
    for kill in range(3 * rounds):
        # The moment is an end, a submit or a start of a node, in turn.
        wait_until(lambda kill=kill: len(user.events()) >= 3 + 4 * kill, "progress", interval=0.001)
        if kill % 3 == 1:
            pool.manager.kill()
            pool.manager.start()
        else:
            wait_until(user.shadow, "a shadow").kill()
    user.write("go", "")
    user.run("wait", dag)
    assert nodes_submitted(user) == [f"n{n}" for n in range(length)]
    assert [code for code in user.events() if code in (0, 5)] == [0, 5] * length
    assert user.json("dag", "status", dag)["state"] == "succeeded"


def test_a_mistake_is_reported_with_its_line_before_anything_runs(user):
    user.write("x.dag", chain(2) + "PARENT n1 CHILD n9\n")
    assert "x.dag:4" in user.refused("dag", "submit", "x.dag")
    assert user.jobs() == []


def test_a_laptop_is_warned_and_an_abort_gives_its_exit_code(user):
    chassis = Path(user.env["IDLEPOOL_ROOT"], "sys/class/dmi/id/chassis_type")
    chassis.parent.mkdir(parents=True)
    chassis.write_text("10\n")
    user.write("x.dag.rescue001", "DONE n0\n")
    user.write("x.dag", chain(2) + 'VARS n0 then="exit 3"\nABORT-DAG-ON n0 3 RETURN 7\n')
    done = user.attempt("dag", "submit", "x.dag", "-maxjobs", 1, "-f", "--wait")
    assert (done.returncode, nodes_submitted(user)) == (7, ["n0"])
    assert "advances only while it is awake" in done.stderr and "DONE n0" not in user.read("x.dag.rescue001")
