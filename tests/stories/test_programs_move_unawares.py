"""Programs that know nothing of checkpoints are moved twenty times, and end as if they had been left alone."""

import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from idlepool.protocol.api import Action, Selection
from rigs.waiting import wait_until

SOURCES = Path(__file__).parents[1] / "rigs" / "reckoners"
MOVES = 20
STEPS_OF_A_CHECKPOINT = ("work/.idlepool-image*", "generation-*", f"generation-*/{'?' * 64}")
JOB = """universe = standard
executable = reckoner
requirements = TARGET.Name =!= MY.LastRemoteHost
output = out
error = err
log = job.log
queue
"""


def prepare(account):
    account.write("input", "".join(f"{n * 7919 % 10007}\n" for n in range(1, 1501)))
    account.write("diary", "before\n")


def printed_on(workstation):
    with suppress(IndexError, FileNotFoundError):
        return (workstation.scratch_folders()[-1] / "stdout").stat().st_size
    return 0


def vacate(researcher):
    with researcher.client() as client:
        client.act(Action("vacate", Selection()))


def kill_at(step, workstation, researcher):
    """False if the checkpoint was too quick to catch."""
    folder = workstation.scratch_folders()[-1]

    def has_come():
        try:
            return any(folder.glob(step)) or not folder.exists()
        except FileNotFoundError:
            return True

    vacate(researcher)
    wait_until(has_come, workstation.log, interval=0)
    workstation.kill()
    was_caught = folder.exists()
    workstation.start()
    return was_caught


@pytest.mark.needs("bubblewrap")
@pytest.mark.parametrize(
    ("compiler", "source"),
    [
        pytest.param("gcc", "reckoner.c", marks=pytest.mark.needs("gcc")),
        pytest.param("g++", "reckoner.cpp", marks=[pytest.mark.needs("g++"), pytest.mark.slow]),
        pytest.param("gfortran", "reckoner.f90", marks=[pytest.mark.needs("gfortran"), pytest.mark.slow]),
    ],
)
def test_twenty_moves_and_some_kills_change_no_byte_of_the_output(pool, compiler, source):
    alice, alone = pool.researcher("alice"), pool.researcher("alone")
    here, there = pool.workstation("first"), pool.workstation("second", start=False)
    alice.run("compile", compiler, "-O2", SOURCES / source, "-o", "reckoner", "-lm")
    prepare(alice)
    prepare(alone)
    alone.write("go", "")
    undisturbed = subprocess.run([alice.folder / "reckoner"], cwd=alone.folder, capture_output=True, check=True).stdout
    alice.write("job.sub", JOB)
    alice.run("submit", "job.sub")

    def wait_for_progress(runs):
        wait_until(lambda: alice.events().count(1) == runs, lambda: alice.read("job.log") + here.log())
        begun = printed_on(here)
        wait_until(lambda: printed_on(here) > begun, lambda: alice.read("job.log") + here.log())

    moves, steps_left = 0, list(STEPS_OF_A_CHECKPOINT)
    wait_for_progress(1)
    there.start()
    while moves < MOVES or steps_left:
        moves += 1
        if not (steps_left and moves % 4 == 0):
            vacate(alice)
        elif kill_at(steps_left[0], here, alice):
            del steps_left[0]
        here, there = there, here
        wait_for_progress(moves + 1)
    here.tell_job()
    wait_until(lambda: 5 in alice.events(), lambda: alice.read("job.log"))

    assert (alice.folder / "out").read_bytes() == undisturbed and alice.read("err") == ""
    assert (alice.folder / "diary").read_bytes() == (alone.folder / "diary").read_bytes()
    log = alice.read("job.log")
    assert log.count("Job was checkpointed") >= MOVES - len(STEPS_OF_A_CHECKPOINT) and "restored" not in log
