"""The real tray, on a real panel, in front of the real control socket."""

import asyncio
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from jeepney import DBusAddress, MatchRule, Properties, message_bus, new_method_call
from jeepney.io.blocking import open_dbus_connection
from jeepney.wrappers import DBusErrorResponse, unwrap_msg
from msgspec.structs import replace
from PIL import Image

from idlepool.errors import UserError
from idlepool.workstation.control.client import ControlClient
from idlepool.workstation.control.messages import GetStatus, GuestJob, MachineStatus, Mood, Pause, Quit, Resume, Watch
from idlepool.workstation.control.server import ControlServer
from idlepool.workstation.slots.policy_presets import preset_in_use, use_preset
from idlepool.workstation.slots.policy_text import starter_text
from idlepool.workstation.tray import run_tray
from idlepool.workstation.tray.icons import icon_pixels
from rigs.desktop import PANEL_SIZE, Desktop
from rigs.waiting import wait_until

on_a_panel = pytest.mark.needs("Xvfb", "xdotool", "dbus", "tray-host")
ALWAYS = ["Preset", "Edit policy…", "Open window…", "Quit"]
COMMANDS = ["Pause", "Pause for an hour", "Pause until tomorrow", *ALWAYS]


class Agent:
    """A control server with a status that the test sets."""

    def __init__(self, folder):
        self.socket = folder / "control"
        self.policy_file = folder / "new folder" / "my policy.conf"
        self.status = MachineStatus(
            "desk", Mood.AVAILABLE, "", "", "Ready.", False, None, True, "full", str(self.policy_file), (), ()
        )
        self.commands = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        self.come()

    def come(self):
        self._server = ControlServer(self.socket)
        asyncio.run_coroutine_threadsafe(self._server.start(self._answer), self._loop).result()

    def go(self):
        async def close():
            self._server.close()
            await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

        asyncio.run_coroutine_threadsafe(close(), self._loop).result(30)

    def end(self):
        self.go()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def change(self, **fields):
        self.status = replace(self.status, **fields)
        self._loop.call_soon_threadsafe(self._server.publish, self.status)

    def _answer(self, request):
        if not isinstance(request, Watch | GetStatus):
            self.commands.append(request)
            self.change(paused=isinstance(request, Pause))
        return self.status


@pytest.fixture
def desktop(tmp_path, monkeypatch):
    with Desktop(tmp_path / "desktop", tray_host=True) as desktop:
        for name, value in desktop.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("IDLEPOOL_HOME", str(tmp_path))
        (tmp_path / "window").mkdir()
        (tmp_path / "window" / "welcomed").touch()
        yield desktop


@pytest.fixture
def agent(tmp_path):
    agent = Agent(tmp_path)
    yield agent
    agent.end()
    wait_until(lambda: all(thread.name != "tray" for thread in threading.enumerate()), "the tray's threads to end")


@pytest.fixture
def start_tray(desktop, agent):
    stop = threading.Event()
    with ThreadPoolExecutor() as threads, ExitStack() as undo:
        undo.callback(stop.set)
        yield lambda: threads.submit(run_tray, ControlClient(agent.socket), stop)


@pytest.fixture
def tray(start_tray, desktop):
    tray = start_tray()
    wait_for_menu(desktop, ["Ready.", *COMMANDS])
    return tray


@pytest.fixture
def bus(desktop):
    with open_dbus_connection() as bus:
        yield bus


def wait_for_menu(desktop, labels):
    wait_until(lambda: desktop.tray_menu_labels() == labels, lambda: f"{labels}, not {desktop.tray_menu_labels()}")


def install_opener(folder, monkeypatch, script):
    (folder / "bin").mkdir()
    (folder / "bin" / "xdg-open").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "bin" / "xdg-open").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder / 'bin'}:{os.environ['PATH']}")


@on_a_panel
def test_clicks_reach_the_agent_and_quit_ends_the_tray(desktop, agent, tray):
    for label in ("Pause", "Resume", "Pause for an hour", "Quit"):
        desktop.click_tray_menu(label)
    assert tray.result(30) is None
    assert agent.commands == [Pause(), Resume(), Pause(3600), Quit()]
    wait_for_menu(desktop, [])


@on_a_panel
def test_the_panel_draws_each_moods_icon(desktop, agent, tray, tmp_path):
    def panel_shows(colour):
        desktop.screenshot(tmp_path / "screen.png")
        with Image.open(tmp_path / "screen.png") as screen:
            return colour in [colour for _, colour in screen.crop((0, 0, PANEL_SIZE, PANEL_SIZE)).getcolors(2000)]

    for mood in Mood:
        agent.change(mood=mood)
        colour = tuple(icon_pixels(mood, 22)[1:4])
        wait_until(lambda colour=colour: panel_shows(colour), f"the icon for {mood}")


@on_a_panel
def test_the_menu_on_the_screen_follows_the_status(desktop, agent, tray):
    _, _, right, bottom = desktop.open_tray_menu()
    agent.change(reason="Starts in 12 minutes if you stay away from here.")
    wait_until(lambda: desktop.open_tray_menu()[2] > right, "the menu to widen")
    agent.change(jobs=(GuestJob("1.0", "ana", "running"),))
    wait_until(lambda: desktop.open_tray_menu()[3] > bottom, "the menu to grow a row")
    agent.change(jobs=(GuestJob("1.0", "ana", "running"), GuestJob("2.0", "bo", "running")))
    desktop.click_tray_menu("Pause for an hour")
    assert wait_until(lambda: agent.commands, "the click") == [Pause(3600)]


