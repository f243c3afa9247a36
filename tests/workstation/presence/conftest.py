from contextlib import ExitStack

import pytest

from idlepool.workstation.presence import controllers
from rigs.sensing import Sensing, presence_threads
from rigs.waiting import wait_until


@pytest.fixture(autouse=True)
def devices(tmp_path, monkeypatch):
    """An empty /dev/input, and nothing else of the test machine's own desktop."""
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "XDG_SESSION_TYPE", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", f"unix:path={tmp_path}/no-bus")
    folder = tmp_path / "input"
    folder.mkdir()
    monkeypatch.setattr(controllers, "DEVICES", str(folder))
    return folder


@pytest.fixture
def sense():
    with ExitStack() as started:

        def start(**settings):
            sensing = Sensing(**settings)
            started.callback(sensing.presence.close)
            return sensing

        yield start
    wait_until(lambda: not presence_threads(), lambda: f"{presence_threads()} to end")


@pytest.fixture
def enter(tmp_path, monkeypatch):
    with ExitStack() as desktops:

        def enter(kind, **options):
            desktop = desktops.enter_context(kind(tmp_path, **options))
            for name, value in desktop.env.items():
                monkeypatch.setenv(name, value)
            return desktop

        yield enter
