"""A real HTCondor pool of one machine, from Debian 13, in namespaces of its own.

It needs root and debootstrap, and its files are kept in build/htcondor. Its network is its own loopback, so it can
report to nobody. A relay leads to its one port from the same port of this machine's loopback.
"""

import ctypes
import json
import os
import shlex
import shutil
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from installer.project import ROOT
from rigs.waiting import wait_until

HOST = "htcondor.test"
USER = "researcher"
_CACHE = ROOT / "build" / "htcondor"
_RELEASE = "trixie"
_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_CLONE_NEWNET = 0x40000000

_INSTALL = f"""
mount -t proc proc /proc
apt-get install --yes --no-download --no-install-recommends condor
useradd --create-home {USER}
echo "127.0.0.1 {HOST} localhost" >/etc/hosts
mkdir /pool
"""
_BOOT = f"""
ip link set lo up
hostname {HOST}
mount --bind "$1" "$1"
mount --bind "$2" "$1/pool"
cd "$1"
mount -t proc proc proc
mount -t sysfs -o ro sysfs sys
for folder in dev run tmp var/tmp; do mount -t tmpfs -o size=256m,mode=1777 scratch $folder; done
cp -a /dev/null /dev/zero /dev/random /dev/urandom dev
mkdir -m 1777 dev/shm
mount -o remount,bind,ro "$1"
exec chroot . sh -ec '
    mkdir -p /run/lock/condor /run/condor /pool/log /pool/spool /pool/execute /pool/keys
    chown condor /run/lock/condor /run/condor /pool/log /pool/spool /pool/execute
    chown {USER} /pool/work
    condor_master -f & wait'
"""
_CONFIG = """
LOCAL_DIR = /pool
RELEASE_DIR = /usr
LIBEXEC = /usr/libexec/condor
LOG = /pool/log
SPOOL = /pool/spool
EXECUTE = /pool/execute
LOCK = /run/lock/condor
RUN = /run/condor
use ROLE : CentralManager, Submit, Execute
NETWORK_INTERFACE = 127.0.0.1
NETWORK_HOSTNAME = {host}
CONDOR_HOST = 127.0.0.1
COLLECTOR_HOST = 127.0.0.1:{port}
SHARED_PORT_PORT = {port}
UID_DOMAIN = {host}
TRUST_DOMAIN = {host}
SEC_PASSWORD_DIRECTORY = /pool/keys
SEC_TOKEN_POOL_SIGNING_KEY_FILE = /pool/keys/POOL
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = FS, IDTOKENS
ALLOW_READ = *@{host}
ALLOW_WRITE = *@{host}
ALLOW_DAEMON = condor@*, root@{host}
ALLOW_NEGOTIATOR = $(ALLOW_DAEMON)
ALLOW_ADMINISTRATOR = $(ALLOW_DAEMON)
BASE_CGROUP =
KERNEL_TUNING_LOG = /dev/null
ENABLE_KERNEL_TUNING = false
RUNBENCHMARKS = false
NUM_CPUS = {cpus}
"""
HASTY = "NEGOTIATOR_INTERVAL = 2\nNEGOTIATOR_CYCLE_DELAY = 1\nSCHEDD_MIN_INTERVAL = 1\nSCHEDD_INTERVAL = 5\n"
"""For tests. With no such settings, its timers are HTCondor's own."""


def can_run():
    return os.geteuid() == 0 and all(map(shutil.which, ("debootstrap", "ip")))


def version():
    ask = ["dpkg-query", f"--admindir={_installed_root()}/var/lib/dpkg", "-W", "-f", "${Version}", "condor"]
    return subprocess.check_output(ask, text=True)


