"""A launcher that is a copy starts a job just as a new one does, and the one that makes copies is never missed."""

import asyncio
import os
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from idlepool.workstation.sandbox import launching, nursery
from idlepool.workstation.sandbox.interface import Level
from idlepool.workstation.sandbox.launching import Companion
from rigs.waiting import wait_until

pytestmark = [pytest.mark.needs("bubblewrap"), pytest.mark.parametrize("level", [Level.FULL])]


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(nursery, "_PATIENCE_SECONDS", 600)
    monkeypatch.setattr(nursery, "LINGER_SECONDS", 600)


@pytest.fixture
def spawned(monkeypatch):
    """The processes that the agent started by itself."""
    spawn, processes = Companion.spawn.__func__, []

    def noting(*arguments):
        companion = spawn(*arguments)
        processes.append(psutil.Process(companion.process.pid))
        return companion

    monkeypatch.setattr(Companion, "spawn", classmethod(noting))
    return processes


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def stop(process):
    process.suspend()
    wait_until(lambda: process.status() == psutil.STATUS_STOPPED, "it to stop")


def circumstances(bench):
    """Of a job, its init and its bubblewrap, as the machine sees them."""
    others = psutil.Process().children()
    attempt = bench.start("exec sleep 600")
    job = psutil.Process(attempt.job.first)
    bench.wait_until(lambda: job.name() == "sleep" and job.status() == psutil.STATUS_SLEEPING, "the job to settle")
    [bubblewrap] = (each for each in psutil.Process().children() if each not in others and each.name() == "bwrap")
    seen = []
    for process in job, bubblewrap, *bubblewrap.children():
        lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
        seen += [line for line in lines if line.startswith(("Uid", "Gid", "Groups", "Cap", "NoNewPrivs", "Seccomp"))]
    for process in job, bubblewrap:
        seen += [process.ppid(), os.getsid(process.pid) == process.pid, process.nice(), process.ionice()]
    seen += [sorted(os.listdir(f"/proc/{job.pid}/fd")), bubblewrap.environ()]
    seen += ["idlepool-job" in line for line in Path(f"/proc/{job.pid}/cgroup").read_text().splitlines()]
    attempt.job.kill()
    attempt.wait()
    return seen


def test_copies_leave_a_job_in_the_same_circumstances_as_new_processes(bench, spawned, monkeypatch):
    async def no_copy(*_):
        return None

    bench.run("true")
    spawned.clear()
    by_copies = circumstances(bench)
    assert len(spawned) == 1, "no more than bubblewrap"
    monkeypatch.setattr(nursery.Nursery, "copy", no_copy)
    monkeypatch.setattr(launching, "prefix_to_become", lambda *_: [])
    assert circumstances(bench) == by_copies


def test_a_copy_whose_birth_was_never_reported_does_not_keep_its_job_from_ending(bench, spawned, monkeypatch):
    bench.run("true")
    original = nursery._nurseries[bench.runner.get_loop()]._original
    next_line = original.next_line

    async def lose_the_answer():
        await next_line()

    monkeypatch.setattr(original, "next_line", lose_the_answer)
    assert bench.output_of("echo ran") == "ran\n"
    bench.wait_until(lambda: not spawned[0].is_running(), "the original to be reaped")


def test_a_job_that_was_expected_finds_the_original_there(bench, spawned):
    async def expect():
        bench.sandbox.expect_job()

    bench.runner.run(expect())
    assert len(spawned) == 1
    assert bench.output_of("echo ran") == "ran\n"
    assert len(spawned) == 2, "no more than bubblewrap"


def test_the_original_leaves_if_the_expected_job_never_starts(bench, spawned, monkeypatch):
    async def expect():
        bench.sandbox.expect_job()

    monkeypatch.setattr(nursery, "LINGER_SECONDS", 0.05)
    bench.runner.run(expect())
    bench.wait_until(lambda: not spawned[0].is_running(), "the original to leave")


def test_jobs_go_on_and_start_when_the_original_has_been_killed(bench, spawned):
    running = bench.start("until [ -e go ]; do sleep 0.02; done")
    spawned[0].kill()
    wait_until(lambda: has_ended(spawned[0]), "the original to die")
    assert [bench.output_of(f"echo {number}") for number in range(2)] == ["0\n", "1\n"]
    bench.wait_until(lambda: not spawned[0].is_running(), "the original to be reaped")
    (running.scratch / "go").touch()
    assert running.wait().code == 0


def test_jobs_start_when_the_original_is_stuck(bench, spawned, monkeypatch):
    bench.run("true")
    stop(spawned[0])
    monkeypatch.setattr(nursery, "_PATIENCE_SECONDS", 0.05)
    assert bench.output_of("echo ran") == "ran\n"
    bench.wait_until(lambda: not spawned[0].is_running(), "the original to be reaped")


def test_the_loop_does_not_wait_for_an_original_that_is_slow_to_die(bench, spawned, monkeypatch):
    """As one is that waits for a file server. The loop may have to freeze a job meanwhile."""
    bench.run("true")
    stop(spawned[0])
    monkeypatch.setattr(nursery, "_PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr(nursery._nurseries[bench.runner.get_loop()]._original.process, "send_signal", lambda _: None)
    death = threading.Timer(90, spawned[0].kill)
    death.start()
    try:
        assert bench.output_of("echo ran") == "ran\n"
        assert not has_ended(spawned[0])
    finally:
        death.cancel()
        with suppress(psutil.NoSuchProcess):
            spawned[0].kill()


def test_an_original_that_is_stuck_leaves_all_the_same_and_keeps_no_start_waiting(bench, spawned, monkeypatch):
    async def copy_too_late():
        late = nursery.Nursery.of_this_loop()
        (await late.copy([])).dismiss()
        stop(spawned[0])
        loop, now = asyncio.get_running_loop(), time.monotonic
        monkeypatch.setattr(loop, "time", lambda: now() + nursery.LINGER_SECONDS)
        while late.is_ready:
            await asyncio.sleep(0.01)
        return await asyncio.wait_for(late.copy([]), 30)

    assert bench.runner.run(copy_too_late()) is None
    bench.wait_until(lambda: not spawned[0].is_running(), "the original to leave")


def test_a_copy_is_refused_where_it_cannot_be_born(bench, tmp_path):
    async def copy_into(cgroup):
        return await nursery.Nursery.of_this_loop().copy([], cgroup)

    assert bench.runner.run(copy_into(str(tmp_path))) is None
    assert bench.output_of("echo ran") == "ran\n"


def test_the_original_leaves_while_a_long_job_runs(bench, spawned, monkeypatch):
    monkeypatch.setattr(nursery, "LINGER_SECONDS", 0.05)
    attempt = bench.start("exec sleep 600")
    bench.wait_until(lambda: not spawned[0].is_running(), "the original to leave")
    assert attempt.pids()


def test_the_original_dies_with_its_agent_even_if_it_is_stuck(bench):
    attempt = bench.prepare("exec sleep 600")
    agent = bench.start_in_another_agent(attempt)
    agent.stdin.write(b"\n")
    assert int(agent.stdout.readline()) == 1
    family = psutil.Process(agent.pid).children(recursive=True)
    for process in family:
        with suppress(psutil.NoSuchProcess):  # On a slow machine it has left by now.
            if "-ISc" in process.cmdline():
                process.suspend()
    agent.kill()
    try:
        wait_until(lambda: all(map(has_ended, family)), "all of the agent's processes to die")
    finally:
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
