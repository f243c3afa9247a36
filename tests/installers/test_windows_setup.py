"""The real setup program under wine, beside a Linux manager. Wine confines nothing, so the policy opts in."""

import fcntl
import os

import pytest

from idlepool.protocol.invite import Invite
from installer import downloads
from rigs.desktop import Desktop
from rigs.pool import Pool, desk_policy
from rigs.waiting import wait_until
from rigs.windows_computer import Computer
from rigs.wine import Wine

pytestmark = [pytest.mark.installers, pytest.mark.needs("wine", "nsis", "Xvfb", "xdotool"), pytest.mark.timeout(900)]

BAD_OPTION, NOT_JOINED = 3, 4
POLICY = desk_policy(StartIdleTime=3, ContinueIdleTime=6, NoHeatSensorCpuPercent=100)
RUN = r"Software\Microsoft\Windows\CurrentVersion\Run"
ENTRY = r"Software\Microsoft\Windows\CurrentVersion\Uninstall\idlepool"
SERVICE = r"HKLM\System\CurrentControlSet\Services\idlepool"
JOB = """@echo off
:wait
if exist go goto done
ping -n 2 127.0.0.1 >nul
goto wait
:done
echo finished
"""


@pytest.fixture(scope="session")
def setup_program(tmp_path_factory):
    """Built once, by whichever worker comes first. The build refuses more than 40 MB."""
    shared = tmp_path_factory.getbasetemp()
    dist = (shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared) / "windows-setup"
    with dist.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (program,) = list(dist.glob("*.exe")) or downloads.make("windows", dist)
    return program


@pytest.fixture
def computer(tmp_path, setup_program):
    with Desktop(tmp_path / "x") as screen, Wine(tmp_path, screen.env) as windows:
        yield Computer(windows, screen, setup_program)


@pytest.fixture
def pool(tmp_path):
    with Pool(tmp_path / "pool") as pool:
        pool.manager.start()
        yield pool


def invite_to(pool):
    return pool.manager.run("invite", "--machine").strip()


def start_job(pool, computer):
    with (computer.config / "policy.conf").open("a") as policy:
        policy.write(POLICY)
    researcher = pool.researcher()
    researcher.write("job.bat", JOB.replace("\n", "\r\n"))
    researcher.write("job.sub", "executable = job.bat\noutput = out\nlog = job.log\nqueue\n")
    researcher.run("submit", "job.sub")
    computer.wait_for(mood="working")
    researcher.wait_for_job(JobStatus=2)
    return researcher


def test_for_one_user_it_joins_works_yields_upgrades_and_leaves_nothing(computer, pool):
    long_path = ";".join(rf"%SystemDrive%\tools\{number}" for number in range(100))
    computer.run("reg", "add", r"HKCU\Environment", "/v", "Path", "/t", "REG_EXPAND_SZ", "/d", long_path, "/f")
    assert computer.set_up(f"/INVITE=<{invite_to(pool)}>", "/PRESET=laptop") == 0, computer.story()
    computer.wait_for(connected=True)
    (machine,) = wait_until(pool.manager.machines, "the machine's ad").values()
    assert machine["OpSys"] == "WINDOWS"
    wait_until(computer.shows_tray_icon, "the tray icon")
    assert "idlepoolw.exe --run-module idlepool.app.restarting agent" in computer.registry(rf"HKCU\{RUN}")
    assert "QuietUninstallString" in computer.registry(rf"HKCU\{ENTRY}")
    assert rf"{long_path};C:\users" in computer.registry(r"HKCU\Environment")
    assert list(computer.profile.rglob("Programs/idlepool.lnk"))
    assert "pystray" in (computer.folder / "licences/README.txt").read_text()

    researcher = start_job(pool, computer)
    assert computer.yields_to_input()
    computer.wait_for(mood="working")
    (script,) = computer.state.glob("scratch/**/job.bat")
    script.with_name("go").touch()
    researcher.run("wait", "1", "--timeout", "60")
    assert researcher.read("out").strip() == "finished"

    researcher.run("submit", "job.sub")
    researcher.wait_for_job(ClusterId=2, JobStatus=2, NumJobStarts=1)
    kept = {file: file.read_bytes() for file in (computer.state / "credentials.json", computer.config / "policy.conf")}
    assert b"use PRESET : laptop" in kept[computer.config / "policy.conf"]
    before, stale = computer.programs(), computer.folder / "_internal/of-the-old-version.dll"
    stale.touch()
    assert computer.set_up() == 0, computer.story()
    assert not stale.exists()
    assert before and not set(before) & set(computer.programs())
    researcher.wait_for_job(ClusterId=2, JobStatus=2, NumJobStarts=2)
    assert computer.scratch_files()

    computer.uninstall()
    researcher.wait_for_job(ClusterId=2, JobStatus=1)
    assert not computer.scratch_files()
    assert not computer.shows_tray_icon()
    assert "idlepool" not in computer.registry(rf"HKCU\{RUN}") + computer.registry(rf"HKCU\{ENTRY}")
    assert f"REG_EXPAND_SZ    {long_path}\n" in computer.registry(r"HKCU\Environment")
    assert not list(computer.profile.rglob("idlepool.lnk"))
    assert {file: file.read_bytes() for file in kept} == kept


