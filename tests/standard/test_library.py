"""The checkpoint library, with this test as its starter."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from idlepool.protocol.checkpoints import FAULT_NAME, IMAGE_NAME, STANDARD_EXIT_CODE
from rigs.relinking import IN_POOL, relink
from rigs.waiting import wait_until

pytestmark = pytest.mark.needs("gcc")


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    return relink(tmp_path_factory.mktemp("trials"), "gcc", "trials.c")


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def run(program, trial, work, environment=IN_POOL):
    return subprocess.run([program, trial], cwd=work, env=environment, capture_output=True, text=True)


@contextmanager
def running(command, work):
    with subprocess.Popen(command, cwd=work, env=IN_POOL, stdout=subprocess.PIPE, text=True) as job:
        try:
            yield job
            job.wait(30)
        finally:
            job.kill()


def run_with_interruptions(program, trial, work, every):
    """Returns the output and the number of checkpoints."""
    output, blocked = "", signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
    try:
        for checkpoints in range(2000):
            with running([program, trial], work) as job:
                time.sleep(every)
                job.send_signal(signal.SIGUSR2)
                output += job.stdout.read()
            if job.returncode != STANDARD_EXIT_CODE:
                assert job.returncode == 0
                return output, checkpoints
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    raise AssertionError("it made no progress")


@pytest.mark.parametrize("trial", ["sleep", "until", "poll", "select", "alarm"])
def test_a_wait_goes_on_for_what_is_left(trials, work, trial):
    began = time.monotonic()
    output, checkpoints = run_with_interruptions(trials, trial, work, every=0.2)
    assert output == "began\n0\nended\n"
    assert checkpoints >= 2
    assert time.monotonic() - began >= 1


@pytest.mark.parametrize("wait", ["sleep", "until", "poll", "select", "pause", "sigsuspend"])
def test_an_alarm_that_comes_with_a_checkpoint_still_ends_the_wait(trials, work, wait):
    with running([trials, "wake", wait], work) as job:
        assert job.stdout.readline() == "began\n"
        process = psutil.Process(job.pid)
        wait_until(lambda: process.status() == psutil.STATUS_SLEEPING, "the wait to begin")
        process.suspend()
        wait_until(lambda: process.status() == psutil.STATUS_STOPPED, "the program to stop")
        for number in signal.SIGUSR2, signal.SIGALRM, signal.SIGCONT:
            job.send_signal(number)
    assert job.returncode == STANDARD_EXIT_CODE
    with running([trials], work) as restored:
        assert restored.communicate(timeout=30)[0] == "woken\nended\n"


def test_vector_registers_survive(trials, work):
    if " avx " not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this CPU has no AVX")
    output, checkpoints = run_with_interruptions(trials, "registers", work, every=0.02)
    assert output == "began\n400000000 1600000000\nended\n"
    assert checkpoints >= 2


@pytest.mark.parametrize(
    ("trial", "named"),
    [
        ("fork", "a child process (fork)"),
        ("raw-fork", "a child process"),
        ("system", "a child process (system)"),
        ("thread", "threads (pthread_create)"),
        ("socket", "a socket"),
        ("pipe", "a pipe"),
        ("eventfd", "eventfd"),
        ("handler", "SIGUSR2"),
        ("outside", "outside its working folder"),
    ],
)
def test_what_cannot_be_checkpointed_is_named_in_the_pool_and_works_outside(trials, work, trial, named):
    refused = run(trials, trial, work)
    fault = (work / FAULT_NAME).read_text()
    assert named in fault
    assert "vanilla universe" in fault
    assert (refused.returncode, refused.stdout, refused.stderr) == (87, "began\n", f"idlepool: {fault}")
    assert not (work / IMAGE_NAME).exists()
    assert run(trials, trial, work, {}).stdout == "began\nended\n"


def test_a_closed_temporary_file_is_not_silently_left_behind(trials, work):
    (temporary := work.parent / "temporary").mkdir()
    assert "temporary folder (notes)" in run(trials, "temporary", work, IN_POOL | {"TMPDIR": str(temporary)}).stderr


@pytest.mark.needs("bubblewrap")
def test_nor_is_one_in_shared_memory(trials, work):
    mounts = [
        "--dev-bind",
        "/",
        "/",
        "--tmpfs",
        "/tmp",
        "--tmpfs",
        "/dev/shm",
        "--bind",
        work,
        "/mnt",
        "--chdir",
        "/mnt",
    ]
    command = [shutil.which("bwrap"), *mounts, "./trials", "shm"]
    shutil.copy(trials, work / "trials")
    refused = subprocess.run(command, env=IN_POOL | {"TMPDIR": "/tmp"}, capture_output=True, text=True)
    assert "a named file in /dev/shm (notes)" in refused.stderr


def test_after_a_move_the_temporary_folder_is_the_new_machines(trials, work):
    run(trials, "tmpdir", work, IN_POOL | {"TMPDIR": "/first"})
    assert run(trials, "tmpdir", work, IN_POOL | {"TMPDIR": "/the/second"}).stdout == "/the/second\nended\n"


def test_a_program_can_go_back_in_its_output_although_the_pool_opens_it_to_append(trials, work):
    for expected in STANDARD_EXIT_CODE, STANDARD_EXIT_CODE, 0:
        with open(os.open(work / "out", os.O_WRONLY | os.O_CREAT | os.O_APPEND), "wb", buffering=0) as out:
            assert subprocess.call([trials, "header"], cwd=work, env=IN_POOL, stdout=out) == expected
    assert (work / "out").read_text() == "BEgan\n6\nended\n"


@pytest.mark.parametrize(("trial", "answer"), [("ticks", 1), ("stack", 7)])
def test_processor_ticks_and_a_large_stack_are_kept(trials, work, trial, answer):
    assert run(trials, trial, work).returncode == STANDARD_EXIT_CODE
    assert run(trials, trial, work).stdout == f"{answer}\nended\n"


def test_an_empty_current_folder_is_made_again(trials, work):
    (work / "a/b").mkdir(parents=True)
    assert run(trials, "folder", work).returncode == STANDARD_EXIT_CODE
    os.removedirs(work / "a/b")
    assert run(trials, "folder", work).stdout == "ended\n"
    assert (work / "a/b").is_dir()


def assert_not_restored(program, work, why):
    refused = run(program, "file", work)
    assert (refused.returncode, refused.stdout) == (86, "")
    assert why in refused.stderr
    assert (work / IMAGE_NAME).exists()


def test_a_damaged_image_is_refused(trials, work):
    run(trials, "file", work)
    whole = (work / IMAGE_NAME).read_bytes()
    places = (0, 9, len(whole) // 2, len(whole) - 9, len(whole) - 1)
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
    for damaged in b"", whole[:-1], whole[:4096], whole + b"\0", *flipped:
        (work / IMAGE_NAME).write_bytes(damaged)
        assert_not_restored(trials, work, "damaged")
    (work / IMAGE_NAME).write_bytes(whole)
    assert run(trials, "file", work).stdout == "ended\n"
    assert not (work / IMAGE_NAME).exists()


def test_another_programs_image_is_refused(trials, work):
    run(trials, "file", work)
    assert_not_restored(relink(work, "gcc", "tour.c"), work, "another program")


def test_an_image_is_refused_without_the_files_that_it_had_open(trials, work):
    (work / "input").write_text("one")
    run(trials, "file", work)
    (work / "input").write_text("another")
    assert_not_restored(trials, work, "has changed")
    (work / "input").unlink()
    assert_not_restored(trials, work, "is missing")
