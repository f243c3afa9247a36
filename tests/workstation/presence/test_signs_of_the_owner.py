"""Videos, locks, controllers and programs. The buses and processes are real; services and devices are stand-ins."""

import os
import shutil
import signal
import struct
import subprocess
import sys
from contextlib import ExitStack, closing

import psutil
import pytest

from idlepool.workstation.presence import monitor
from idlepool.workstation.presence.controllers import Controllers
from idlepool.workstation.presence.examination import examine
from idlepool.workstation.presence.programs import Programs
from rigs.desktop import Desktop
from rigs.login import Login
from rigs.sensing import Service
from rigs.waiting import wait_until

on_a_desktop = pytest.mark.needs("Xvfb", "dbus")
VIDEO = "A video or a call is on."
LOGIND, KDE = "org.freedesktop.login1", "org.kde.Solid.PowerManagement"
GNOME = ("org.gnome.SessionManager", "/org/gnome/SessionManager", "org.gnome.SessionManager.IsInhibited", (8,), "b")
GNOME_LOCK = ("org.gnome.ScreenSaver", "/org/gnome/ScreenSaver", "org.gnome.ScreenSaver.GetActive", (), "b")
LOGIND_INHIBITORS = (LOGIND, "/org/freedesktop/login1", f"{LOGIND}.Manager.ListInhibitors", (), "a(ssssuu)")
LOGIND_LOCK = (
    LOGIND,
    "/org/freedesktop/login1/session/auto",
    "org.freedesktop.DBus.Properties.Get",
    (f"{LOGIND}.Session", "LockedHint"),
    "v",
)
POWER = "org.freedesktop.PowerManagement"
HARMLESS = [
    ("idle:sleep", "idlepool", "A job runs", "block", 0, 1),
    ("sleep", "backup", "Copying", "block", 0, 1),
    ("idle", "network", "Tidying", "delay", 0, 1),
]


@pytest.fixture
def desktop(enter):
    desktop = enter(Desktop)
    desktop.start_bus()
    return desktop


@pytest.fixture
def serve(desktop, tmp_path, monkeypatch):
    with ExitStack() as services:
        system = services.enter_context(Login(tmp_path / "system")).env["DBUS_SESSION_BUS_ADDRESS"]
        monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", system)

        def serve(call, value):
            address = system if call[0] == LOGIND else desktop.env["DBUS_SESSION_BUS_ADDRESS"]
            return services.enter_context(closing(Service(address, *call, value)))

        yield serve


@pytest.fixture
def no_ticks(monkeypatch):
    monkeypatch.setattr(monitor, "_TICK_SECONDS", 3600)


@on_a_desktop
@pytest.mark.parametrize(
    ("call", "off", "on"),
    [
        (GNOME, False, True),
        (
            (KDE, "/org/kde/Solid/PowerManagement/PolicyAgent", f"{KDE}.PolicyAgent.HasInhibition", (4,), "b"),
            False,
            True,
        ),
        (
            (
                "org.xfce.PowerManager",
                "/org/freedesktop/PowerManagement/Inhibit",
                f"{POWER}.Inhibit.HasInhibit",
                (),
                "b",
            ),
            False,
            True,
        ),
        (
            ("org.xfce.ScreenSaver", "/org/xfce/ScreenSaver", "org.xfce.ScreenSaver.GetInhibitors", (), "as"),
            [],
            ["vlc"],
        ),
        (LOGIND_INHIBITORS, HARMLESS, [*HARMLESS, ("sleep:idle", "mpv", "Playing", "block", 0, 1)]),
    ],
    ids=["gnome", "kde", "xfce-power", "xfce-saver", "logind"],
)
def test_a_video_shows_the_owner_as_soon_as_it_starts(serve, sense, no_ticks, call, off, on):
    service, sensing = serve(call, off), sense(jobs_running=True)
    wait_until(lambda: service.calls, "the first question")
    assert not sensing.next().sign
    service.change(on)
    watching = sensing.until(lambda reading: reading.sign)
    assert (watching.sign, watching.console_idle, watching.keyboard_idle) == (VIDEO, 0, 0)
    assert examine()[1].verdict == ("weak" if call[0] == LOGIND else "holds")
    service.change(off)
    assert sensing.until(lambda reading: not reading.sign).console_idle < 0.1


