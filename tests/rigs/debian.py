"""A clean Debian 12 with no Python, booted with its own systemd in namespaces and a cgroup of its own.

It needs root and debootstrap. The files are kept in build/debian, and a machine's changes to them only in memory.
Its network is its own loopback.
"""

import os
import secrets
import shutil
import subprocess
from pathlib import Path

import psutil
from jeepney import message_bus

from installer.project import ROOT
from rigs.desktop import Desktop
from rigs.waiting import wait_until

_CACHE = ROOT / "build" / "debian"
_PACKAGES = "systemd,systemd-sysv,dbus,bubblewrap,libseccomp2,libpam-systemd"
_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

# As systemd's container interface asks. With /sys and /proc/sys read-only, it leaves the real machine's kernel alone.
_BOOT = """
cd "$1"
mount -t tmpfs -o size=1g,mode=755 changes .
cd "$1"
mkdir upper work root
mount -t overlay -o "lowerdir=$2,upperdir=upper,workdir=work" root root
cd root
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs -o size=1m,mode=755 dev dev
mount -t tmpfs -o size=64m,mode=755 run run
mkdir dev/pts run/whole-proc media/shared old
mount -t proc proc run/whole-proc  # A sandbox may mount /proc only where one with nothing hidden is in sight.
mount --bind run/whole-proc/sys/user proc/sys/user  # And it sets its own user namespace's limits here.
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty dev
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
mount --bind -o ro "$3" media/shared
pivot_root . old
umount --lazy /old
exec env -i container=idlepool-test setpriv --bounding-set "$4" /lib/systemd/systemd
"""
_WITHHELD = "-sys_module,-sys_time,-sys_rawio,-syslog,-audit_control,-audit_read,-mac_admin,-mknod"


def can_boot():
    return os.geteuid() == 0 and bool(shutil.which("debootstrap")) and bool(_cgroup_mounts())


def _cgroup_mounts():
    return [each.mountpoint for each in psutil.disk_partitions(all=True) if each.fstype == "cgroup2"]


def _clean_root():
    import fcntl  # This module is also collected on Windows.

    _CACHE.mkdir(parents=True, exist_ok=True)
    with (_CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        stamp = _CACHE / "packages"
        if not stamp.exists() or stamp.read_text() != _PACKAGES:
            shutil.rmtree(_CACHE / "root", ignore_errors=True)
            ask = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
            # On another distribution there is none, and debootstrap has a default.
            source = subprocess.check_output(ask, text=True).split()[:1]
            command = ["debootstrap", "--variant=minbase", f"--include={_PACKAGES}", "bookworm", _CACHE / "root"]
            subprocess.run(["unshare", "--mount", *command, *source], check=True, stdout=subprocess.DEVNULL)
            stamp.write_text(_PACKAGES)
    return _CACHE / "root"


class Debian:
    """What is put in `shared` shows inside, read-only, in /media/shared."""

    def __init__(self, folder: Path):
        self._folder = folder / "debian"
        self.shared = folder / "shared"
        own = Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
        self._cgroup = Path(_cgroup_mounts()[0], own, f"debian-{secrets.token_hex(4)}")

    def __enter__(self):
        root = _clean_root()
        for folder in self._folder, self.shared, self._cgroup:
            folder.mkdir(exist_ok=True)
        self.shared.chmod(0o755)
        enter_cgroup = ["sh", "-ec", 'echo 0 >"$0/cgroup.procs"; exec "$@"', self._cgroup]
        unshare = ["unshare", "--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup", "--kill-child"]
        boot = ["sh", "-ec", _BOOT, "boot", self._folder, root, self.shared, _WITHHELD]
        command = ["setpriv", "--pdeathsig", "KILL", *enter_cgroup, *unshare, *boot]
        self._boot = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
        try:
            self._init = wait_until(self._systemd, "systemd to start")
            wait_until(lambda: self.attempt("systemctl is-active multi-user.target").returncode == 0, "the boot")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._boot.kill()
        self._boot.wait()
        wait_until(lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text(), "the machine to end")
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            os.rmdir(folder)

    def attempt(self, script, user="root"):
        """Runs a shell script inside, outside any login."""
        inside = ["nsenter", "--all", "--target", str(self._init.pid), "setpriv", "--bounding-set", _WITHHELD]
        inside += ["--reuid", user, "--regid", user, "--init-groups", "--reset-env", "env", f"PATH={_PATH}"]
        join = ["sh", "-c", 'echo 0 >"$0/init.scope/cgroup.procs" && exec "$@"', self._cgroup]
        command = [*join, *inside, "LANG=C.UTF-8", "sh", "-ec", f"cd; {script}"]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)

    def run(self, script, user="root"):
        done = self.attempt(script, user)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}\n{self.journal()}"
        return done.stdout.strip()

    def log_in(self, user, desktop, command):
        """A real logind session on a `SharedDesktop`, which starts one command as a desktop's autostart would."""
        socket = f"/tmp/.X11-unix/X{desktop.env['DISPLAY'][1:]}"
        self.run(f"mkdir -p /tmp/.X11-unix; ln -s /media/shared/screen {socket}")
        settings = {"DISPLAY": desktop.env["DISPLAY"], "XDG_SESSION_TYPE": "x11", "XDG_SESSION_CLASS": "user"}
        variables = " ".join(f"--setenv {name}={value}" for name, value in settings.items())
        script = f"export DBUS_SESSION_BUS_ADDRESS=unix:path=/media/shared/bus; cd; {command}; exec sleep infinity"
        self.run(f"cat >/run/login.sh <<'END'\n{script}\nEND")
        self.run(f"systemd-run --unit login -p PAMName=login -p User={user} {variables} sh /run/login.sh")

    def journal(self):
        return self.attempt("journalctl --no-pager --lines 40").stdout

    def processes(self, user):
        owner = int(self.run(f"id -u {user}"))
        return [each for each in self._init.children(recursive=True) if _belongs(each, owner)]

    def _systemd(self):
        assert self._boot.poll() is None, "the machine did not boot"
        return next((child for child in psutil.Process(self._boot.pid).children() if child.name() == "systemd"), None)


class SharedDesktop(Desktop):
    """A desktop with a tray whose screen and bus any account of that machine can reach."""

    def __init__(self, folder: Path, machine: Debian):
        super().__init__(folder, tray_host=True)
        self._shared = machine.shared

    def start_bus(self):
        os.link(f"/tmp/.X11-unix/X{self.env['DISPLAY'][1:]}", self._shared / "screen")
        self.env["DBUS_SESSION_BUS_ADDRESS"] = f"unix:path={self._shared}/bus"
        super().start_bus()
        config = self._folder / "bus.conf"
        config.write_text(config.read_text().replace("</policy>", '<allow user="*"/></policy>'))
        self._call(message_bus.ReloadConfig())


def _belongs(process, owner):
    try:
        return process.uids().real == owner and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