def test_for_all_users_a_service_joins_at_first_boot_works_and_is_removed(computer, pool):
    computer.expect_all_users()
    assert computer.set_up("/ALLUSERS", "/FIRSTBOOT", f"/INVITE={invite_to(pool)}") == 0, computer.story()
    assert not computer.programs()
    assert not (computer.state / "credentials.json").exists()
    assert r"NT SERVICE\idlepool" in computer.registry(SERVICE)
    assert 'idlepoolw.exe" tray' in computer.registry(rf"HKLM\{RUN}")

    computer.reboot()
    computer.wait_for(connected=True)
    wait_until(computer.shows_tray_icon, computer.story)
    researcher = start_job(pool, computer)
    assert computer.yields_to_input()

    identity, before = (computer.state / "credentials.json").read_bytes(), computer.programs()
    assert computer.set_up() == 0, computer.story()
    assert before and not set(before) & set(computer.programs())
    assert (computer.state / "credentials.json").read_bytes() == identity
    computer.wait_for(connected=True)

    computer.uninstall("/PURGE")
    researcher.wait_for_job(JobStatus=1)
    assert "ImagePath" not in computer.registry(SERVICE)
    assert "idlepool" not in computer.registry(rf"HKLM\{RUN}") + computer.registry(rf"HKLM\{ENTRY}")
    assert not computer.config.exists()
    assert not pool.manager.machines()


def test_mistakes_have_exit_codes_and_reasons_and_pasted_text_stays_text(computer, pool):
    for option, reason in (
        ("/PRESET=lab --system", "no preset called lab --system"),
        ("/ALUSERS", "/ALUSERS is not an option"),
        ("/FIRSTBOOT", "needs /S, /ALLUSERS and /INVITE"),
        (f"/INVITE={'a' * 2000}", "up to 800 characters"),
    ):
        assert computer.set_up(option) == BAD_OPTION
        assert reason in computer.complaint()
    assert not computer.folder.exists()

    assert computer.set_up('/INVITE=idlepool1-x" --system /ALLUSERS & echo > C:\\ran') == NOT_JOINED, computer.story()
    assert "cut short or damaged" in computer.complaint()
    assert not (computer.drive / "ran").exists()
    assert not (computer.drive / "ProgramData/idlepool").exists()

    real = Invite.parse(invite_to(pool))
    assert computer.set_up(f"/INVITE={Invite(real.addresses, real.fingerprint, 'unknown')}") == NOT_JOINED
    assert "invite" in computer.complaint() and "damaged" not in computer.complaint()
    computer.wait_for(connected=False)