@on_a_desktop
@pytest.mark.parametrize(
    ("call", "off", "on", "signal_path"),
    [
        (GNOME_LOCK, False, True, None),
        (
            ("org.freedesktop.ScreenSaver", "/ScreenSaver", "org.freedesktop.ScreenSaver.GetActive", (), "b"),
            False,
            True,
            None,
        ),
        (LOGIND_LOCK, ("b", False), ("b", True), "/org/freedesktop/login1/session/_32"),
    ],
    ids=["gnome", "kde", "logind"],
)
def test_a_lock_is_seen_and_unlocking_is_input_at_once(serve, sense, no_ticks, call, off, on, signal_path):
    sensing = sense(jobs_running=True)
    assert not sensing.next().locked
    service = serve(call, on)
    assert sensing.until(lambda reading: reading.locked).console_idle > 0.2
    service.change(off, signal_path)
    assert sensing.until(lambda reading: not reading.locked).console_idle < 0.1


@pytest.mark.needs("Xvfb", "dbus", "tray-host", "xfce4-power-manager")
def test_a_video_is_seen_on_the_real_xfce_power_manager(enter, sense):
    desktop = enter(Desktop, tray_host=True)
    desktop.start_power_manager()
    sensing = sense()
    assert not sensing.soon(lambda reading: reading.console_idle > 0.5).sign
    with desktop.playing_a_video():
        assert sensing.soon(lambda reading: reading.sign).sign == VIDEO
    sensing.soon(lambda reading: not reading.sign)


@on_a_desktop
def test_a_quiet_service_is_not_asked_again_and_a_silent_one_counts_as_the_owner(serve, sense):
    service, sensing = serve(GNOME_LOCK, True), sense()
    sensing.soon(lambda reading: reading.locked and reading.console_idle > 0.5)
    calls = service.calls
    sensing.soon(lambda reading: reading.console_idle > 0.8)
    assert service.calls == calls
    service.mute = True
    service.change(True)
    hung = sensing.until(lambda reading: reading.fault)
    assert "org.gnome.ScreenSaver does not say" in hung.fault
    assert (hung.keyboard_idle, hung.locked) == (0, False)
    service.mute = False
    sensing.soon(lambda reading: reading.locked)


@on_a_desktop
def test_a_bus_that_hangs_or_dies_counts_as_the_owner_until_it_is_back(desktop, serve, sense):
    serve(GNOME_LOCK, True)
    desktop.bus_daemon.send_signal(signal.SIGSTOP)
    sensing = sense()
    assert "D-Bus does not say" in sensing.soon(lambda reading: reading.fault).fault
    desktop.bus_daemon.send_signal(signal.SIGCONT)
    sensing.soon(lambda reading: reading.locked)
    desktop.stop_bus()
    sensing.soon(lambda reading: reading.fault)
    desktop.start_bus()
    assert not sensing.soon(lambda reading: not reading.fault).locked


@on_a_desktop
def test_readings_come_only_as_often_as_wanted_and_at_once_when_jobs_begin(desktop, sense):
    seldom, often = sense(report_seconds=3600), sense(report_seconds=1)
    seldom.next()
    often.until(lambda reading: reading.console_idle > 2)
    assert seldom.readings.empty()
    seldom.configure(jobs_running=True)
    assert seldom.next().console_idle > 2


BUTTON, AXIS, AT_OPENING = 1, 2, 0x80


class Pad:
    """A pipe that speaks as the kernel's joystick device does. Axis 2 is a trigger, at rest."""

    def __init__(self, path):
        os.mkfifo(path)
        self._path, self._descriptor = path, os.open(path, os.O_RDWR)
        self.send((BUTTON | AT_OPENING, 0, 0), (AXIS | AT_OPENING, 0, 900), (AXIS | AT_OPENING, 2, -32767))

    def send(self, *events):
        os.write(self._descriptor, b"".join(struct.pack("=IhBB", 0, value, *which) for *which, value in events))

    def close(self):
        os.close(self._descriptor)
        self._path.unlink()


