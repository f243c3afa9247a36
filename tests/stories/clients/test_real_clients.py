"""The manual's recipes, with unmodified packages from PyPI, on a real pool with the full sandbox."""

import os
import signal
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from idlepool.protocol.ids import JobStatus, VacateCode
from rigs.clients import give_shims, installed_clients, recipe, shell
from rigs.desktop import Desktop, owner_at
from rigs.pool import ALWAYS, desk_policy
from rigs.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.needs("bubblewrap", "system-python"), pytest.mark.timeout(1200)]

SUM_OF_SQUARES = f"{sum(n * n for n in range(100))}\n"
FULL = f"{ALWAYS}MinimumSandbox = full\n"

# Each worker is caught in the middle of a task, which ends only when the test says so.
INTERRUPTED = """
import time
from dask.distributed import Client, Event
from dask_jobqueue import HTCondorCluster

def square(n):
    Event("go").wait()
    return n * n

if __name__ == "__main__":
    options = {"host": "127.0.0.1"}
    cluster = HTCondorCluster(cores=1, memory="1GB", disk="1GB", log_directory="logs", scheduler_options=options)
    cluster.scale(jobs=2)
    with cluster, Client(cluster) as client:
        client.wait_for_workers(2)
        futures = client.map(square, range(100))
        while not all(client.run(lambda dask_worker: dask_worker.state.executing_count).values()):
            time.sleep(0.1)
        print("both are busy", flush=True)
        input()
        Event("go").set()
        print(sum(client.gather(futures)), "with", len(client.nthreads()), "worker")
"""

SNAKEFILE = """
rule all:
    input: "total.txt"

rule square:
    output: "squares/{n}.txt"
    resources: mem_mb=700
    shell: "python -c 'print({wildcards.n} ** 2)' > {output}"

rule total:
    input: expand("squares/{n}.txt", n=[3, 4])
    output: "total.txt"
    shell: "cat {input} > {output}; id -un >> {output}"

rule broken:
    output: "never.txt"
    shell: "echo the disk is on fire >&2; exit 3"
"""


@pytest.fixture(scope="module")
def clients():
    return installed_clients()


@pytest.fixture
def researcher(pool, clients):
    return give_shims(pool.researcher(), clients / "bin")


@pytest.fixture
def start(researcher):
    """Runs a script in the background, and ends all that it started."""

    def end(process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print(researcher.read("stderr"))

    def start(script, **options):
        streams = {name: stack.enter_context((researcher.folder / name).open("w")) for name in ("stdout", "stderr")}
        options = {"cwd": researcher.folder, "env": researcher.env, **streams, **options}
        process = subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE, start_new_session=True, **options)
        stack.callback(end, process)
        return process

    with ExitStack() as stack:
        yield start


def why_the_first_waits(researcher, client):
    wait_until(lambda: researcher.jobs() or client.poll() is not None, "the client to submit", 300, 0.2)
    return researcher.run("why", "1")


def wait_until_all_are_gone(researcher):
    wait_until(lambda: not researcher.jobs(), lambda: f"the queue to empty: {researcher.jobs()}", interval=0.2)


@pytest.mark.parametrize("name", ["Dask", "Parsl"])
def test_workers_wait_until_an_owner_grants_what_they_need(name, pool, researcher, clients, start):
    pool.workstation("closed", FULL)
    researcher.write("recipe.py", recipe(name))
    client = start("python recipe.py")
    said = why_the_first_waits(researcher, client)
    assert "1 machine: does not grant the network" in said and f"It comes from {name}" in said
    assert f"reading {clients} (ReadableFolders)" in said

    pool.workstation("open", f"{FULL}AllowNetwork = True\nReadableFolders = {clients}\n")
    assert client.wait(600) == 0
    assert researcher.read("stdout") == SUM_OF_SQUARES
    wait_until_all_are_gone(researcher)
    assert {job.get("LastRemoteHost") for job in researcher.json("history")} - {None} == {"open"}


@pytest.mark.needs("Xvfb", "xdotool")
def test_dask_finishes_although_an_owner_evicts_a_worker(pool, researcher, clients, start, tmp_path):
    grants = f"MaxJobCpus = 1\nAllowNetwork = True\nReadableFolders = {clients}\n"
    with Desktop(tmp_path / "x") as screen:
        desk = pool.workstation("desk", desk_policy(MaxSuspendTime=1, MinimumSandbox="full") + grants, env=screen.env)
        pool.workstation("spare", FULL + grants)
        researcher.write("interrupted.py", INTERRUPTED)
        client = start("python interrupted.py")
        wait_until(lambda: researcher.read("stdout") or client.poll() is not None, "two busy workers", 600, 0.2)
        cluster = researcher.wait_for_job(RemoteHost="desk", JobStatus=JobStatus.RUNNING)["ClusterId"]

        with owner_at(screen):
            wait_until(lambda: 4 in researcher.events(f"logs/worker-{cluster}.log"), "the eviction")
            client.communicate(b"\n", timeout=600)
        desk.stop()
    assert researcher.read("stdout") == f"both are busy\n{SUM_OF_SQUARES.strip()} with 1 worker\n"
    wait_until_all_are_gone(researcher)
    assert researcher.events(f"logs/worker-{cluster}.log")[:3] == [0, 1, 10]
    assert researcher.json("history", cluster)[0]["VacateReasonCode"] == VacateCode.STARTD_PREEMPT_EXPRESSION


def test_pycondor_runs_a_dag(pool, researcher):
    pool.workstation("desk", FULL)
    researcher.write("recipe.py", recipe("pycondor"))
    done = shell(researcher, "python recipe.py && condor_wait condor/greetings.submit.dagman.log")
    assert done.stdout.endswith("All jobs done.\n"), done.stdout + done.stderr
    written = {path.name: path.read_text() for path in researcher.folder.glob("condor/*.output")}
    assert sorted(written.values()) == ["goodbye\n", "hello\n", "world\n"], written
    assert "(return value 0)" in researcher.read("condor/greetings.submit.dagman.log")


def test_snakemake_runs_a_workflow_in_a_shared_folder(pool, researcher, clients, start):
    pool.workstation("closed", FULL)
    with tempfile.TemporaryDirectory() as top:
        (shared := Path(top, "work flow")).mkdir()
        Path(top).chmod(0o755)
        shared.chmod(0o777)
        (shared / "Snakefile").write_text(SNAKEFILE)
        command = f"{recipe('Snakemake').strip()} --seconds-between-status-checks 1"
        client = start(command, cwd=shared, umask=0)
        assert f"writing {shared} (WritableFolders)" in why_the_first_waits(researcher, client)

        pool.workstation("open", f"{FULL}ReadableFolders = {clients}\nWritableFolders = {shared}\n")
        assert client.wait(600) == 0
        *squares, account = (shared / "total.txt").read_text().split()
        assert squares == ["9", "16"] and account != "root"
        asked = {(job["JobBatchName"], job["RequestMemory"]) for job in researcher.json("history")}
        assert asked == {("square", 700), ("total", 1024)}

        failed = shell(researcher, f"{command} -- never.txt", cwd=shared, umask=0)
        assert failed.returncode == 1
        assert "finished with exit code 1" in failed.stderr and "  the disk is on fire" in failed.stderr, failed.stderr
