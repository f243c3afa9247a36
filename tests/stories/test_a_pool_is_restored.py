"""A live manager is backed up, is lost some time later, and comes back elsewhere."""

import re
import shutil
import subprocess

import pytest

from idlepool.manager.backup.keeping import keeping_files
from idlepool.protocol.catching_up import ROUTE, Awaited, CatchUp, Ending
from idlepool.protocol.ids import JobId, JobStatus
from rigs.pool import ALWAYS, IDLEPOOL, Manager, Pool, Researcher, Workstation
from rigs.waiting import wait_until

SUBMITTED, EXECUTING, TERMINATED, ABORTED, HELD, RELEASED, EDITED = 0, 1, 5, 9, 12, 13, 33
WAITS = "while [ ! -e go ]; do sleep 0.1; done; echo told to go"


def submit(researcher, name, script="echo $$ $(date +%N)", commands=""):
    researcher.write(f"{name}.sh", f"#!/bin/sh\n{script}\n")
    researcher.write(f"{name}.sub", f"executable = {name}.sh\noutput = {name}.out\nlog = {name}.log\n{commands}\nqueue")
    return int(re.search(r"cluster (\d+)", researcher.run("submit", f"{name}.sub"))[1])


def lose_and_restore(pool, file, address=None):
    address = address or pool.manager.address
    pool.manager.kill()
    shutil.rmtree(pool.manager.home.state)
    pool.manager = pool.account(Manager, "new-manager")
    said = pool.manager.run("restore", file)
    pool.manager.start("--listen", address)
    return said


def test_each_job_ends_once_or_its_owner_is_told_that_it_was_lost(pool, tmp_path):
    workstation, researcher = pool.workstation("desk"), pool.researcher()
    delivered_since = submit(researcher, "delivered", commands="hold = true")
    released_since = submit(researcher, "released", commands='hold = true\nrequirements = Name == "none"')
    running = submit(researcher, "running", WAITS, "hold = true")
    researcher.run("release", running)
    researcher.wait_for_job(ClusterId=running, NumJobStarts=1)
    assert "with 3 queued jobs" in pool.manager.run("backup", tmp_path / "pool.zip")

    researcher.run("release", delivered_since, released_since)
    researcher.run("wait", delivered_since)
    researcher.write("delivered.out", "edited since")
    lost = submit(researcher, "lost", commands='requirements = Name == "none"')
    wait_until(lambda: researcher.events("lost.log"), "its submission to be logged")
    command = [IDLEPOOL, "wait", str(lost), "--timeout", "100"]
    with subprocess.Popen(command, env=researcher.env, stderr=subprocess.PIPE, text=True) as waiting:
        said = lose_and_restore(pool, tmp_path / "pool.zip")
        assert "Users: researcher.\nMachines: desk.\n" in said and "run `idlepool recover`" in said
        assert "it was lost when the pool was restored" in waiting.communicate()[1]
    assert waiting.returncode == 1
    assert researcher.events("lost.log") == [SUBMITTED, ABORTED]

    with pool.manager.client() as another_home:
        meddling = CatchUp([Ending(JobId(running, 0), 1, 9, None)], [Awaited(released_since, 1, 1, "mine", "")])
        another_home.call(ROUTE, meddling, type(None))
    workstation.tell_job()
    researcher.run("wait", running, delivered_since)
    assert researcher.read("running.out") == "told to go\n"
    assert researcher.read("delivered.out") == "edited since"
    for log in ("running.log", "delivered.log"):
        assert researcher.events(log) == [SUBMITTED, HELD, RELEASED, EXECUTING, TERMINATED]

    assert "when this job was held" in researcher.read("released.log")
    researcher.run("qedit", released_since, "Requirements", "true")
    researcher.run("release", released_since)
    researcher.run("wait", released_since, fresh := submit(researcher, "fresh"))
    assert researcher.events("released.log") == [SUBMITTED, HELD, RELEASED, EDITED, RELEASED, EXECUTING, TERMINATED]
    assert fresh > lost
    assert researcher.jobs() == []


@pytest.mark.slow
def test_a_home_that_had_finished_everything_is_not_given_its_results_again(pool, tmp_path):
    pool.workstation("desk")
    researcher = pool.researcher()
    job = submit(researcher, "job", commands="hold = true")
    pool.manager.run("backup", tmp_path / "pool.zip")
    researcher.run("release", job)
    researcher.run("wait", job)
    wait_until(lambda: not researcher.shadow(), "the shadow to go")
    before = researcher.read("job.out"), researcher.read("job.log")
    lose_and_restore(pool, tmp_path / "pool.zip")
    researcher.run("q")
    wait_until(lambda: not researcher.jobs(), "the job to leave the queue")
    assert [each["ExitCode"] for each in researcher.json("history")] == [0]
    assert (researcher.read("job.out"), researcher.read("job.log")) == before