@pytest.mark.parametrize(
    ("events", "used"),
    [
        ([], False),
        ([(AXIS, 0, value) for value in (3000, -3500, 4000, 0)] + [(AXIS, 2, -31000)], False),
        ([(AXIS, 0, value) for value in range(0, 12000, 200)], True),
        ([(AXIS, 2, 0)], True),
        ([(BUTTON, 0, 1), (BUTTON, 0, 0)], True),
    ],
    ids=["plugged-in", "drift", "slow-stick", "trigger", "button"],
)
def test_play_is_use_and_drift_is_not(devices, events, used):
    with closing(Pad(devices / "js0")) as pad, closing(Controllers()) as controllers:
        controllers.find()
        pad.send(*events)
        assert [controllers.were_used(), controllers.were_used()] == [used, False]


@on_a_desktop
def test_a_controller_plugged_in_later_shows_the_owner_without_a_tick(desktop, devices, sense, no_ticks):
    sensing = sense(jobs_running=True)
    sensing.next()
    for _ in range(2):
        with closing(Pad(devices / "js0")) as pad:
            sensing.configure(programs=(os.urandom(8).hex(),))
            assert not sensing.next().sign
            pad.send((BUTTON, 0, 1))
            playing = sensing.until(lambda reading: reading.sign)
            assert (playing.sign, playing.console_idle) == ("A game controller is in use.", 0)
        sensing.soon(lambda reading: not reading.sign)
        assert sensing.soon(lambda reading: reading.console_idle > 0.1).fault == ""


@pytest.fixture
def launch(tmp_path):
    """Run a copy of `sleep`, or a script, as the owner would: not beneath this process."""
    pids = []

    def launch(file_name, *interpreter):
        path = tmp_path / file_name
        if interpreter:
            path.write_text("import time; time.sleep(60)")
        else:
            shutil.copy(shutil.which("sleep"), path)
        command = ["sh", "-c", '"$@" 60 >/dev/null 2>&1 & echo $!', "sh", *interpreter, path]
        pids.append(int(subprocess.check_output(command)))
        return psutil.Process(pids[-1])

    yield launch
    for pid in filter(psutil.pid_exists, pids):
        os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("typed", "file_name", "interpreter"),
    [
        ("Steam{}", "steam{}", ()),
        ("/usr/bin/fox{}", "fox{}-bin", ()),
        ("Long Video Editor {}", "long-video-editor-{}.AppImage", ()),
        ("game{}", "C:\\Games\\Game{}.exe", ()),
        ("render{}", "render{}.py", (sys.executable, "-u")),
    ],
)
def test_a_program_is_found_by_the_name_that_people_type(launch, typed, file_name, interpreter):
    unique = os.urandom(4).hex()
    programs, longer = Programs((typed.format(unique),)), Programs((typed.format(unique[:-1]), "", " "))
    assert programs.running() == ""
    process = launch(file_name.format(unique), *interpreter)
    assert wait_until(programs.running, "the program to be found") == typed.format(unique)
    assert longer.running() == ""
    process.kill()
    wait_until(lambda: not programs.running(), "the program to be missed")


@on_a_desktop
def test_a_named_program_shows_the_owner_unless_it_is_a_jobs(desktop, launch, sense, tmp_path):
    name = f"blender{os.urandom(4).hex()}"
    (tmp_path / "job").mkdir()
    with subprocess.Popen([shutil.copy(shutil.which("sleep"), tmp_path / "job" / name), "60"]) as job:
        try:
            sensing = sense(programs=(name,))
            assert not sensing.next().sign
            launch(name)
            running = sensing.soon(lambda reading: reading.sign)
        finally:
            job.kill()
    assert (running.sign, running.console_idle) == (f"{name} is running.", 0)
