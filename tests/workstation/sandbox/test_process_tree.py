"""Finding a job's processes."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def test_a_scan_finds_the_job_without_reading_the_machines_older_processes(monkeypatch):
    from idlepool.workstation.sandbox.launcher.process_tree import Process, ProcessTree, all_processes

    older, read, really_read = all_processes(), set(), Process.read
    script = "setsid sh -c 'echo $$; read line' <&3 & wait"
    with subprocess.Popen(
        ["sh", "-c", f"exec 3<&0; {script}"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    ) as supervisor:
        job = int(supervisor.stdout.readline())
        monkeypatch.setattr(Process, "read", lambda pid: read.add(pid) or really_read(pid))
        found = ProcessTree(supervisor.pid, older=older).scan()
    assert [process.pid for process in found] == [job]
    # The kernel may renew an inode to free memory, and that process is then read once more.
    assert not read & dict(older.items() & all_processes().items()).keys()
