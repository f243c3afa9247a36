"""A job that takes too much is stopped, with the figures. Each job here also has a bound of its own."""

import os
import signal
import threading
import time
from pathlib import Path

import pytest

from idlepool.workstation.sandbox import cgroups, disk
from idlepool.workstation.sandbox.cpu_clock import CpuClock
from idlepool.workstation.sandbox.interface import Level
from idlepool.workstation.sandbox.launcher.process_tree import Process

only_full = pytest.mark.parametrize("level", [pytest.param(Level.FULL, marks=pytest.mark.needs("bubblewrap"))])
pytestmark = pytest.mark.needs("system-numpy")

MIB = 1024


@pytest.fixture
def freezer():
    """No cgroup, so that the patrol has to do the work."""
    return "signals"


def python(statements, then="time.sleep(60)"):
    return f"#!/usr/bin/python3 -IS\nimport ctypes, mmap, os, signal, time\nM = 1 << 20\n{statements}\n{then}\n"


def assert_stopped_for(attempt, resource, allowed, at_most):
    excess = attempt.exit.excess
    assert excess, attempt.stderr
    assert (excess.resource, excess.allowed, attempt.pids()) == (resource, allowed, [])
    assert allowed < excess.used <= at_most


def test_memory_is_summed_over_processes(bench):
    attempt = bench.run(python("os.fork(); held = b'x' * 24 * M"), memory_mib=40)
    assert_stopped_for(attempt, "memory", 40 * MIB, 70 * MIB)


@only_full
@pytest.mark.parametrize(
    "hoard",
    [
        "file = os.memfd_create('m')\nfor _ in range(48): os.write(file, bytes(M))",
        "file = os.open('/dev/shm/m', os.O_CREAT | os.O_RDWR)\nfor _ in range(39): os.write(file, bytes(M))",
        "shared = mmap.mmap(-1, 48 * M)\nfor _ in range(48): shared.write(bytes(M))",
        "c = ctypes.CDLL(None); c.shmat.restype = ctypes.c_void_p\nfor _ in range(12):\n"
        " at = c.shmat(c.shmget(0, 4 * M, 0o600), None, 0); ctypes.memset(at, 1, 4 * M); c.shmdt(ctypes.c_void_p(at))",
    ],
    ids=["memfd", "dev-shm", "mapping", "system-v"],
)
def test_shared_memory_counts(bench, hoard):
    assert_stopped_for(bench.run(python(hoard), memory_mib=40), "memory", 40 * MIB, 60 * MIB)


@only_full
def test_shared_pages_count_once_and_a_frozen_jobs_memory_is_known(bench):
    sharing = """
private = b'x' * 16 * M
file = os.memfd_create('m'); os.ftruncate(file, 16 * M); shared = mmap.mmap(file, 0)
os.fork(); os.fork(); shared.write(private); os.write(1, b'+')"""
    attempt = bench.start(python(sharing), memory_mib=48)
    attempt.wait_for_output("++++")
    attempt.job.freeze()
    bench.wait_until(lambda: attempt.job.resident_kib() >= 32 * MIB, "a measure")
    assert attempt.job.resident_kib() < 44 * MIB
    attempt.job.kill()
    assert (attempt.wait().excess, attempt.job.resident_kib()) == (None, 0)


def test_a_file_that_outgrows_the_allowance_stops_the_job(bench):
    attempt = bench.run("head -c 4M /dev/zero > big; exec sleep 60", disk_kib=MIB)
    assert_stopped_for(attempt, "disk", MIB, 5 * MIB)
    assert attempt.exit.usage.peak_disk_kib >= attempt.exit.excess.used


@only_full
@pytest.mark.parametrize(
    "fill",
    [
        "for n in range(600): open(f'/tmp/{n}', 'w').close()",
        "file = open('f', 'wb', 0); os.unlink('f'); file.write(bytes(4 * M))",
        "os.write(1, bytes(M * 3 // 4)); os.write(2, bytes(M * 3 // 4))",
        "os.mkdir('d'); file = open('d/f', 'wb', 0); os.chmod('d', 0); file.write(bytes(4 * M))",
    ],
    ids=["empty-files", "deleted", "streams", "locked-folder"],
)
def test_every_way_of_taking_disk_counts(bench, fill):
    assert_stopped_for(bench.run(python(fill), disk_kib=MIB), "disk", MIB, 5 * MIB)


@only_full
def test_space_is_allocated_only_within_the_allowance(bench):
    script = "for i in 1 2 3; do fallocate -l 6M fits && echo $i; rm fits; done; fallocate -l 64M big"
    attempt = bench.run(script, disk_kib=8 * MIB)
    assert_stopped_for(attempt, "disk", 8 * MIB, 65 * MIB)
    assert (attempt.stdout.split(), (attempt.scratch / "big").stat().st_blocks) == (["1", "2", "3"], 0)


@only_full
def test_allocating_a_piece_at_a_time_gets_no_further(bench):
    pieces = "file = os.open('f', os.O_CREAT | os.O_RDWR)\nfor n in range(32): os.posix_fallocate(file, n * M, M)"
    attempt = bench.run(python(pieces), disk_kib=4 * MIB)
    assert_stopped_for(attempt, "disk", 4 * MIB, 6 * MIB)
    assert (attempt.scratch / "f").stat().st_size <= 4 << 20


