"""One contract, against a real X server, mutter and sway. None of them ever blanks its screen."""

import signal
import socket

import pytest

from idlepool.workstation.findings import Verdict
from idlepool.workstation.presence import monitor
from idlepool.workstation.presence.examination import examine
from rigs.sensing import presence_threads
from rigs.waiting import wait_until
from rigs.wayland import MUTTER, SWAY, X11, Mutter, Sway
from rigs.wayland_relay import RELAYED_SWAY

on_every_screen = pytest.mark.parametrize("kind", [X11, MUTTER, SWAY])
by_every_protocol = pytest.mark.parametrize("kind", [X11, MUTTER, SWAY, RELAYED_SWAY])


@by_every_protocol
def test_idle_time_grows_though_jobs_come_and_go_and_input_resets_it(kind, enter, sense):
    desktop, sensing = enter(kind), sense()
    away = sensing.soon(lambda reading: reading.console_idle > 0.6)
    assert (away.fault, away.sign, away.locked, away.keyboard_idle) == ("", "", False, away.console_idle)
    for jobs_running in (True, False) * 3:
        sensing.configure(jobs_running=jobs_running)
        assert sensing.next().console_idle > 0.6
    assert examine()[0].verdict == Verdict.HOLDS
    desktop.press_key()
    assert not sensing.soon(lambda reading: reading.console_idle < 0.6).fault


@by_every_protocol
def test_input_is_reported_again_and_again_without_a_tick_while_jobs_run(kind, enter, sense, monkeypatch):
    monkeypatch.setattr(monitor, "_TICK_SECONDS", 3600)
    desktop, sensing = enter(kind), sense(jobs_running=True)
    for touch in (desktop.move_mouse, desktop.press_key, desktop.move_mouse):
        sensing.soon(lambda reading: reading.console_idle > 0.3)
        touch()
        assert not sensing.until(lambda reading: reading.console_idle < 0.1).fault


@on_every_screen
def test_a_screen_that_dies_counts_as_the_owner_until_it_is_back(kind, enter, sense):
    desktop, sensing = enter(kind), sense(jobs_running=True)
    assert not sensing.next().fault
    desktop.stop_screen()
    gone = sensing.soon(lambda reading: "cannot be reached" in reading.fault)
    assert (gone.console_idle, gone.keyboard_idle) == (0, 0)
    assert examine()[0].verdict == Verdict.FAILS
    assert desktop.start_screen()
    sensing.soon(lambda reading: reading.console_idle > 0.3)


@on_every_screen
def test_a_screen_that_hangs_counts_as_the_owner_and_holds_nothing_up(kind, enter, sense):
    desktop, sensing = enter(kind), sense()
    assert not sensing.next().fault
    desktop.screen_server.send_signal(signal.SIGSTOP)
    closed_while_stuck = sense(jobs_running=True)
    for each in (sensing, closed_while_stuck):
        hung = each.soon(lambda reading: reading.fault)
        assert "does not answer" in hung.fault and hung.keyboard_idle == 0
    closed_while_stuck.presence.close()
    wait_until(lambda: [each.name for each in presence_threads()].count("presence-screen") == 1, "its thread to end")
    desktop.screen_server.send_signal(signal.SIGCONT)
    sensing.soon(lambda reading: not reading.fault)


@pytest.mark.parametrize("kind", [SWAY])
def test_a_wayland_socket_that_never_answers_is_given_up_for_a_real_compositor(kind, enter, sense):
    desktop = enter(kind)
    desktop.stop_screen()
    with socket.socket(socket.AF_UNIX) as mute:
        mute.bind(str(desktop.socket_path))
        mute.listen()
        sensing = sense(report_seconds=3600)
        held, _ = mute.accept()
    with held:
        assert "does not answer" in sensing.next().fault
        desktop.socket_path.unlink()
        desktop.start_screen()
        sensing.soon(lambda reading: not reading.fault)


@pytest.mark.needs("sway", "dbus")
def test_a_video_that_starts_on_an_idle_wlroots_screen_shows_the_owner(enter, sense):
    desktop, sensing = enter(Sway), sense(jobs_running=True)
    sensing.soon(lambda reading: reading.console_idle > 0.3)
    with desktop.playing_a_video():
        watching = sensing.soon(lambda reading: reading.sign)
        assert (watching.sign, watching.console_idle) == ("A video or a call is on.", 0)
    assert not sensing.soon(lambda reading: reading.console_idle > 0.1).sign


@pytest.mark.needs("sway", "dbus", "Xwayland")
def test_xwayland_is_not_trusted_even_when_it_passes_for_an_x11_session(enter, sense, monkeypatch):
    monkeypatch.setenv("DISPLAY", enter(Sway).start_xwayland())
    monkeypatch.setenv("XDG_SESSION_TYPE", "x11")
    monkeypatch.delenv("WAYLAND_DISPLAY")
    assert "sees only some of the input" in sense().next().fault


@pytest.mark.needs("mutter", "dbus")
def test_a_compositor_with_no_source_of_idle_time_says_so(enter, sense, monkeypatch):
    enter(Mutter)
    monkeypatch.delenv("DBUS_SESSION_BUS_ADDRESS")
    assert "does not tell its idle time" in sense().next().fault
