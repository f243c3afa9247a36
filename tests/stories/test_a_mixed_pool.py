"""Windows, under wine, in each role of a pool whose other members are Linux."""

import subprocess

import pytest

from rigs.desktop import Desktop
from rigs.pool import Pool, desk_policy
from rigs.waiting import wait_until
from rigs.windows_pool import WindowsManager, windows_researcher, windows_workstation
from rigs.wine import Wine

pytestmark = pytest.mark.needs("wine", "Xvfb", "xdotool")

# Wine hears only of input that reaches one of its windows.
A_WINDOW = """\
import win32con as c, win32gui as g
g.CreateWindowEx(c.WS_EX_TOPMOST, "STATIC", "", c.WS_POPUP | c.WS_VISIBLE, 0, 0, 4000, 4000, 0, 0, 0, None)
print("shown", flush=True)
g.PumpMessages()
"""


def test_a_windows_job_gives_way_to_input_and_its_output_comes_home(tmp_path):
    with Desktop(tmp_path / "x") as screen, Wine(tmp_path, screen.env) as windows, Pool(tmp_path) as pool:
        pool.manager.start()
        desk, researcher = windows_workstation(pool, windows, "desk", desk_policy()), pool.researcher()
        window = subprocess.Popen(
            [*windows.python, "-c", A_WINDOW],
            env=desk.env,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )
        assert window.stdout.readline().strip() == b"shown"
        desk.start(tray=True)
        ad = wait_until(lambda: pool.manager.machines().get("desk"), "the advert")
        assert (ad["OpSys"], ad["OpSysAndVer"], ad["Arch"]) == ("WINDOWS", "WINDOWS1000", "X86_64")

        researcher.write(
            "job.bat", "@echo off\n:wait\nping -n 2 127.0.0.1 > nul\nif not exist go goto wait\necho on %OS%\n"
        )
        researcher.write("job.sub", "executable = job.bat\noutput = out\nlog = job.log\nqueue\n")
        researcher.run("submit", "job.sub")
        wait_until(lambda: researcher.events() == [0, 1], desk.log, 60)
        wait_until(lambda: screen.move_mouse() or 10 in researcher.events(), desk.log, interval=0.2)
        wait_until(lambda: researcher.events()[-1] == 11, desk.log)
        (work,) = desk.home.state.rglob("work")
        (work / "go").touch()
        researcher.run("wait", "1", "--timeout", "60")
        assert researcher.read("out").strip() == "on Windows_NT"
        assert "No tray icon" not in desk.log()

        desk.stop()
        assert desk.process.returncode == 0, desk.log()


@pytest.mark.slow
def test_a_windows_manager_and_submitter_use_a_linux_workstation(tmp_path):
    with Wine(tmp_path) as windows, Pool(tmp_path) as pool:
        pool.manager = pool.account(WindowsManager, "windows-manager").move_into(windows)
        pool.manager.start()
        pool.workstation("desk")
        researcher = windows_researcher(pool, windows)
        researcher.write("données.txt", "naïve\n")
        cluster = researcher.submit_script("uname; cat données.txt", "transfer_input_files = données.txt")
        researcher.run("wait", cluster, "--timeout", "60")
        assert researcher.read("out.0") == "Linux\nnaïve\n"
        assert researcher.events() == [0, 1, 5]
