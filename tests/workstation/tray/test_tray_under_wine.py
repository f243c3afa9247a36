"""pystray's Windows icon on a real panel, worked with a real pointer."""

import json
import os
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from rigs import waiting
from rigs.desktop import PANEL_SIZE, Desktop
from rigs.waiting import wait_until
from rigs.wine import Wine


class WindowsTray:
    def __init__(self, desktop, process):
        self.desktop, self.process = desktop, process
        self.seen, self.requests = {}, []
        threading.Thread(target=self._listen, daemon=True).start()

    def open_menu(self, with_label):
        def opened():
            if self.seen.get("menu"):
                self._click_at(700, 500)
                wait_until(lambda: not self.seen["menu"], "the menu to close")
            self._click_at(PANEL_SIZE // 2, PANEL_SIZE // 2)
            with suppress(AssertionError):
                return with_label in wait_until(lambda: self.seen.get("menu"), "a menu", timeout=2)

        wait_until(opened, lambda: f"{with_label!r} in {self.seen}", timeout=60)
        return self.seen["menu"]

    def click(self, label):
        self._click_at(*self.open_menu(label)[label])
        wait_until(lambda: not self.seen["menu"] or self.process.poll() is not None, "the menu to close")

    def _click_at(self, x, y):
        command = ["xdotool", "mousemove", str(x), str(y), "click", "1"]
        subprocess.run(command, env=os.environ | self.desktop.env, check=True)

    def _listen(self):
        for facts in map(json.loads, self.process.stdout):
            self.seen |= facts
            self.requests += filter(None, [facts.get("request")])


@contextmanager
def windows_tray(folder):
    with Desktop(folder / "x", tray_host=True) as desktop, Wine(folder, desktop.env) as windows:
        script = Path(waiting.__file__).with_name("windows_tray.py")
        command = [*windows.python, "-P", script, f"Z:{folder}/my policy.conf"]
        env = os.environ | windows.env | {"IDLEPOOL_HOME": f"Z:{folder}/home"}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(command, env=env, **pipes) as process:
            try:
                yield WindowsTray(desktop, process)
            finally:
                process.kill()


@pytest.mark.needs("wine", "Xvfb", "xdotool", "dbus", "tray-host")
@pytest.mark.slow
def test_the_owner_is_seen_and_pauses_edits_and_quits_from_the_menu(tmp_path):
    with windows_tray(tmp_path) as tray:
        wait_until(lambda: tray.seen.get("idle", 0) > 1, "the screen to idle", timeout=60)
        assert "R&&D: 1 job running" in tray.open_menu("Pause")
        wait_until(lambda: tray.seen["idle"] < 1, "the click to count as input")

        tray.click("Pause for an hour")
        tray.click("Resume")
        wait_until(lambda: tray.requests == ["Pause", "Resume"], lambda: f"both requests among {tray.requests}")

        tray.click("Edit policy…")
        wait_until(lambda: tray.seen["editor"], "Notepad")
        assert (tmp_path / "my policy.conf").exists()

        tray.click("Quit")
        assert tray.process.wait(30) == 0
        wait_until(lambda: tray.requests[-1] == "Quit", "the agent to be told")
        assert "complaint" not in tray.seen