def _installed_root():
    import fcntl  # This module is also collected on Windows.

    _CACHE.mkdir(parents=True, exist_ok=True)
    root = _CACHE / "root"
    with (_CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (root / "pool").exists():
            shutil.rmtree(root, ignore_errors=True)
            ask = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
            source = subprocess.check_output(ask, text=True).split()[:1]
            fetch = "apt-get update && apt-get install --yes --download-only --no-install-recommends condor"
            for command in (
                ["--mount", "debootstrap", "--variant=minbase", _RELEASE, root, *source],
                ["--mount", "chroot", root, "sh", "-ec", fetch],
                # Whatever the package starts has no network, and ends with the install.
                ["--mount", "--net", "--pid", "--fork", "chroot", root, "sh", "-ec", _INSTALL],
            ):
                unattended = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
                subprocess.run(["unshare", *command], check=True, stdout=subprocess.DEVNULL, env=unattended)
    return root


class HTCondorPool:
    """`work` is where `run` starts, as /pool/work. `client_env` lets the bindings in from outside, with a token."""

    def __init__(self, folder: Path, *, cpus=2, config=HASTY):
        self._folder, self.work, self._tokens = folder / "pool", folder / "pool" / "work", folder / "tokens"
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._port = self._listener.getsockname()[1]
        self._config = _CONFIG.format(host=HOST, port=self._port, cpus=cpus) + config
        self._relayed = set()
        self._is_cut = False
        self.collector, self.schedd = f"127.0.0.1:{self._port}", HOST
        self.client_env = {
            "CONDOR_CONFIG": "ONLY_ENV",
            "_CONDOR_NETWORK_INTERFACE": "127.0.0.1",
            "_CONDOR_NO_DNS": "true",
            "_CONDOR_DEFAULT_DOMAIN_NAME": "test",
            "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS": "IDTOKENS",
            "_CONDOR_SEC_TOKEN_DIRECTORY": str(self._tokens),
        }

    def __enter__(self):
        self.work.mkdir(parents=True)
        (self._folder / "config").write_text(self._config)
        for path in self._folder, self.work, self._folder / "config":
            path.chmod(0o755)
        threading.Thread(target=self._relay, daemon=True).start()
        self.start()
        try:
            self._tokens.mkdir(mode=0o700)
            (self._tokens / "pool").touch(mode=0o600)
            (self._tokens / "pool").write_text(self.run(f"condor_token_create -identity {USER}@{HOST}", "root") + "\n")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.crash()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def start(self):
        """Also after a crash, with the queue as it was."""
        unshare = ["unshare", "--mount", "--uts", "--ipc", "--net", "--pid", "--kill-child"]
        boot = ["sh", "-ec", _BOOT, "boot", _installed_root(), self._folder]
        command = ["setpriv", "--pdeathsig", "KILL", *unshare, *boot]
        self._boot = subprocess.Popen(command, env=self._env(), stdin=subprocess.DEVNULL, start_new_session=True)
        try:
            self._init = wait_until(self._first_process, "condor_master to start")
            are_known = "condor_status -schedd -af Name | grep -q . && condor_status -af Name | grep -q ."
            wait_until(lambda: self.attempt(are_known).returncode == 0, lambda: self.log("MasterLog"), interval=0.5)
        except BaseException:
            self.crash()
            raise
        self.mend()

    def crash(self):
        """As a power cut would, to its daemons and its jobs."""
        self.cut()
        everything = psutil.Process(self._boot.pid).children() if self._boot.poll() is None else []
        self._boot.kill()
        self._boot.wait()
        wait_until(lambda: not any(map(_is_alive, everything)), "the pool to end")

    def cut(self):
        """The pool goes on, but cannot be reached from outside."""
        self._is_cut = True
        for each in list(self._relayed):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def mend(self):
        self._is_cut = False

    def command(self, script, user=USER):
        """What runs a shell script inside."""
        inside = ["nsenter", "--all", "--root", "--wd", "--target", str(self._init.pid)]
        inside += ["setpriv", "--reuid", user, "--regid", user, "--init-groups", "--reset-env", "env"]
        return [*inside, *map("=".join, self._env().items()), "sh", "-ec", f"cd /pool/work; {script}"]

    def attempt(self, script, user=USER):
        command = self.command(script, user)
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600)

    def run(self, script, user=USER):
        done = self.attempt(script, user)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def jobs(self, constraint="true", *, program="condor_q -allusers"):
        return json.loads(self.run(f"{program} -json -constraint {shlex.quote(constraint)}") or "[]")

    def history(self, constraint="true"):
        return self.jobs(constraint, program="condor_history")

    def processes(self):
        return self._init.children(recursive=True)

    def log(self, name):
        path = self._folder / "log" / name
        return path.read_text() if path.exists() else f"no {name}"

    def _env(self):
        return {"PATH": _PATH, "CONDOR_CONFIG": "/pool/config"}

    def _first_process(self):
        assert self._boot.poll() is None, f"the pool did not start: {self.log('MasterLog')}"
        with suppress(psutil.NoSuchProcess):
            for first in psutil.Process(self._boot.pid).children():
                return first if any(each.name() == "condor_master" for each in first.children()) else None
        return None

    def _relay(self):
        with suppress(OSError):
            while outer := self._listener.accept()[0]:
                threading.Thread(target=self._carry, args=(outer,), daemon=True).start()

    def _carry(self, outer):
        with outer, suppress(OSError):
            if self._is_cut or not hasattr(self, "_init"):
                return
            # Only this thread moves.
            with open(f"/proc/{self._init.pid}/ns/net") as network:
                if ctypes.CDLL(None).setns(network.fileno(), _CLONE_NEWNET):
                    return
            with socket.create_connection(("127.0.0.1", self._port)) as inner:
                self._relayed |= {outer, inner}
                back = threading.Thread(target=_copy, args=(inner, outer), daemon=True)
                back.start()
                _copy(outer, inner)
                back.join()
                self._relayed -= {outer, inner}


def _copy(source, sink):
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while piece := source.recv(1 << 18):
            sink.sendall(piece)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
