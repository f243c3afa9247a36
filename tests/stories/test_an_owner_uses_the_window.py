"""The window on a real screen, worked by clicks and keys, in front of a real pool."""

import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from idlepool.errors import UserError
from idlepool.home import ROOT_VARIABLE
from idlepool.workstation.control.client import ControlClient
from idlepool.workstation.control.messages import Quit
from idlepool.workstation.slots.policy_editing import plain_settings
from idlepool.workstation.slots.policy_presets import preset_in_use
from rigs.desktop import Desktop
from rigs.pool import ALWAYS, Pool, Workstation
from rigs.waiting import wait_until
from rigs.window import OwnersWindow

on_a_screen = pytest.mark.needs("Xvfb", "xdotool", "tkinter")
OWN_LINES = f"# Mine, and to be kept.\n{ALWAYS}"


@pytest.fixture
def desk(tmp_path):
    with Pool(tmp_path / "alone") as alone:
        desk = alone.account(Workstation, "desk")
        desk.home.state.mkdir()
        yield desk
        with suppress(UserError):
            ControlClient(desk.home.control_socket).ask(Quit())
        wait_until(lambda: not desk.home.control_socket.exists(), "an agent that the window started to end")


@pytest.fixture
def screen(tmp_path, desk):
    with Desktop(tmp_path / "screen") as screen:
        desk.env.update(screen.env)
        yield screen


@on_a_screen
@pytest.mark.slow
def test_an_owner_joins_lends_pauses_and_leaves_without_a_terminal(pool, desk, screen):
    desk.set_policy(OWN_LINES)
    with OwnersWindow(desk) as window:
        window.wait_for("Jobs cannot see")
        window.click("Continue")
        window.fill("invite", "hello")
        window.click("Join")
        window.wait_for("That is not an invite")
        window.fill("invite", pool.manager.run("invite", "--machine").strip())
        window.press("Return")
        window.wait_for("Connected to the manager")

        researcher = pool.researcher()
        researcher.submit_script("sleep 600")
        window.wait_for("researcher: 1 job running")
        window.click("Pause for an hour")
        desk.wait_for(paused=True, jobs=())
        assert desk.status().paused_until == pytest.approx(time.time() + 3600, abs=120)
        window.click("Resume")
        desk.wait_for(paused=False)
        window.click("What ran here")
        window.wait_for("researcher | 1.0")

        window.click("Settings")
        window.fill("workinghours", "whenever")
        window.click("Save")
        window.wait_for("WorkingHours")
        assert desk.home.policy_file.read_text() == OWN_LINES
        window.fill("workinghours", "")
        window.fill("maxjobcpus", "1")
        window.press("Tab", "2", "Tab", "space", "Tab", "Return")
        window.wait_for("Saved")
        saved = plain_settings(desk.home.policy_file)
        assert [saved[name] for name in ("MaxJobCpus", "MaxJobMemory", "KeepAwake")] == ["1", "2GB", "True"]
        assert desk.home.policy_file.read_text().startswith(OWN_LINES)

        window.press("alt+p")
        window.click("Leave the pool…")
        window.click("Leave now")
        window.wait_for("has left the pool")
        desk.wait_for(joined=False, jobs=())
        window.press("ctrl+w")
        assert window.process.wait(30) == 0


@on_a_screen
def test_the_first_run_on_a_laptop_picks_its_preset_and_there_is_one_window(desk, screen, tmp_path):
    chassis = tmp_path / "root/sys/class/dmi/id/chassis_type"
    chassis.parent.mkdir(parents=True)
    chassis.write_text("10\n")
    desk.env[ROOT_VARIABLE] = str(tmp_path / "root")
    with OwnersWindow(desk) as window:
        window.wait_for("laptop preset is in use")
        desk.run("window", "settings")
        window.find("Laptop")
        window.click("preset")
        wait_until(lambda: not any(each["focused"] for each in window.widgets()), "the list to take the focus")
        window.press("Down", "Return")
        window.wait_for("Now using the preset “Nights and weekends”")
        assert preset_in_use(desk.home.policy_file) == "nights-and-weekends"
    with OwnersWindow(desk) as window:
        window.wait_for("Not running")


@on_a_screen
@pytest.mark.needs("dbus", "tray-host")
def test_with_no_tray_the_first_run_opens_the_window_and_the_application_menu_has_it(desk, tmp_path):
    def windows():
        return [each for each in psutil.Process(desk.process.pid).children() if each.cmdline()[-1:] == ["window"]]

    with Desktop(tmp_path / "screen", tray_host=True) as screen:
        screen.stop_panel()
        desk.env = {name: value for name, value in desk.env.items() if not name.startswith(("XDG_", "IDLEPOOL_HOME"))}
        desk.env.update(screen.env, HOME=str(desk.folder), IDLEPOOL_ROOT=str(tmp_path / "root"))
        desk.spawn("agent")
        wait_until(Path(desk.folder, ".local/state/idlepool/window/welcomed").exists, desk.log)
        (window,) = windows()
        window.kill()
        wait_until(Path(desk.folder, ".local/share/applications/idlepool.desktop").exists, "the menu's entry")
        wait_until(lambda: not window.is_running(), "the window to end")
        screen.start_panel()
        screen.click_tray_menu("Open window…")
        wait_until(windows, "the tray to open the window")[0].kill()
        desk.stop()


@pytest.mark.needs("tkinter")
def test_with_no_desktop_the_window_says_so(desk):
    assert "needs a desktop" in desk.refused("window")


def test_with_no_tkinter_the_window_says_what_to_install(desk):
    (desk.folder / "tkinter.py").write_text("raise ImportError(\"No module named '_tkinter'\", name='_tkinter')")
    desk.env["PYTHONPATH"] = str(desk.folder)
    assert "python3-tk" in desk.refused("window")
