"""A real MPICH, in real sandboxes, on workstations that each have a network of their own."""

import re
import shutil
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from idlepool.shipped import examples_folder
from rigs.desktop import Desktop, owner_at
from rigs.frozen import is_frozen
from rigs.networks import Switch
from rigs.pool import ALWAYS, Pool, desk_policy
from rigs.waiting import wait_until

pytestmark = pytest.mark.needs("mpich", "networks", "bubblewrap")

RANKS = Path(__file__).parents[1] / "rigs" / "ranks.c"
FREEZE_SECONDS = 180
ONE_NODE = "AllowNetwork = True\nMaxJobCpus = 1\n"
STREAMS = "output = out.$(Node)\nerror = err.$(Node)\nlog = job.log\n"


class Lab:
    def __init__(self, switch, pool):
        self.switch, self.pool, self.machines = switch, pool, {}
        pool.manager.start("--listen", "0.0.0.0:0")
        self.researcher = pool.researcher()

    def open(self, env=(), **policies):
        """`env` is for the last."""
        for name, policy in policies.items():
            workstation = self.pool.workstation(name, policy, start=False)
            self.machines[workstation] = self.switch.machine()
            workstation.launcher = self.machines[workstation].launcher
            credentials = workstation.home.credentials_file
            credentials.write_text(credentials.read_text().replace("127.0.0.1", self.switch.own.address))
        workstation.env.update(env)
        for workstation in self.machines:
            workstation.spawn("agent", "--name", workstation.name, "--no-tray")

        def are_ready():
            ads = self.pool.manager.machines().values()
            assert all(ad["HasJobNetworking"] for ad in ads), "a machine was offered before its grant was"
            return sum(ad["Available"] for ad in ads) == len(ads) >= len(policies)

        wait_until(are_ready, lambda: [each.log() for each in self.machines], interval=0.1)
        return list(self.machines)

    def build(self, source):
        subprocess.run(["mpicc.mpich", "-O2", source, "-o", self.researcher.folder / source.stem], check=True)

    def submit(self, commands):
        self.researcher.write("job.sub", f"universe = parallel\n{STREAMS}{commands}\nqueue\n")
        self.researcher.run("submit", "job.sub")

    def ranks_on(self, workstation):
        named = [each for each in psutil.process_iter(["name"]) if each.info["name"] == "ranks"]
        return [each for each in named if self.machines[workstation].holds(each)]

    def wait_for_reducing(self, ranks):
        """Returns the working folder of each rank, once all have checked a sum."""

        def notes():
            found = {
                note.name: note.parent for each in self.machines for note in each.scratch_root.glob("*/work/rank.*")
            }
            return len(found) == ranks and [found[name] for name in sorted(found)]

        return wait_until(notes, lambda: (self.researcher.run("q"), self.errors()))

    def errors(self):
        return [path.read_text() for each in self.machines for path in each.scratch_root.glob("*/stderr")]

    def wait(self, cluster=1):
        done = self.researcher.attempt("wait", cluster, "--timeout", 100)
        said = [path.read_text() for path in self.researcher.folder.glob("*err.*")]
        assert set(re.findall(r"exit code \d+|signal", done.stdout)) == {"exit code 0"}, (
            done.stdout,
            done.stderr,
            said,
            self.errors(),
        )


@pytest.fixture
def screen(tmp_path):
    with Desktop(tmp_path / "x") as desktop:
        yield desktop


@pytest.fixture
def lab(tmp_path):
    with Switch(tmp_path / "switch") as switch, Pool(tmp_path) as pool:
        yield Lab(switch, pool)


def at_a_desk(**settings):
    return desk_policy(**{"StartIdleTime": 1, "ContinueIdleTime": 1, "MinimumSandbox": "full"} | settings) + ONE_NODE


