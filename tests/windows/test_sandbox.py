"""What the Windows sandbox does at every level, and so all that wine can show of it."""

import asyncio
import ctypes
import errno
import json
import msvcrt
import os
import stat
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest
import win32con
import win32file
import win32security
import win32service

from idlepool.protocol.grants import Grants
from idlepool.workstation.findings import Verdict
from idlepool.workstation.sandbox.interface import CannotExecute, Level, SandboxFailure
from idlepool.workstation.windows.sandbox import examine, find_sandbox, granting, installed, probing, reclaim, wipe
from idlepool.workstation.windows.sandbox.access import descriptor, take_back
from idlepool.workstation.windows.sandbox.choice import WindowsSandbox
from idlepool.workstation.windows.sandbox.leftovers import walk
from rigs.windows_jobs import Jobs

under_wine = pytest.mark.skipif(not hasattr(ctypes.windll.ntdll, "wine_get_version"), reason="Windows confines jobs")
WAITS = "import time\nprint('ready', flush=True)\ntime.sleep(60)\n"
AWKWARD = ["a b", "", "x&echo>planted", "a|b", "^", "(y)", "!OS!", "a,b;c=d", "end\\", "ünï"]


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    monkeypatch.setattr(installed, "_candidates", lambda: [("python", Path(sys._base_executable))])
    monkeypatch.setattr(installed, "unusable", set())
    with Jobs(tmp_path) as jobs:
        yield jobs


def test_a_script_gets_its_arguments_its_input_and_a_clean_environment(jobs, tmp_path, monkeypatch):
    monkeypatch.setenv("OWNERS_SECRET", "1")
    (tmp_path / "input").write_text("fed")
    script = "#!/usr/bin/env python3\nimport json, os, sys\n"
    script += "print(json.dumps([sys.argv[1:], input(), os.getcwd(), dict(os.environ)]))\nsys.exit(7)"
    arguments = [*AWKWARD, "%OS%", 'say "hi"', "two\nlines"]
    ended = jobs.run("job", script, *arguments, stdin=tmp_path / "input", environment={"Mine": "é"})
    heard, fed, folder, environment = json.loads(jobs.printed)
    assert (ended.code, heard, fed, Path(folder)) == (7, arguments, "fed", jobs.scratch)
    assert environment["MINE"] == "é" and "OWNERS_SECRET" not in environment


def test_a_batch_file_gets_each_argument_as_text(jobs):
    script = "@echo off\r\n" + "".join(f'set "GOT{n}=[%~1]"\r\nshift\r\n' for n in range(len(AWKWARD)))
    script += 'python -c "import json, os; print(json.dumps(dict(os.environ)))"\r\nexit /b 3\r\n'
    ended = jobs.run("my job & (co).cmd", script, *AWKWARD)
    environment = json.loads(jobs.printed)
    assert [environment[f"GOT{n}"][1:-1] for n in range(len(AWKWARD))] == AWKWARD
    assert ended.code == 3 and not (jobs.scratch / "planted").exists()


def test_a_program_travels_with_its_job(jobs):
    program = (installed.system_folder() / "cmd.exe").read_bytes()
    assert jobs.run("tool.exe", program, "/c", "exit", "5").code == 5


@pytest.mark.parametrize("content", [b"\x7fELF" + bytes(99), b"plain words"])
def test_what_is_no_windows_program_is_the_jobs_fault(jobs, content):
    with pytest.raises(CannotExecute) as raised:
        jobs.start("program", content)
    assert raised.value.errno == errno.ENOEXEC


def test_a_job_inherits_no_other_handle(jobs, tmp_path):
    with (tmp_path / "secret").open("wb") as secret:
        os.set_inheritable(secret.fileno(), True)
        script = "import _winapi, sys\nprint('trying', flush=True)\n_winapi.WriteFile(int(sys.argv[1]), b'x')"
        jobs.run("job.py", script, str(msvcrt.get_osfhandle(secret.fileno())))
    assert "trying" in jobs.printed and (tmp_path / "secret").read_bytes() == b""


@pytest.mark.real_windows  # Wine passes no error mode on to a child.
def test_a_job_shows_no_error_boxes(jobs):
    ctypes.windll.kernel32.SetErrorMode(0)
    jobs.run("job.py", "import ctypes\nprint(ctypes.windll.kernel32.GetErrorMode())")
    assert int(jobs.printed) & win32con.SEM_FAILCRITICALERRORS


