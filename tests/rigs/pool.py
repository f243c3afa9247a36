"""A real pool on loopback: the installed `idlepool` command, run as separate processes with separate homes."""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import psutil

from idlepool.app.roles import enrol_locally
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol.api import Role, Selection
from idlepool.protocol.credentials import load_credentials
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter.summon import SHADOW, dismiss_shadow
from idlepool.workstation.control.client import ControlClient
from idlepool.workstation.control.messages import GetStatus
from idlepool.workstation.sandbox import wipe
from idlepool.workstation.sandbox.scratch import ScratchRoot
from rigs.frozen import is_frozen
from rigs.waiting import wait_until

IDLEPOOL = str(Path(sys.executable).with_name("idlepool"))
ALWAYS = "START = True\nSUSPEND = False\nVACATE = False\nMinimumSandbox = none\nNoHeatSensorCpuPercent = 100\n"
# Image size, a note, losing and finding the workstation, and a long transfer.
_REMARKS = (6, 8, 22, 23, 24, 40)
_OF_THE_REAL_DESKTOP = ("DISPLAY", "WAYLAND_DISPLAY", "XDG_SESSION_TYPE", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")


def desk_policy(**settings):
    """The shipped policy, shortened, and deaf to whoever and whatever else is using the test machine."""
    shortened = {"StartIdleTime": 2, "ContinueIdleTime": 2, "MaxSuspendTime": 300, "MachineMaxVacateTime": 2}
    deaf = {"MaxOwnerCpuPercent": 101, "WatchTerminals": False, "MinimumSandbox": "none"}
    return "".join(f"{name} = {value}\n" for name, value in (shortened | deaf | settings).items())


class Account:
    """One home, and the long-running command that it may have."""

    def __init__(self, folder):
        self.name = folder.name
        self.home = Home.at(folder / "home")
        self.folder = folder / "work"
        self.folder.mkdir(parents=True)
        self.log_file = folder / "daemon.log"
        self.env = {name: value for name, value in os.environ.items() if name not in _OF_THE_REAL_DESKTOP}
        self.env["IDLEPOOL_HOME"] = str(self.home.state)
        # Nor may the test machine's own battery, heat or network sway an agent.
        self.env["IDLEPOOL_ROOT"] = str(folder / "no-system")
        self.env["DBUS_SYSTEM_BUS_ADDRESS"] = f"unix:path={folder / 'no-bus'}"
        self.process = None
        self.launcher = ()
        """What its commands are run through, such as `nsenter`."""

    def attempt(self, *arguments):
        command = [*self.launcher, IDLEPOOL, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=120)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def run(self, *arguments):
        done = self.attempt(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def refused(self, *arguments):
        done = self.attempt(*arguments)
        assert done.returncode != 0, done.stdout
        return done.stderr

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json"))

    def spawn(self, *arguments):
        with self.log_file.open("ab") as log:
            command = [*self.launcher, IDLEPOOL, *map(str, arguments)]
            self.process = subprocess.Popen(command, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def stop(self, how=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            self.process.send_signal(how)
            self.process.send_signal(signal.SIGCONT)
            try:
                self.process.wait(20)
            finally:
                self.process.kill()

    def dismiss_shadow(self):
        """Also one that has only just been summoned, and does not hold the lock yet."""
        dismiss_shadow(self.home)
        for process in psutil.process_iter(["cmdline"]):
            if (process.info["cmdline"] or [])[-2:] == [SHADOW, str(self.home.state)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    def kill(self):
        self.stop(signal.SIGKILL)

    def log(self):
        return self.log_file.read_text() if self.log_file.exists() else ""

    def client(self, *roles):
        return closing(PoolClient(self.home, *roles))

    def _wait_until_up(self, is_up):
        def up():
            assert self.process.poll() is None, self.log()
            with suppress(UserError):
                return is_up()

        wait_until(up, lambda: f"{self.name} to come up:\n{self.log()}", interval=0.05)


class Manager(Account):
    def start(self, *options):
        first_time = not self.home.credentials_file.exists()
        self.spawn("manager", *(("--listen", "127.0.0.1:0") if first_time else ()), *options)
        self._wait_until_up(lambda: self.machines() is not None)

    @property
    def address(self):
        return load_credentials(self.home).addresses[0]

    def machines(self):
        with self.client(Role.ADMIN) as client:
            return {ad["Name"]: ad for ad in client.machines()}


class Workstation(Account):
    def start(self, *, tray=False, connected=True):
        self.spawn("agent", "--name", self.name, *(() if tray else ("--no-tray",)))
        self._wait_until_up(lambda: self.status().connected or not connected)

    def set_policy(self, text):
        self.home.policy_file.write_text(text)

    def status(self):
        return ControlClient(self.home.control_socket).ask(GetStatus())

    def wait_for(self, **expected):
        def matches():
            status = self.status()
            return all(getattr(status, field) == value for field, value in expected.items())

        wait_until(matches, lambda: f"{expected} on {self.name}, not {self.status()}\n{self.log()}")

    def problem(self, code):
        return next((problem.sentence for problem in self.status().problems if problem.code == code), "")

    @property
    def scratch_root(self):
        return ScratchRoot(self.home.scratch_folder).path

    def scratch_folders(self):
        return sorted(self.scratch_root.glob("*.*.*.*"))

    def tell_job(self, name="go"):
        """Put a file in the job's scratch folder, for a job that waits for one."""
        (folder,) = self.scratch_folders()
        (folder / "work" / name).touch()


class Researcher(Account):
    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def read(self, name):
        return (self.folder / name).read_text()

    def submit_script(self, script, commands="", queue="queue"):
        self.write("job.sh", f"#!/bin/sh\n{script}\n")
        streams = "output = out.$(Process)\nerror = err.$(Process)\nlog = job.log"
        self.write("job.sub", f"executable = job.sh\n{streams}\n{commands}\n{queue}\n")
        return int(re.search(r"cluster (\d+)", self.run("submit", "job.sub"))[1])

    def jobs(self):
        with self.client() as client:
            return client.jobs(Selection())

    def wait_for_job(self, **expected):
        def found():
            return next((job for job in self.jobs() if expected.items() <= job.items()), None)

        return wait_until(found, lambda: f"a job with {expected} among {self.jobs()}", interval=0.05)

    def events(self, log="job.log"):
        """The job's changes of state, without the remarks between them."""
        return [code for code in self.all_events(log) if code not in _REMARKS]

    def all_events(self, log="job.log"):
        path = self.folder / log
        return [int(code) for code in re.findall(r"(?m)^(\d{3}) \(", path.read_text())] if path.exists() else []

    def wait_for_events(self, *codes):
        wait_until(lambda: self.events() == list(codes), lambda: f"the log to hold {codes}, not {self.events()}")

    def shadow(self):
        with suppress(FileNotFoundError, ValueError, psutil.NoSuchProcess):
            process = psutil.Process(int((self.home.shadow_folder / "pid").read_text()))
            return process if process.status() != psutil.STATUS_ZOMBIE else None
        return None


class Pool:
    def __init__(self, folder):
        self.folder = folder
        self.accounts = []
        self.manager = self.account(Manager, "manager")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for account in reversed(self.accounts):
            account.stop()
            account.dismiss_shadow()
            if isinstance(account, Workstation):
                wipe(account.scratch_root)
        for account in self.accounts:
            shadow_log = account.home.shadow_folder / "shadow.log"
            said = account.log() + (shadow_log.read_text() if shadow_log.exists() else "")
            assert "Traceback" not in said, said

    def account(self, kind, name):
        self.accounts.append(kind(self.folder / name))
        return self.accounts[-1]

    def workstation(self, name, policy=ALWAYS, *, env=(), start=True):
        workstation = self.account(Workstation, name)
        workstation.env.update(env)
        enrol_locally(self.manager.home, workstation.home, Role.MACHINE)
        workstation.set_policy(policy)
        if start:
            workstation.start()
        return workstation

    def researcher(self, name="researcher"):
        researcher = self.account(Researcher, name)
        enrol_locally(self.manager.home, researcher.home, Role.USER, name)
        return researcher


class Marker:
    """A word for a job's command line, by which its processes can be found from outside the sandbox."""

    def __init__(self):
        self.word = f"marked-{secrets.token_hex(6)}"

    def __str__(self):
        return self.word

    def processes(self):
        return [
            process
            for process in psutil.process_iter(["cmdline", "status"])
            if (process.info["cmdline"] or [""])[-1] == self.word and Path(process.info["cmdline"][0]).name == "sh"
        ]

    def are_all_frozen(self):
        return bool(found := self.processes()) and all(map(is_frozen, found))


def path_without(program, folder):
    """A PATH on which `program` is there but cannot work."""
    folder.mkdir(exist_ok=True)
    (folder / program).symlink_to(shutil.which("false"))
    return f"{folder}{os.pathsep}{os.environ['PATH']}"
