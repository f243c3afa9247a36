"""A Windows with no Python on its PATH, on which the setup program is run as its user would."""

import json
import os
import subprocess
from contextlib import closing, suppress

import psutil
from Xlib import X
from Xlib.display import Display

from installer import wine
from rigs.waiting import wait_until


class Computer:
    def __init__(self, windows, screen, setup_program):
        self.windows, self.screen, self.setup_program = windows, screen, setup_program
        self.env = os.environ | windows.env | {"WINEPATH": ""}
        self.drive = windows.prefix / "drive_c"
        (self.profile,) = (each for each in (self.drive / "users").iterdir() if each.name != "Public")
        self.folder = self.profile / "AppData/Local/Programs/idlepool"
        self.config = self.state = self.profile / "AppData/Local/idlepool"

    def expect_all_users(self):
        self.folder, self.config = self.drive / "Program Files/idlepool", self.drive / "ProgramData/idlepool"
        self.state = self.config / "state"

    def run(self, *command, heard=True):
        """What starts an agent must not be given pipes, since under wine the agent would keep them open."""
        output = subprocess.PIPE if heard else subprocess.DEVNULL
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        return subprocess.run(["wine", *command], env=self.env, cwd=self.drive, text=True, timeout=240, **streams)

    def set_up(self, *options):
        return self.run(self.setup_program, "/S", *options, heard=False).returncode

    def uninstall(self, *options):
        assert self.run(self.folder / "uninstall.exe", "/S", *options, heard=False).returncode == 0
        wait_until(lambda: not self.folder.exists() and not self.programs(), self.story, 120, interval=0.2)

    def reboot(self):
        """Wine then starts the services, and what the Run key names."""
        wine.shut_down(self.windows.prefix)
        subprocess.run(["wineserver", "--persistent"], env=self.env, check=True)
        self.run("wineboot", heard=False)

    def complaint(self):
        return "".join(log.read_text("utf-16") for log in self.drive.rglob("idlepool-setup.log"))

    def story(self):
        logs = "".join(log.read_text() for log in self.state.glob("agent/*.log"))
        return f"{self.complaint()}\n{[each.cmdline() for each in self.programs()]}\n{logs}"

    def registry(self, key):
        return self.run("reg", "query", key).stdout

    def status(self):
        done = self.run(self.folder / "idlepool.exe", "here", "--json")
        return json.loads(done.stdout) if done.returncode == 0 else {"error": done.stderr}

    def wait_for(self, **expected):
        def matches():
            assert "Traceback" not in self.story(), self.story()
            return expected.items() <= self.status().items()

        wait_until(matches, lambda: f"{expected}, not {self.status()}\n{self.story()}", 60, interval=0.3)

    def yields_to_input(self):
        """Wine hears only of the input that reaches one of its windows."""

        def is_suspended():
            for place in ("200", "220"):
                subprocess.run(["xdotool", "mousemove", place, "200"], env=self.env, check=True)
            return self.status().get("mood") == "suspended"

        with subprocess.Popen(["wine", "notepad"], env=self.env) as notepad:
            try:
                return wait_until(is_suspended, self.story, 60)
            finally:
                notepad.kill()

    def programs(self):
        """Ours and the jobs', in this prefix."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_ours = process.name().lower().startswith(("idlepool", "cmd.exe", "ping.exe", "un_"))
                if is_ours and process.environ().get("WINEPREFIX") == str(self.windows.prefix):
                    found.append(process)
        return found

    def shows_tray_icon(self):
        """With no panel to dock in, wine shows a small window of icons, and only while there is one."""
        with closing(Display(self.screen.env["DISPLAY"])) as display:
            return any(
                window.get_attributes().map_state == X.IsViewable and "explorer.exe" in (window.get_wm_class() or ())
                for window in display.screen().root.query_tree().children
            )

    def scratch_files(self):
        return [path for path in self.state.glob("scratch/**/*") if path.is_file()]