def test_a_job_is_on_a_desktop_of_its_own(jobs):
    script = """import ctypes, threading
user, name = ctypes.windll.user32, ctypes.create_unicode_buffer(99)
user.GetUserObjectInformationW(user.GetThreadDesktop(threading.get_native_id()), 2, name, 198, None)
print(name.value)"""
    jobs.run("job.py", script)
    assert jobs.printed.startswith("idlepool.")


def test_a_restricted_job_starts_on_a_window_station_like_a_services(jobs):
    before = win32service.GetProcessWindowStation()
    station = win32service.CreateWindowStation(None, 0, win32con.MAXIMUM_ALLOWED, None)
    station.SetProcessWindowStation()
    try:
        jobs.level = Level.REDUCED
        assert jobs.run("job.bat", "@exit 4").code == 4
    finally:
        before.SetProcessWindowStation()
        before.Detach()


def test_a_tree_that_keeps_starting_processes_stands_still_until_thawed(jobs):
    script = """import subprocess, threading
def breed():
    for _ in range(500):
        subprocess.run('cmd /d /c echo tick')
for _ in range(3):
    threading.Thread(target=breed).start()"""
    job = jobs.start("job.py", script)
    size = 0
    for _ in range(3):
        jobs.until(lambda size=size: len(jobs.printed) > size)
        assert job.freeze() >= 1
        time.sleep(0.15)
        size = len(jobs.printed)
        time.sleep(0.3)
        assert len(jobs.printed) == size
        job.thaw()


def test_a_frozen_job_can_be_killed_and_is_then_safe_to_call(jobs):
    job = jobs.start("job.py", WAITS)
    jobs.until(lambda: job.resident_kib() > 1000)
    job.freeze()
    job.kill()
    ended = job.ended.result(30)
    job.thaw(), job.soft_kill(15), job.kill()
    assert (ended.code, ended.signal, job.freeze(), job.resident_kib()) == (None, 9, 0, 0)
    assert job.usage() == ended.usage


def test_children_do_not_outlive_the_first_process(jobs):
    script = "import subprocess, sys\n"
    script += "print(subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(60)'], creationflags=8).pid)"
    assert jobs.run("job.py", script).code == 0
    jobs.until(lambda: not psutil.pid_exists(int(jobs.printed)))


def test_a_job_dies_with_its_agent(jobs, tmp_path):
    agent = f"""import os, pathlib, sys
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
from rigs.windows_jobs import Jobs
job = Jobs(pathlib.Path(sys.argv[1])).start('job.bat', '@echo off\\n:a\\ngoto a\\n')
print(job.tree.pids()[0], flush=True)
os._exit(0)"""
    done = subprocess.run([sys.executable, "-c", agent, tmp_path], input="", capture_output=True, text=True, check=True)
    jobs.until(lambda: not psutil.pid_exists(int(done.stdout)))


@pytest.mark.parametrize("signal", [2, 15])
def test_a_soft_kill_lets_even_a_frozen_job_save_its_work(jobs, signal):
    script = """import signal, sys, time
signal.signal(signal.SIGBREAK, lambda *_: sys.exit(85))
signal.signal(signal.SIGINT, lambda *_: sys.exit(85))
print('ready', flush=True)
for _ in range(1200):
    time.sleep(0.05)"""
    job = jobs.start("job.py", script)
    jobs.until(lambda: "ready" in jobs.printed)
    job.freeze()
    job.soft_kill(signal)
    assert job.ended.result(20).code == 85


def test_a_soft_kill_closes_a_jobs_windows(jobs):
    script = """import ctypes, ctypes.wintypes, sys
ctypes.windll.kernel32.FreeConsole()
user, message = ctypes.windll.user32, ctypes.wintypes.MSG()
assert user.CreateWindowExW(0, 'STATIC', 'job', 0, 0, 0, 9, 9, None, None, None, None)
print('ready', flush=True)
while user.GetMessageW(ctypes.byref(message), None, 0, 0) and message.message != 0x10:
    user.DispatchMessageW(ctypes.byref(message))
sys.exit(85)"""
    job = jobs.start("job.py", script)
    jobs.until(lambda: "ready" in jobs.printed)
    job.soft_kill(15)
    assert job.ended.result(20).code == 85