@on_a_panel
def test_users_text_stays_text(desktop, agent, tray, bus):
    agent.change(reason="<b>R&D_lab</b>\0", jobs=(GuestJob("1.0", "_a__b", "running"),))
    wait_for_menu(desktop, ["<b>R&D_lab</b>", "_a__b: 1 job running", *COMMANDS])
    [(_, tooltip)] = unwrap_msg(bus.send_and_get_reply(Properties(desktop.tray_item()).get("ToolTip"), timeout=30))
    assert tooltip[3] == "&lt;b&gt;R&amp;D_lab&lt;/b&gt;"


@on_a_panel
def test_a_bad_call_gets_an_error_and_the_tray_goes_on(desktop, tray, bus):
    menu = DBusAddress("/MenuBar", desktop.tray_item().bus_name, "com.canonical.dbusmenu")
    for call in (("GetLayout", "iias", (999, -1, [])), ("GetLayout",), ("EventGroup", "i", (1,)), ("Nonsense",)):
        with pytest.raises(DBusErrorResponse, match=r"InvalidArgs|UnknownMethod"):
            unwrap_msg(bus.send_and_get_reply(new_method_call(menu, *call), timeout=30))
    wait_for_menu(desktop, ["Ready.", *COMMANDS])


@on_a_panel
def test_the_tray_waits_for_an_agent_that_went_away(desktop, agent, tray):
    no_agent = ["The idlepool agent is not running.", "Open the window to start it.", "Open window…", "Quit"]
    agent.go()
    wait_for_menu(desktop, no_agent)
    agent.come()
    wait_for_menu(desktop, ["Ready.", *COMMANDS])
    agent.go()
    wait_for_menu(desktop, no_agent)
    desktop.click_tray_menu("Quit")
    assert tray.result(30) is None


@on_a_panel
def test_the_icon_appears_with_a_late_panel_and_survives_its_restart(desktop, agent, start_tray, caplog):
    desktop.stop_panel()
    start_tray()
    wait_until(lambda: caplog.messages, "a word about the missing tray")
    desktop.start_panel()
    desktop.wait_for_tray_icon()
    desktop.stop_panel()
    desktop.start_panel()
    desktop.click_tray_menu("Pause")
    assert wait_until(lambda: agent.commands, "the click") == [Pause()]
    assert len(caplog.messages) == 1
    assert "no tray yet" in caplog.text


@on_a_panel
def test_edit_policy_opens_a_copy_of_the_default_and_keeps_the_owners_edits(
    desktop, agent, tray, tmp_path, monkeypatch
):
    opened = tmp_path / "opened"
    opened.touch()
    install_opener(tmp_path, monkeypatch, f'cat "$1" >> "{opened}"')
    default = starter_text()
    desktop.click_tray_menu("Edit policy…")
    wait_until(lambda: opened.read_text() == default, "the default to be opened")
    agent.policy_file.write_text("START = False")
    desktop.click_tray_menu("Edit policy…")
    wait_until(lambda: opened.read_text() == default + "START = False", "the owner's file to be opened")


@on_a_panel
def test_a_preset_is_chosen_from_the_menu_and_the_one_in_use_is_marked(desktop, agent, tray, bus):
    menu = DBusAddress("/MenuBar", desktop.tray_item().bus_name, "com.canonical.dbusmenu")

    def marked():
        [rows] = unwrap_msg(bus.send_and_get_reply(new_method_call(menu, "GetGroupProperties", "aias", ([], []))))
        return [row["label"][1] for _, row in rows if row.get("toggle-state") == ("i", 1)]

    def in_the_submenu(*keys):
        desktop.open_tray_menu()
        subprocess.run(["xdotool", "key", "--delay", "100", "End", "Up", "Up", "Up", "Right", *keys], check=True)

    assert marked() == ["Desktop"]
    in_the_submenu("Down", "Return")
    wait_until(lambda: marked() == ["Laptop"], lambda: f"the laptop preset, not {marked()}")
    assert preset_in_use(agent.policy_file) == "laptop"

    use_preset("dedicated", agent.policy_file)
    in_the_submenu()
    wait_until(lambda: marked() == ["Dedicated: always"], "opening the menu to notice a change made elsewhere")


@on_a_panel
def test_a_click_that_fails_says_why(desktop, agent, tray, bus, tmp_path, monkeypatch):
    install_opener(tmp_path, monkeypatch, "exit 3")
    bus.send_and_get_reply(message_bus.RequestName("org.freedesktop.Notifications"), timeout=30)
    with bus.filter(MatchRule(member="Notify")) as notifications:
        desktop.click_tray_menu("Edit policy…")
        assert f"Open {agent.policy_file} in" in bus.recv_until_filtered(notifications, timeout=30).body[4]
    assert "found no editor" in " ".join(desktop.tray_menu_labels())
    desktop.click_tray_menu("Pause")
    wait_for_menu(desktop, ["Ready.", "Resume", *ALWAYS])


@on_a_panel
def test_losing_the_bus_is_a_clear_error(desktop, tray):
    desktop.stop_bus()
    with pytest.raises(UserError, match="session bus has gone"):
        tray.result(30)


@pytest.mark.parametrize("address", [None, "", "nonsense", "autolaunch:", "unix:path={folder}/absent"])
def test_no_session_bus_is_a_clear_error(tmp_path, monkeypatch, address):
    monkeypatch.delenv("DBUS_SESSION_BUS_ADDRESS", raising=False)
    if address is not None:
        monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", address.format(folder=tmp_path))
    with pytest.raises(UserError, match=r"no session bus.*--no-tray"):
        run_tray(ControlClient(tmp_path / "control"), threading.Event())
