"""The real sensors against a real X server."""

import os
import pty
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing
from functools import partial

import psutil
import pytest

from idlepool.workstation.presence import monitor
from idlepool.workstation.presence.terminals import TerminalUse, read_access_times
from idlepool.workstation.presence.tripwire import Tripwire
from rigs.desktop import Desktop
from rigs.waiting import wait_until

on_x11 = pytest.mark.needs("Xvfb", "xdotool")


@pytest.fixture
def desktop(enter):
    return enter(Desktop)


@on_x11
def test_a_socket_that_never_answers_is_given_up_for_a_real_server(desktop, sense):
    desktop.stop_x()
    with socket.socket(socket.AF_UNIX) as mute:
        mute.bind(f"\0/tmp/.X11-unix/X{desktop.env['DISPLAY'][1:]}")
        mute.listen()
        sensing = sense()
        held, _ = mute.accept()
    with held:
        assert "does not answer" in sensing.next().fault
        assert desktop.start_x()
        sensing.until(lambda reading: not reading.fault)


@on_x11
def test_a_server_without_the_idle_counter_is_a_fault(enter, sense):
    enter(Desktop, x_options=["-extension", "MIT-SCREEN-SAVER"])
    assert "Turn on the X server's MIT-SCREEN-SAVER extension" in sense().next().fault


@on_x11
def test_a_server_that_wants_a_cookie_is_a_fault(enter, sense, tmp_path):
    fields = (b"", b"", b"MIT-MAGIC-COOKIE-1", os.urandom(16))
    (tmp_path / "cookie").write_bytes(b"\xff\xff" + b"".join(len(field).to_bytes(2) + field for field in fields))
    enter(Desktop, x_options=["-auth", str(tmp_path / "cookie")])
    assert "XAUTHORITY" in sense().next().fault


@pytest.mark.parametrize(
    ("environment", "words"),
    [
        ({}, "run `idlepool policy use dedicated`"),
        ({"DISPLAY": "localhost:10.0"}, "DISPLAY=localhost:10.0 is not a screen of this machine"),
        ({"DISPLAY": "0"}, "DISPLAY=0 is not a screen"),
        ({"DISPLAY": ":x"}, "DISPLAY=:x is not a screen"),
        ({"WAYLAND_DISPLAY": "wayland-0"}, "XDG_RUNTIME_DIR is not set"),
        ({"XDG_SESSION_TYPE": "wayland"}, "Wayland"),
    ],
)
def test_a_session_whose_owner_cannot_be_seen_says_why(sense, monkeypatch, environment, words):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    reading = sense().next()
    assert words in reading.fault
    assert (reading.console_idle, reading.keyboard_idle) == (0, 0)


@on_x11
def test_a_working_x_server_is_not_trusted_in_a_wayland_session(desktop, sense, monkeypatch):
    monkeypatch.setenv("WAYLAND_DISPLAY", "wayland-0")
    assert "Wayland" in sense().next().fault


@pytest.fixture
def terminal():
    with ExitStack() as ends:
        keyboard, line = (ends.enter_context(open(end, "r+b", buffering=0)) for end in pty.openpty())
        os.utime(line.fileno(), (time.time() - 600,) * 2)
        yield keyboard, line


def test_typing_in_a_terminal_is_use_and_its_output_is_not(terminal):
    keyboard, line = terminal
    name, use = os.ttyname(line.fileno()), TerminalUse()

    def last_used(steady):
        return use.last_used({name: read_access_times()[name]}, steady, time.time())

    long_ago = last_used(1000)
    assert long_ago < 401
    line.write(b"compiling\n")
    keyboard.read(100)
    assert last_used(1001) == long_ago
    keyboard.write(b"ls\n")
    line.read(100)
    assert last_used(1002) == 1002


@on_x11
def test_terminals_count_only_while_they_are_watched(desktop, sense, terminal):
    keyboard, line = terminal
    sensing = sense(terminals=True)
    sensing.until(lambda reading: reading.console_idle > 1)
    keyboard.write(b"ls\n")
    line.read(100)
    sensing.until(lambda reading: reading.keyboard_idle < 0.5 < reading.console_idle)
    sensing.configure(terminals=False)
    sensing.until(lambda reading: reading.keyboard_idle == reading.console_idle)


@pytest.mark.parametrize(
    "work", ["pass", "os.fork() or os._exit(sum(range(10**5)) * 0); os.wait()"], ids=["spin", "churn"]
)
def test_a_busy_process_is_the_owners_load_unless_it_is_a_job(sense, work):
    with subprocess.Popen([sys.executable, "-c", f"import os\nwhile True: {work}"]) as burner:
        try:
            as_owner = sense()
            as_job = sense(job_cpu_seconds=lambda: sum(psutil.Process(burner.pid).cpu_times()[:4]))
            for _ in range(4):
                owners, jobs = as_owner.next(), as_job.next()
            as_job.presence.close()
        finally:
            burner.kill()
    assert owners.job_cores == 0
    assert jobs.job_cores > 0.05
    assert owners.owner_cores - jobs.owner_cores > jobs.job_cores / 3


def hook_threads():
    return [thread for thread in threading.enumerate() if type(thread).__module__.startswith("pynput")]


@pytest.mark.needs("Xvfb", "xdotool", "pynput")
def test_the_tripwire_trips_on_mouse_and_keys_and_passes_nothing_on(desktop):
    for touch in (desktop.move_mouse, desktop.press_key):
        trips = []
        with closing(Tripwire(lambda *arguments, trips=trips: trips.append(arguments))) as tripwire:
            tripwire.start()
            tripwire.set_armed(True)
            wait_until(lambda touch=touch, trips=trips: touch() or trips, "the tripwire")
        assert set(trips) == {()}
        wait_until(lambda: not hook_threads(), "the hooks to go")


@pytest.mark.needs("Xvfb", "xdotool", "pynput")
def test_hooks_are_set_only_while_jobs_run_and_leave_nothing_behind(desktop, sense, monkeypatch):
    monkeypatch.setattr(monitor, "Monitor", partial(monitor.Monitor, hooks=True))
    sensing = sense(jobs_running=True, tripwire=False)
    sensing.next()
    assert not hook_threads()
    open_files = psutil.Process().num_fds()
    for _ in range(5):
        sensing.configure(jobs_running=True, tripwire=True)
        wait_until(lambda: len(hook_threads()) == 2, "both hooks")
        sensing.configure(jobs_running=False, tripwire=True)
        wait_until(lambda: not hook_threads(), "the hooks to go, though no input came")
    wait_until(lambda: psutil.Process().num_fds() <= open_files, "their connections to close")