@pytest.mark.slow
@pytest.mark.parametrize("is_in_the_backup", [True, False])
def test_a_dag_that_loses_a_node_or_itself_goes_on_from_its_rescue_file(pool, tmp_path, is_in_the_backup):
    researcher = pool.researcher()
    researcher.write("node.sub", "executable = /bin/true\nlog = $(JOB).log\nhold = $(held)\nqueue\n")
    nodes = 'JOB a node.sub\nVARS a held="true"\nJOB b node.sub\nVARS b held="true"\nPARENT a CHILD b\n'
    researcher.write("chain.dag", nodes)
    pool.workstation("desk")
    pool.manager.run("backup", tmp_path / "pool.zip")
    researcher.run("dag", "submit", "chain.dag")
    first = researcher.wait_for_job(DAGNodeName="a")
    if is_in_the_backup:
        pool.manager.run("backup", tmp_path / "pool.zip")
    researcher.run("release", first["ClusterId"])
    researcher.wait_for_job(DAGNodeName="b")
    wait_until(lambda: researcher.events("b.log") == [SUBMITTED, HELD], "the second node's log")
    lose_and_restore(pool, tmp_path / "pool.zip")
    wait_until((researcher.folder / "chain.dag.rescue001").exists, "a rescue file")
    wait_until(lambda: not researcher.jobs() and not researcher.shadow(), "the DAG to end")
    assert researcher.events("b.log") == [SUBMITTED, HELD, ABORTED]
    researcher.write("chain.dag", nodes.replace("true", "false"))
    researcher.run("dag", "submit", "chain.dag", "--wait")
    assert (researcher.events("a.log").count(TERMINATED), researcher.events("b.log").count(TERMINATED)) == (1, 1)


@pytest.mark.slow
def test_the_manager_deletes_no_checkpoint_while_a_backup_is_being_taken(pool):
    pool.workstation("desk")
    researcher, files = pool.researcher(), pool.manager.home.manager_folder / "files"
    job = submit(
        researcher, "job", f"[ -e saved ] || {{ date > saved; exit 85; }}; {WAITS}", "checkpoint_exit_code = 85"
    )
    researcher.wait_for_job(NumCkpts=1)
    before = set(files.iterdir())
    with keeping_files(pool.manager.home.manager_folder):
        researcher.run("rm", job)
        with pytest.raises(AssertionError):
            wait_until(lambda: before - set(files.iterdir()), "two rounds of tidying", timeout=11)
    wait_until(lambda: before - set(files.iterdir()), "the checkpoint to go")


@pytest.mark.slow
@pytest.mark.needs("networks")
def test_the_pool_follows_its_name_to_another_address(tmp_path):
    hosts = tmp_path / "hosts"
    hosts.write_text("127.0.0.2 pool.test\n")
    with Pool(tmp_path) as pool:
        pool.manager.start("--listen", "127.0.0.2:0")
        port = pool.manager.address.rpartition(":")[2]
        pool.manager.stop()
        pool.manager.start("--known-as", f"pool.test:{port}")
        workstation, researcher = pool.account(Workstation, "desk"), pool.account(Researcher, "researcher")
        for account, role in ((workstation, ["--machine"]), (researcher, ["--user", "researcher"])):
            account.env = {name: value for name, value in account.env.items() if not name.lower().endswith("_proxy")}
            script = 'mount --bind "$0" /etc/hosts && exec "$@"'
            account.launcher = ("unshare", "--mount", "sh", "-c", script, hosts)
            account.run("join", pool.manager.run("invite", *role).strip())
        workstation.set_policy(ALWAYS)
        workstation.start()
        job = submit(researcher, "job", WAITS)
        wait_until(lambda: EXECUTING in researcher.events("job.log"), "the job to start")
        pool.manager.run("backup", tmp_path / "pool.zip")
        lose_and_restore(pool, tmp_path / "pool.zip", f"127.0.0.3:{port}")
        hosts.write_text("127.0.0.3 pool.test\n")
        workstation.tell_job()
        researcher.run("wait", job)
        assert researcher.events("job.log") == [SUBMITTED, EXECUTING, TERMINATED]
        assert [each["JobStatus"] for each in researcher.json("history")] == [JobStatus.COMPLETED]
