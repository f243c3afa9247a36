"""What only real Windows enforces. Wine skips all of it."""

import _winapi
import asyncio
import os
import select
import socket
import subprocess

import psutil
import pytest

from idlepool.protocol.grants import Grants
from idlepool.workstation.sandbox.interface import Level
from idlepool.workstation.windows.sandbox import find_sandbox, granting, names, reclaim, wipe
from rigs.windows_jobs import Jobs

pytestmark = pytest.mark.real_windows
SPINS = "@echo off\r\necho ready\r\n:spin\r\ngoto spin\r\n"


@pytest.fixture(params=[Level.FULL, Level.REDUCED])
def jobs(request, tmp_path):
    with Jobs(tmp_path, request.param) as jobs:
        yield jobs


def test_the_self_test_finds_the_full_sandbox(tmp_path):
    sandbox = asyncio.run(find_sandbox(tmp_path / "root"))
    assert (sandbox.level, sandbox.advice) == (Level.FULL, "")


def test_a_job_can_use_its_own_folders_and_no_others(jobs, tmp_path):
    (tmp_path / "diary").write_text("private words")
    script = '@echo off\r\necho a> own\r\necho a> "%TEMP%\\own" && echo temporary\r\ntype "%~1"\r\necho a>> "%~1"\r\n'
    jobs.run("job.bat", script, str(tmp_path / "diary"))
    assert (jobs.scratch / "own").exists() and "temporary" in jobs.printed
    assert "private words" not in jobs.printed and (tmp_path / "diary").read_text() == "private words"


def test_one_job_cannot_read_anothers_files(jobs):
    jobs.start("job.bat", f"@rem its own words\r\n{SPINS}")
    ended = jobs.run("job.bat", '@type "%~1"', str(jobs.scratch / "job.bat"))
    assert ended.code == 1 and "its own words" not in jobs.printed


@pytest.mark.parametrize(("level", "connects"), [(Level.NONE, True), (Level.FULL, False)])
def test_the_full_sandbox_closes_the_network(tmp_path, level, connects):
    with Jobs(tmp_path, level) as jobs, socket.create_server(("127.0.0.1", 0)) as listener:
        jobs.run("job.bat", f"@curl.exe --max-time 1 http://127.0.0.1:{listener.getsockname()[1]}/")
        assert bool(select.select([listener], [], [], 0)[0]) == connects


def test_a_batch_file_gets_percent_signs_as_text(jobs):
    jobs.run("job.bat", "@echo %1 %2", "100%", "%OS% & more")
    assert jobs.printed == '"100%" "%OS% & more"\n'


def test_powershell_gets_its_arguments_as_text(jobs):
    jobs.run("job.ps1", '$args | ForEach-Object { "[$_]" }', "a b", "$env:OS; exit")
    assert jobs.printed.split("\n")[:2] == ["[a b]", "[$env:OS; exit]"]


def test_the_kernel_refuses_a_sudden_grab_of_memory(jobs):
    ended = jobs.run("job.ps1", "$hoard = [byte[]]::new(1GB); if ($hoard) { 'got it' }", memory_mib=200)
    assert ended.excess.resource == "memory" and "got it" not in jobs.printed.splitlines()


def test_the_kernel_stops_a_flood_of_processes(jobs):
    script = "@echo off\r\nset /a depth+=1\r\nif %depth%==40 echo all started& exit\r\ncmd /d /c job.bat\r\n"
    assert jobs.run("job.bat", script, processes=20).excess.resource == "processes"
    assert "all started" not in jobs.printed


def test_a_job_runs_at_idle_priority_and_its_cpu_time_is_counted(jobs):
    job = jobs.start("job.bat", SPINS, idle=True)
    first = psutil.Process(job.tree.pids()[0])
    assert (first.nice(), first.ionice()) == (psutil.IDLE_PRIORITY_CLASS, psutil.IOPRIO_VERYLOW)
    jobs.until(lambda: job.usage().user_seconds + job.usage().system_seconds > 0.1)


def test_a_soft_kill_reaches_a_confined_job(jobs):
    job = jobs.start("job.bat", SPINS)
    jobs.until(lambda: "ready" in jobs.printed)
    job.soft_kill(15)
    assert job.ended.result(20).signal != 9


def test_a_files_side_streams_count_as_disk(jobs):
    script = f"@echo off\r\nfor /l %%n in (1,1,200) do echo {'x' * 1024}>> file:hidden\r\n{SPINS}"
    assert jobs.run("job.bat", script, disk_kib=100).excess.resource == "disk"


def test_an_app_container_leaves_no_profile(tmp_path):
    with Jobs(tmp_path, Level.FULL) as jobs:
        job = jobs.start("job.bat", SPINS)
        profile = os.path.join(os.environ["LOCALAPPDATA"], "Packages", names.job_name(jobs.folder))
        assert os.path.exists(profile)
        job.kill()
        job.ended.result(30)
        assert not os.path.exists(profile)


@pytest.mark.parametrize("kind", ["readable", "writable"])
def test_a_folder_is_granted_once_the_owner_has_followed_the_advice(tmp_path, kind):
    (shared := tmp_path / "shared").mkdir()
    grant = Grants(**{kind: (str(shared),)})
    subprocess.run(granting.trial(Level.FULL, tmp_path, grant).split("`")[1], check=True)
    assert granting.trial(Level.FULL, tmp_path, grant) is None


@pytest.mark.parametrize("clean", [wipe, reclaim])
def test_a_junction_is_removed_and_never_followed(tmp_path, clean):
    for name in ("owners", "attempt"):
        (tmp_path / name).mkdir()
    (tmp_path / "owners" / "thesis").write_text("years of work")
    _winapi.CreateJunction(str(tmp_path / "owners"), str(tmp_path / "attempt" / "link"))
    clean(tmp_path / "attempt")
    assert (tmp_path / "owners" / "thesis").exists() and not os.path.lexists(tmp_path / "attempt" / "link")


def test_files_that_a_job_locked_are_read_and_wiped(tmp_path):
    (inner := tmp_path / "attempt" / "inner").mkdir(parents=True)
    (inner / "result").write_text("42")
    for path in (inner / "result", inner):
        subprocess.run(["icacls", path, "/inheritance:r"], check=True)
    reclaim(tmp_path / "attempt")
    assert (inner / "result").read_text() == "42"
    wipe(tmp_path / "attempt")
    assert not (tmp_path / "attempt").exists()
