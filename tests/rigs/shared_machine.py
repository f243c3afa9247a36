"""A machine with several accounts: /etc, /var and /run in a folder of its own, and a logind of its own.

Under root the accounts are real, and run the system's Python, since they may be unable to read ours.
"""

import os
import pwd
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import ExitStack
from pathlib import Path

import idlepool
from idlepool.home import Home
from rigs.logind import MockLogind
from rigs.pool import Workstation, desk_policy
from rigs.waiting import wait_until

_PYTHON = "/usr/bin/python3"
# D-Bus turns away a number that has no name, so the system's stock accounts play the people.
_ACCOUNTS = sorted({entry.pw_uid for entry in pwd.getpwall()} - {0})


def can_be_others():
    if os.geteuid() != 0 or not os.path.exists(_PYTHON):
        return False
    version = subprocess.run([_PYTHON, "-c", "import sys; print(sys.version_info[:2])"], capture_output=True, text=True)
    return version.stdout.strip() == str(sys.version_info[:2])


class Person(Workstation):
    """Unlike other accounts of a test pool, it has no IDLEPOOL_HOME."""

    def __init__(self, machine, name, account):
        super().__init__(machine.root / "home" / name)
        self.account = account
        own = self.folder.parent
        self.home = Home(own / ".config/idlepool", own / ".local/state/idlepool")
        self.env = {"PATH": os.environ["PATH"], "HOME": str(own), "PYTHONDONTWRITEBYTECODE": "1", **machine.env}
        self._command = [
            _PYTHON if machine.real_accounts else sys.executable,
            "-c",
            "from idlepool.cli import main; main()",
        ]
        self._identity = {"user": account, "group": account, "extra_groups": []} if machine.real_accounts else {}
        self.take(own)

    def take(self, folder):
        if self._identity:
            subprocess.run(["chown", "-R", f"{self.account}:{self.account}", folder], check=True)

    def attempt(self, *arguments):
        return self.execute(*self._command, *arguments)

    def python(self, code):
        return self.execute(self._command[0], "-c", code)

    def execute(self, *command):
        return subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=60, **self._identity
        )

    def spawn(self, *arguments):
        with self.log_file.open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            command = [*self._command, *arguments]
            self.process = subprocess.Popen(command, cwd=self.folder, env=self.env, **streams, **self._identity)


class SharedMachine:
    def __init__(self, pool):
        self._pool = pool
        self._people = []
        self.real_accounts = can_be_others()

    def __enter__(self):
        with ExitStack() as undo:
            self.root = Path(undo.enter_context(tempfile.TemporaryDirectory()))
            self.root.chmod(0o755)
            self.logind = undo.enter_context(MockLogind(self.root))
            self.env = {"IDLEPOOL_ROOT": str(self.root), "DBUS_SYSTEM_BUS_ADDRESS": self.logind.address}
            if self.real_accounts:
                libraries = (Path(idlepool.__file__).parents[1], Path(sysconfig.get_path("purelib")))
                self.env["PYTHONPATH"] = os.pathsep.join(str(self._readable(each)) for each in libraries)
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_):
        with self._undo:
            for person in reversed(self._people):
                person.stop()
            for person in self._people:
                assert "Traceback" not in person.log(), person.log()

    def person(self, name):
        account = _ACCOUNTS[len(self._people)] if self.real_accounts else os.getuid()
        self._people.append(Person(self, name, account))
        return self._people[-1]

    def log_in(self, person, **properties):
        person.env["XDG_SESSION_ID"] = self.logind.log_in(person.account, person.name, **properties)
        return person.env["XDG_SESSION_ID"]

    def install(self, **settings):
        """As a package would: folders, a policy, and an account for the service. Returns that, running and joined."""
        service = self.person("service")
        service.home = Home(
            *(self.root / each / "idlepool" for each in ("etc", "var/lib")), public=self.root / "run/idlepool"
        )
        for folder in (service.home.config, service.home.state, service.home.public):
            folder.mkdir(parents=True)
        service.take(service.home.state)
        service.take(service.home.public)
        service.set_policy(desk_policy(**settings))
        self.enrol(service)
        self.start(service, "--system")
        return service

    def enrol(self, person):
        person.run("join", self._pool.manager.run("invite", "--machine").strip())

    def start(self, person, *options):
        person.spawn("agent", "--name", person.name, "--no-tray", *options)
        wait_until(lambda: person.home.control_socket.exists() or person.process.poll(), person.log)
        person._wait_until_up(lambda: person.status().connected)

    def _readable(self, folder):
        if all(each.stat().st_mode & 0o001 for each in (folder, *folder.parents)):
            return folder
        return shutil.copytree(folder, self.root / "lib" / folder.name, dirs_exist_ok=True)