@pytest.mark.needs("Xvfb", "xdotool")
def test_an_all_reduce_outlasts_an_owners_visit_and_starts_afresh_after_a_vacate(screen, lab):
    narrow = f"{ALWAYS}{ONE_NODE}ParallelPorts = 31000-31099\n"
    first, second, desk = lab.open(first=ALWAYS + ONE_NODE, second=narrow, desk=at_a_desk(), env=screen.env)
    lab.build(RANKS)
    lab.submit("executable = ./ranks\nmachine_count = 3")
    first_round = lab.wait_for_reducing(3)
    (rank,), peers = lab.ranks_on(desk), lab.ranks_on(first) + lab.ranks_on(second)
    assert len(peers) == 2
    listening = [line.split()[3] for line in lab.machines[second].run("ss", "-Hltn").splitlines()]
    assert listening and all(31000 <= int(place.rpartition(":")[2]) <= 31099 for place in listening), listening

    with owner_at(screen):
        wait_until(lambda: is_frozen(rank), "the owner's rank to freeze")
        lab.researcher.wait_for_job(JobStatus=7, RemoteHost="desk")
        assert not any(map(is_frozen, peers))
    (note,) = desk.scratch_root.glob("*/work/rank.*")
    for _ in range(2):  # The first sum may have been under way.
        note.unlink()
        wait_until(note.exists, "another sum")
    assert rank.is_running()

    with owner_at(screen):
        wait_until(lambda: is_frozen(rank), "it to freeze again")
        desk.set_policy(at_a_desk(StartIdleTime=900, MaxSuspendTime=1))
        wait_until(lambda: not any(folder.exists() for folder in first_round), "every node to be wiped")
        assert not any(each.is_running() for each in (rank, *peers))
        assert [machine.run("ss", "-Hltn") for machine in lab.machines.values()] == [""] * 3
        assert [job["JobStatus"] for job in lab.researcher.jobs()] == [1, 1, 1]
        assert 5 not in lab.researcher.events()
    desk.set_policy(at_a_desk())

    (lab.wait_for_reducing(3)[0] / "go").touch()
    lab.wait()
    assert [lab.researcher.read(f"out.{node}") for node in range(3)] == ["sum 6\n", "", ""]
    assert [lab.researcher.read(f"rank.{node}") for node in range(3)] == ["node 0\n", "node 1\n", "node 2\n"]
    assert lab.researcher.events().count(5) == 3

    # The same lab serves to run the example as it is shipped.
    shutil.copy(examples_folder() / "mpi" / "allreduce.sub", lab.researcher.folder)
    lab.build(examples_folder() / "mpi" / "allreduce.c")
    lab.researcher.run("submit", "allreduce.sub")
    lab.wait(2)
    assert lab.researcher.read("allreduce.out.0") == "3 ranks found 78498 primes below 1000000\n"


WRAPPER = """\
#!/bin/sh
export GREETING=$(mpiexec -n 1 cat)
mpiexec sh -c 'echo "$PMI_RANK $_CONDOR_PROCNO $(hostname) $GREETING $OMP_NUM_THREADS ${IDLEPOOL_SECRET-}."' | sort
mpiexec -hosts idlepool-node9 true || mpiexec ./absent || touch go
mpirun ./ranks
mpiexec -n 2 -ppn 1 ./ranks 3; echo "deserted with $?"
mpiexec -n 2 -ppn 1 ./ranks 0 >&2 || echo deserted
"""