@only_full
def test_links_and_holes_take_no_room_and_the_peak_is_kept(bench):
    script = "head -c 2M /dev/zero > a; ln a b; ln -s /usr c; truncate -s 1G d; until [ -e go ]; do sleep 0.02; done"
    attempt = bench.start(script + "; rm a b", disk_kib=3 * MIB)
    bench.wait_until(lambda: attempt.job.usage().peak_disk_kib >= 2 * MIB, "a count")
    (attempt.scratch / "go").touch()
    assert attempt.wait().code == 0
    assert 2 * MIB <= attempt.exit.usage.peak_disk_kib < 3 * MIB


@only_full
def test_on_a_nearly_full_disk_the_job_that_writes_is_stopped_and_no_other(bench, monkeypatch):
    writer = bench.prepare("for i in $(seq 100); do head -c 1M /dev/zero >> big; sleep 0.05; done")
    (big := writer.scratch / "big").touch()
    monkeypatch.setattr(disk, "_spare_kib", lambda _: 2 * MIB - big.stat().st_size // 1024)
    bystander = bench.start("exec sleep 60")
    assert writer.start().wait().excess.resource == "room"
    assert bystander.pids()


def test_threads_count_as_processes(bench):
    threads = "import _thread\nfor _ in range(20): _thread.start_new_thread(time.sleep, (60,))"
    assert_stopped_for(bench.run(python(threads), processes=10), "processes", 10, 21)


@only_full
def test_the_kernel_caps_a_job_that_forks_faster_than_the_patrol(bench):
    doubling = "for _ in range(8):\n try: os.fork() or os.setpgid(0, 0)\n except OSError: pass"
    assert_stopped_for(bench.run(python(doubling), processes=20), "processes", 20, 36)


@only_full
def test_a_shell_that_gives_up_at_the_cap_is_blamed_for_it(bench):
    attempt = bench.run("for i in $(seq 100); do sleep 60 & done; wait", processes=10)
    assert_stopped_for(attempt, "processes", 10, 26)


@only_full
def test_neither_a_large_tree_nor_scratch_is_walked_on_the_loop(bench, monkeypatch):
    attempt = bench.start("for i in $(seq 100); do sleep 60 & done; echo ready; wait")
    attempt.wait_for_output("ready")
    bench.wait_until(lambda: attempt.job.freeze() > 100, "a census")
    threads = {"read": set(), "walk": set()}
    for owner, name in (Process, "read"), (disk, "walk"):
        real = getattr(owner, name)

        def noting(*arguments, name=name, real=real, **options):
            threads[name].add(threading.current_thread())
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, noting)
    attempt.job.thaw(), attempt.job.usage(), attempt.job.freeze(), attempt.job.resident_kib()
    bench.wait_until(lambda: all(threads.values()), "both walks")
    attempt.job.kill()
    assert attempt.wait().signal == signal.SIGKILL
    assert threading.current_thread() not in threads["read"] | threads["walk"]


@only_full
def test_a_new_session_waits_for_the_agent_which_lowers_it(bench):
    if not Path("/proc/self/autogroup").exists():
        pytest.skip("this kernel has no autogroups")
    lowered = "while not open('/proc/self/autogroup').read().endswith(' 19\\n'): time.sleep(0.001)"
    script = f"if not os.fork():\n signal.raise_signal(signal.SIGSTOP); os.setsid(); os.mkdir('through')\n {lowered}"
    attempt = bench.start(python(script + "\n os._exit(0)", then="os.wait()"))

    def in_state(state):
        return [pid for pid in attempt.pids() if f"State:\t{state}" in Path(f"/proc/{pid}/status").read_text()]

    [child] = bench.wait_until(lambda: in_state("T"), "the child")
    os.kill(child, signal.SIGCONT)
    while child not in in_state("S"):  # The agent's loop stands still meanwhile.
        time.sleep(0.01)
    assert not (attempt.scratch / "through").exists()
    assert attempt.wait().code == 0


@only_full
def test_usage_counts_children_that_nobody_waits_for(bench):
    (clock := CpuClock(wanted=True)).follow(os.getpid())
    if not clock.is_counting:
        pytest.skip("this account may not use perf counters")
    clock.close()
    churn = """
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for _ in range(20):
    done, busy = os.pipe()
    if not os.fork():
        while time.process_time() < 0.01: pass
        os._exit(0)
    os.close(busy); os.read(done, 1)"""
    usage = bench.run(python(churn, then="")).exit.usage
    assert usage.user_seconds + usage.system_seconds >= 0.2


def test_limits_and_weights_go_to_whichever_controllers_there_are(tmp_path):
    """On plain files, so it proves only what is written."""
    for name in "memory.max", "pids.max":
        (tmp_path / name).touch()
    (cgroup := cgroups.Cgroup(tmp_path)).limit(memory_kib=1024, most_tasks=9)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"memory.max": "1048576", "pids.max": "9"}
    assert not cgroup.ran_out_of_memory()
    (tmp_path / "memory.events").write_text("max 3\noom 1\noom_kill 1\n")
    assert cgroup.ran_out_of_memory()
