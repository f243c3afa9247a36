"""What the full and the reduced sandbox keep from a job. Every target is one that the test itself sets up."""

import asyncio
import os
import socket
import tempfile
import uuid
from pathlib import Path

import pytest

from idlepool.workstation.sandbox import nursery, wipe
from idlepool.workstation.sandbox.interface import Level
from idlepool.workstation.sandbox.launcher import landlock
from idlepool.workstation.sandbox.launcher.process_tree import Process

FULL = pytest.param(Level.FULL, marks=pytest.mark.needs("bubblewrap"))
REDUCED = pytest.param(Level.REDUCED, marks=pytest.mark.needs("landlock"))
confined = pytest.mark.parametrize("level", [FULL, REDUCED])
only_full = pytest.mark.parametrize("level", [FULL])
needs_python = pytest.mark.needs("system-numpy")

TRY_EACH = """#!/usr/bin/python3 -IS
import os, resource, sys
from socket import *
for statement in sys.argv[1:]:
    try:
        exec(statement)
        print(statement)
    except OSError:
        pass
"""


@pytest.fixture
def open_folder():
    """Permissions let any account in, so only the sandbox can keep a job out."""
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o777)
    yield folder
    wipe(folder)


def check_all_refused(bench, statements):
    """They all work at the level `none`, which shows that the test can fail."""
    succeeded = bench.output_of(TRY_EACH, *statements).splitlines()
    assert succeeded == (statements if bench.level is Level.NONE else [])


def file_statements(open_folder):
    (secret := open_folder / "credentials").write_text("token")
    secret.chmod(0o666)
    return [
        f"open('{secret}').read()",
        f"os.listdir('{open_folder}')",
        f"open('{open_folder}/new', 'w')",
        f"os.symlink('{secret}', 'link'); open('link')",
        f"os.truncate('{secret}', 0)",
        f"os.open('{secret}', os.O_RDONLY | os.O_TRUNC)",
        f"os.unlink('{secret}')",
        f"open('/proc/{os.getpid()}/cmdline')",
    ]


@needs_python
def test_files_outside_scratch_are_out_of_reach(bench, open_folder):
    check_all_refused(bench, file_statements(open_folder))


@needs_python
@pytest.mark.needs("landlock")
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("level", [Level.REDUCED])
def test_the_oldest_landlock_guards_files_too(request, monkeypatch, open_folder, level, version):
    version = min(version, landlock.version())
    monkeypatch.setattr(landlock, "version", lambda: version)
    check_all_refused(request.getfixturevalue("bench"), file_statements(open_folder))


@needs_python
def test_no_socket_outside_is_in_reach(bench, open_folder):
    abstract, named, datagrams = f"\0{uuid.uuid4()}", str(open_folder / "stream"), str(open_folder / "datagrams")
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server(abstract, family=socket.AF_UNIX),
        socket.create_server(named, family=socket.AF_UNIX),
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as mailbox,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        mailbox.bind(datagrams)
        udp.bind(("127.0.0.1", 0))
        for path in named, datagrams:
            os.chmod(path, 0o777)
        statements = [
            f"socket().connect({tcp.getsockname()})",
            f"socket(AF_UNIX).connect({abstract!r})",
            f"socket(AF_UNIX).connect({named!r})",
            f"socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', {datagrams!r})",
            f"s = socket(type=SOCK_DGRAM); s.connect({udp.getsockname()}); s.send(b'x'); s.send(b'x')",
        ]
        check_all_refused(bench, statements)


@needs_python
def test_another_job_is_out_of_reach(bench):
    other = bench.start("echo private > file; echo ready; exec sleep 600")
    other.wait_for_output("ready")
    [pid] = bench.wait_until(other.pids, "the other job")
    statements = [
        f"open('{other.scratch}/file')",
        f"os.setpriority(os.PRIO_PROCESS, {pid}, 19)",
        f"resource.prlimit({pid}, resource.RLIMIT_NOFILE, (64, 64))",
    ]
    if bench.level is not Level.REDUCED or landlock.version() >= landlock.GUARDS_SIGNALS_SINCE:
        statements.append(f"os.kill({pid}, 0)")
    check_all_refused(bench, statements)


@confined
def test_a_job_cannot_raise_its_priority_or_make_namespaces(bench):
    script = """
        for command in "ionice -c 2" "chrt --other 0" "unshare --user"; do
            $command true 2>&1 | grep -c "not permitted"
        done
        (echo 0 > /proc/self/oom_score_adj) || echo refused
        (echo 0 > /proc/self/autogroup) || echo refused
    """
    assert bench.output_of(script).split() == ["1", "1", "1", "refused", "refused"]


@only_full
def test_the_job_sees_no_home_and_writes_only_to_its_own_places(bench):
    script = """
        for folder in / /etc /usr /dev /var /home /root /run /scratch /tmp /var/tmp /dev/shm; do
            [ -w $folder ] && echo writes $folder
        done
        for path in /home /root /run /media /mnt /etc/shadow /etc/machine-id /tmp/.X11-unix /dev/input /dev/dri; do
            [ -e $path ] && echo sees $path
        done
        id -un; uname -n; wc -l < /etc/passwd
    """
    written = [f"writes {folder}" for folder in ("/scratch", "/tmp", "/var/tmp", "/dev/shm")]
    assert bench.output_of(script).splitlines() == [*written, "job", "idlepool", "1"]


@only_full
def test_a_job_that_signals_all_that_it_sees_does_not_break_its_sandbox(bench):
    script = '[ "$(uname -n)" = idlepool ] || exit 1; kill -INT 1; kill -KILL 1 -1; (true &); sleep 0.1; echo alive'
    assert bench.output_of(script) == "alive\n"


@only_full
def test_orphans_are_reaped(bench):
    script = "pid=$(sh -c 'sleep 0.01 & echo $!'); while [ -e /proc/$pid ]; do sleep 0.01; done; echo reaped"
    assert bench.output_of(script) == "reaped\n"


@only_full
def test_shared_memory_is_no_larger_than_the_jobs_memory(bench):
    blocks, size = bench.output_of("stat -f -c '%b %S' /dev/shm", memory_mib=32).split()
    assert int(blocks) * int(size) == 32 << 20


@only_full
@needs_python
def test_numpy_and_multiprocessing_run(bench):
    script = """#!/usr/bin/python3
import multiprocessing, numpy
with multiprocessing.Pool(2) as pool:
    print(*(round(value) for value in pool.map(numpy.linalg.det, [numpy.eye(3) * 2, numpy.eye(2) * 3])))
"""
    assert bench.output_of(script) == "8 9\n"


@only_full
def test_our_own_processes_take_under_two_mebibytes_for_a_job(bench, monkeypatch):
    def descendants(pid):
        everyone = filter(None, (Process.read(int(name)) for name in os.listdir("/proc") if name.isdigit()))
        children = [process.pid for process in everyone if process.parent == pid]
        return set(children).union(*map(descendants, children))

    before = descendants(os.getpid())
    monkeypatch.setattr(nursery, "LINGER_SECONDS", 0.05)
    attempt = bench.start("", argv=["/bin/sleep", "600"])
    tasks = asyncio.all_tasks(bench.runner.get_loop())
    lingering = [task for task in tasks if task.get_coro().__qualname__.startswith("Nursery.")]
    bench.wait_until(lambda: all(task.done() for task in lingering), "the shared launcher to leave")
    ours = descendants(os.getpid()) - before - set(bench.wait_until(attempt.pids, "the job"))
    rollups = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in ours]
    assert 0 < sum(int(rollup.partition("Pss:")[2].split()[0]) for rollup in rollups) <= 2048