@pytest.mark.parametrize(
    ("resource", "greed", "allowance"),
    [
        ("memory", "hoard = b'x' * (120 << 20)", {"memory_mib": 64}),
        ("disk", "import os\nopen(os.environ['TEMP'] + '/big', 'wb').write(bytes(3 << 20))", {"disk_kib": 1024}),
        (
            "processes",
            "import threading, time\nfor _ in range(60): threading.Timer(60, print).start()",
            {"processes": 40},
        ),
    ],
)
def test_a_job_over_its_allowance_is_stopped_and_told_why(jobs, resource, greed, allowance):
    ended = jobs.run("job.py", f"{greed}\n{WAITS}", **allowance)
    assert (ended.signal, ended.excess.resource) == (9, resource) and ended.excess.used > ended.excess.allowed


def test_giving_up_on_a_wait_loses_nothing(jobs, tmp_path):
    async def story():
        job = await WindowsSandbox(Level.NONE, "", tmp_path).start(jobs.launch("job.py", WAITS))
        try:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(job.wait(), 0.05)
        finally:
            job.kill()
        return await job.wait()

    assert asyncio.run(story()).signal == 9


@under_wine
def test_where_nothing_confines_the_level_is_none_and_nothing_is_granted(jobs, tmp_path):
    sandbox = asyncio.run(find_sandbox(tmp_path / "root"))
    assert sandbox.level is Level.NONE and list(sandbox.scratch_root.iterdir()) == []
    assert "AppContainer" in sandbox.advice and "could read a file outside its folder" in sandbox.advice
    assert sandbox.enforceable(Grants(network=True))[0] == Grants()
    with pytest.raises(SandboxFailure, match="only the full sandbox"):
        asyncio.run(sandbox.start(jobs.launch("job.bat", "", grants=Grants(network=True))))


def test_a_folder_that_a_job_can_write_fails_its_trial_as_read_only(tmp_path):
    (shared := tmp_path / "shared data").mkdir()
    assert granting.trial(Level.NONE, tmp_path, Grants(writable=(str(shared),))) is None
    assert "could also write" in granting.trial(Level.NONE, tmp_path, Grants(readable=(str(shared),)))
    assert list(shared.iterdir()) == []


def test_an_interpreter_that_fails_its_trial_is_not_offered(jobs, tmp_path, monkeypatch):
    (broken := tmp_path / "python.exe").write_bytes(b"")
    good = Path(sys._base_executable)
    monkeypatch.setattr(installed, "_candidates", lambda: [("python", broken), ("perl", broken), ("python", good)])
    probing.weed_interpreters(Level.NONE, tmp_path)
    assert installed.interpreters() == {"python": good, "python3": good}


def test_doctor_tries_each_limit_and_leaves_nothing(jobs, tmp_path):
    findings = {each.topic: each for each in asyncio.run(examine(tmp_path / "root", Grants()))}
    for topic in ("Limit on memory", "Limit on disk", "Limit on processes", "Freeze"):
        assert findings[topic].verdict is Verdict.HOLDS, findings[topic]
    assert not (tmp_path / "root").exists()


def test_wipe_copes_with_read_only_overlong_and_briefly_locked_files(tmp_path):
    top = tmp_path / "attempt"
    deep = f"\\\\?\\{top}" + f"\\{'d' * 60}" * 6
    os.makedirs(deep)
    for name in ("read-only", "dotted."):
        Path(f"{deep}\\{name}").write_text("x")
    os.chmod(f"{deep}\\read-only", stat.S_IREAD)
    threading.Timer(0.2, (top / "locked").open("w").close).start()
    reclaim(top)
    wipe(top)
    wipe(top)
    assert not top.exists()


def test_a_folder_that_cannot_be_listed_hides_no_other_file(tmp_path):
    (held := tmp_path / "m").mkdir()
    for name in "az":
        (tmp_path / name).write_text("x")
    how = (0, None, win32con.OPEN_EXISTING, win32file.FILE_FLAG_BACKUP_SEMANTICS, None)
    seen = set()
    with closing(win32file.CreateFile(str(held), win32con.GENERIC_READ, *how)), pytest.raises(PermissionError):
        seen.update(Path(name).name for name, _ in walk(tmp_path))
    assert {"a", "z"} <= seen


def test_taking_a_file_back_resets_its_permissions(tmp_path):
    (file := tmp_path / "résult").write_text("42")
    ((name, _),) = walk(file)
    dacl = win32security.DACL_SECURITY_INFORMATION
    win32security.SetFileSecurity(str(file), dacl, descriptor("D:P(A;;FR;;;WD)"))
    before = bytes(win32security.GetFileSecurity(str(file), dacl))
    take_back(name)
    assert bytes(win32security.GetFileSecurity(str(file), dacl)) != before
    file.write_text("43")
