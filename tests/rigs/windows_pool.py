"""Accounts of a `Pool` whose commands run under wine."""

import json
import subprocess
import threading

from idlepool.app.roles import enrol_locally
from idlepool.protocol.api import Role
from installer.wine import windows_path
from rigs.pool import ALWAYS, Manager, Researcher, Workstation
from rigs.waiting import wait_until

_UNTIL_STDIN_ENDS = "from idlepool.app.tethered import follow_parent as f; from idlepool.cli import main; f(); main()"


class _UnderWine:
    """Its folders are Linux's, so the test can read them, but only a Windows program can reach its agent's pipe."""

    def move_into(self, windows):
        self.windows = windows
        self.env |= windows.env | {"IDLEPOOL_HOME": windows_path(self.home.state)}
        return self

    def attempt(self, *arguments):
        command = [*self.windows.python, "-m", "idlepool", *map(str, arguments)]
        done = subprocess.run(
            command, cwd=self.folder, env=self.env, input="", capture_output=True, encoding="utf-8", timeout=120
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def spawn(self, *arguments):
        command = [*self.windows.python, "-c", _UNTIL_STDIN_ENDS, *map(str, arguments)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen(command, env=self.env, **pipes)
        threading.Thread(target=self._keep_log, args=(self.process.stdout,), daemon=True).start()

    def stop(self, how=None):
        """A Linux signal would end it with no farewell."""
        if self.process and self.process.poll() is None:
            self.process.stdin.close()
            try:
                self.process.wait(30)
            finally:
                self.process.kill()

    def dismiss_shadow(self):
        """Its pid means nothing to Linux. It ends with wine."""

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _keep_log(self, output):
        with output, self.log_file.open("ab", buffering=0) as log:
            for line in output:
                log.write(line)


class WindowsManager(_UnderWine, Manager):
    pass


class WindowsResearcher(_UnderWine, Researcher):
    pass


class WindowsWorkstation(_UnderWine, Workstation):
    def start(self, *, tray=False):
        self.spawn("agent", "--name", self.name, *(() if tray else ("--no-tray",)))
        self.wait_for(connected=True)

    def status(self):
        """As JSON, and empty while no agent answers."""
        return json.loads(self.attempt("here", "--json").stdout or "{}")

    def wait_for(self, **expected):
        def matches():
            assert self.process.poll() is None, self.log()
            return expected.items() <= self.status().items()

        wait_until(matches, lambda: f"{expected} on {self.name}, not {self.status()}\n{self.log()}", 60)


def windows_workstation(pool, windows, name, policy=ALWAYS):
    """Enrolled, and not yet started."""
    workstation = pool.account(WindowsWorkstation, name).move_into(windows)
    enrol_locally(pool.manager.home, workstation.home, Role.MACHINE)
    workstation.set_policy(policy)
    return workstation


def windows_researcher(pool, windows, name="researcher"):
    researcher = pool.account(WindowsResearcher, name).move_into(windows)
    enrol_locally(pool.manager.home, researcher.home, Role.USER, name)
    return researcher