@pytest.mark.slow
def test_a_wrapper_starts_ranks_again_and_nodes_may_share_a_machine(lab):
    """The desk beside the manager reaches it by loopback, which is no address for the other to call."""
    two_cores = f"{ALWAYS}AllowNetwork = True\n"
    beside = lab.pool.workstation("beside", two_cores, start=False)
    beside.launcher = lab.switch.own.launcher
    beside.start()
    lab.open(far=two_cores)
    lab.build(RANKS)
    lab.researcher.write("wrapper.sh", WRAPPER)
    lab.researcher.write("greeting", "hello\n")
    common = "executable = wrapper.sh\ninput = greeting\ntransfer_input_files = ranks\n"
    lab.submit(f"{common}request_cpus = 2\nmachine_count = 1\nqueue\nrequest_cpus = 1\nmachine_count = 2")
    lab.wait()
    places = [f"{rank} {node} idlepool-node{node} hello 1 ." for rank, node in enumerate((0, 0, 1, 2))]
    assert lab.researcher.read("out.0").splitlines() == [*places, "sum 10", "deserted with 3", "deserted"]
    assert "no node of this job" in lab.researcher.read("err.0")
    assert "rank 1 ended with status 3 before MPI_Finalize" in lab.researcher.read("err.0")
    assert [lab.researcher.read(f"rank.{rank}") for rank in range(4)] == [f"node {node}\n" for node in (0, 0, 1, 2)]

    script = 'echo "$1 $_CONDOR_PROCNO $_CONDOR_NPROCS $IDLEPOOL_NODES $IDLEPOOL_PORT $IDLEPOOL_SECRET"'
    lab.researcher.write("plain.sh", f"#!/bin/sh\n{script}\n")
    waits = '+ParallelShutdownPolicy = "WAIT_FOR_ALL"'
    lab.submit(f"executable = plain.sh\narguments = $(Node)\nmachine_count = 2\nrequest_cpus = 2\n{waits}")
    lab.wait(2)
    told = [lab.researcher.read(f"out.{node}").split() for node in range(2)]
    assert [words[:3] for words in told] == [["0", "0", "2"], ["1", "1", "2"]]
    assert told[0][3:] == told[1][3:] and len(told[0]) == 7
    assert set(told[0][3:5]) == {lab.switch.own.address, *(each.address for each in lab.machines.values())}


@pytest.mark.slow
def test_two_jobs_on_the_same_machines_outlast_a_cut_link_and_a_freeze_of_minutes(screen, lab):
    both = "MaxJobCpus = 2\n"
    far, desk = lab.open(far=ALWAYS + ONE_NODE + both, desk=at_a_desk(MaxSuspendTime=900) + both, env=screen.env)
    lab.build(RANKS)
    spread = 'requirements = Name == ifThenElse($(Node) == 0, "far", "desk")'
    for job in "ab":
        lab.submit(f"executable = ranks\nmachine_count = 2\n{spread}\noutput = {job}.$(Node)")
    wait_until(lambda: len([*far.scratch_root.glob("*/work/rank.0")]) == 2, lab.errors)
    lab.switch.cut(lab.machines[desk])
    time.sleep(10)  # Here the passing of time is what is tested.
    lab.switch.mend(lab.machines[desk])
    with owner_at(screen):
        wait_until(lambda: sum(map(is_frozen, lab.ranks_on(desk))) == 2, "both to freeze")
        time.sleep(FREEZE_SECONDS)
    for folder in far.scratch_folders():
        (folder / "work" / "go").touch()
    lab.wait(1)
    lab.wait(2)
    assert [lab.researcher.read(f"{job}.0") for job in "ab"] == ["sum 3\n"] * 2
    assert 4 not in lab.researcher.events()


@pytest.mark.slow
def test_the_python_example_brings_its_own_mpi(pool):
    """On loopback, since the researcher must reach the package sources."""
    for name in ("first", "second", "third"):
        pool.workstation(name, ALWAYS + ONE_NODE)
    researcher = pool.researcher()
    shutil.copytree(examples_folder() / "mpi", researcher.folder, dirs_exist_ok=True)
    researcher.run("submit", "python.sub")
    wait_until(lambda: researcher.events("python.log").count(5) == 3, lambda: researcher.run("q"), 280, interval=1)
    assert researcher.read("python.out.0") == "the numbers of 3 ranks add up to 3\n", researcher.read("python.err.0")

    researcher.write(
        "allreduce.py", "from mpi4py import MPI\n1 / (MPI.COMM_WORLD.rank - 1)\nMPI.COMM_WORLD.barrier()\n"
    )
    researcher.run("submit", "python.sub")
    assert "Job 2.0 finished with exit code 1" in researcher.run("wait", 2, "--timeout", 100)
    assert "ZeroDivisionError" in researcher.read("python.err.0")
