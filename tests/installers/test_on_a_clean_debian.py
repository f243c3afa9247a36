"""The .deb and the tarball, on a Debian with real systemd and logind and no Python. The pool is the bundle's too."""

import json
import re
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

if sys.platform != "linux":
    pytest.skip("these installers are Linux's", allow_module_level=True)

from installer import linux
from installer.project import VERSION
from rigs.debian import Debian, SharedDesktop
from rigs.frozen import is_frozen
from rigs.pool import desk_policy
from rigs.waiting import wait_until

pytestmark = [
    pytest.mark.installers,
    pytest.mark.needs("debian", "Xvfb", "xdotool", "dbus", "tray-host", "tkinter"),
    pytest.mark.timeout(900),
]

POLICY = desk_policy(MinimumSandbox="full", NoHeatSensorCpuPercent=100)
JOB = """\
#!/bin/sh
env; ls /home /var/lib/idlepool /media
echo "process $$"
while [ ! -e go ]; do sleep 0.1; done
"""
SUBMIT_FILE = "executable = job.sh\narguments = a-guest\noutput = out\nerror = err\nlog = log\nqueue"


@pytest.fixture
def debian(tmp_path):
    with Debian(tmp_path) as debian:
        debian.run("useradd -m owner; useradd -m researcher")
        assert debian.run("find /usr/bin /usr/lib -maxdepth 1 -name '*python*'") == ""
        yield debian
        assert "Traceback" not in debian.run("journalctl --no-pager"), debian.journal()


@pytest.fixture
def desktop(tmp_path, debian):
    with SharedDesktop(tmp_path / "desktop", debian) as desktop:
        yield desktop


class Researcher:
    """Runs the pool from an unpacked tarball, so that the pool outlives the install under test."""

    def __init__(self, debian, built):
        self._debian = debian
        self.tarball = linux.build_tarball(built, debian.shared, compress=False)
        debian.run(f"tar -xf /media/shared/{self.tarball.name} -C /opt; mv /opt/idlepool-* /opt/unpacked")
        manager = "/opt/unpacked/program/idlepool manager --listen 127.0.0.1:9620"
        debian.run(f"systemd-run --unit pool -p User=researcher {manager}")
        wait_until(
            lambda: debian.attempt("/opt/unpacked/program/idlepool status", "researcher").returncode == 0, "a pool"
        )

    def run(self, arguments):
        return self._debian.run(f"/opt/unpacked/program/idlepool {arguments}", "researcher")

    def submit(self):
        self._debian.run(f"cat >job.sh <<'END'\n{JOB}END\ncat >job.sub <<'END'\n{SUBMIT_FILE}\nEND", "researcher")
        self.run("submit job.sub")

    def read(self, name):
        return self._debian.run(f"cat {name}", "researcher")

    def events(self):
        return [int(code) for code in re.findall(r"(?m)^(\d{3}) \(", self.read("log"))]


def running_job(debian, account, here):
    def job():
        for process in debian.processes(account):
            with suppress(psutil.NoSuchProcess):
                if process.cmdline()[-1:] == ["a-guest"] and process.children():
                    return process
        return None

    return wait_until(job, lambda: f"a job:\n{debian.attempt(*here).stdout}\n{debian.journal()}")


def gives_way_and_then_finishes(job, desktop, researcher):
    assert not is_frozen(job)
    sandboxes = [each for each in job.parent().children() if each.name() == "bwrap"]
    assert [each.environ() for each in sandboxes] == [{}]
    desktop.move_mouse()
    wait_until(lambda: is_frozen(job), "the job to freeze")
    wait_until(lambda: not is_frozen(job), "the job to go on")
    Path(f"/proc/{job.pid}/cwd/go").touch()
    researcher.run("wait 1 --timeout 60")
    output = researcher.read("out")
    assert int(re.search(r"process (\d+)", output)[1]) < 10, "the job has process ids of its own"
    assert "owner" not in output.split()
    assert not re.search("LD_LIBRARY_PATH|_PYI_|TCL_LIBRARY", output)


def test_the_deb_joins_shows_the_tray_runs_a_job_gives_way_upgrades_and_goes(built, debian, desktop, tmp_path):
    researcher = Researcher(debian, built)
    first, second = (
        linux.build_deb(built, debian.shared, version=v, compress=False) for v in (VERSION, f"{VERSION}+1")
    )
    files = "find /etc /usr /var/lib /var/tmp /run/idlepool* -iname '*idlepool*' ! -path '/var/lib/dpkg/*' || true"
    here = ("idlepool here",)

    invite = researcher.run("invite --machine --uses 30")
    debian.run(f"IDLEPOOL_INVITE={invite} IDLEPOOL_PRESET=lab dpkg -i /media/shared/{first.name}")
    assert "lab" in debian.run("head -1 /etc/idlepool/policy.conf")
    debian.run(f"cat >/etc/idlepool/policy.conf <<'END'\n{POLICY}END")
    researcher.submit()
    job = running_job(debian, "idlepool", here)  # With nobody logged in.
    assert "/idlepool.service/" in Path(f"/proc/{job.pid}/cgroup").read_text()

    autostart = debian.run("sed -n s/^Exec=//p /etc/xdg/autostart/idlepool*.desktop")
    debian.log_in("owner", desktop, autostart)
    desktop.wait_for_tray_icon()
    identity = debian.run("cat /var/lib/idlepool/credentials.json")

    debian.run(f"dpkg -i /media/shared/{second.name}")
    assert not job.is_running()
    assert debian.run("cat /var/lib/idlepool/credentials.json") == identity
    assert debian.run("cat /etc/idlepool/policy.conf") == POLICY.strip()
    job = running_job(debian, "idlepool", here)
    assert len(json.loads(researcher.run("status --json"))) == 1
    gives_way_and_then_finishes(job, desktop, researcher)

    researcher.submit()
    job = running_job(debian, "idlepool", here)
    desktop.open_tray_menu()
    desktop.screenshot(tmp_path / "tray.png")
    debian.run("dpkg --remove idlepool")
    assert debian.processes("idlepool") == []
    assert [each for each in debian.processes("owner") if "idlepool" in each.name()] == []
    wait_until(lambda: researcher.events()[-1] == 4, lambda: f"an eviction after {researcher.events()}")
    assert debian.run(files).split() == ["/etc/idlepool", "/var/lib/idlepool"]
    assert debian.run("find /var/lib/idlepool -name 'job.sh' -o -name scratch") == ""

    debian.run("dpkg --purge idlepool")
    assert debian.run(files) == ""
    assert debian.attempt("id idlepool").returncode != 0
    assert debian.run("systemctl list-units --no-legend 'idlepool*'") == ""


def test_a_server_keeps_its_manager_and_no_agent_through_an_upgrade_and_its_queue_through_a_purge(built, debian):
    install = f"dpkg -i /media/shared/{linux.build_deb(built, debian.shared, compress=False).name}"
    refused = debian.attempt(f"IDLEPOOL_INVITE=mistyped {install}")
    assert refused.returncode != 0
    assert "invite" in refused.stderr
    debian.run("dpkg --configure idlepool; idlepool uninstall --system; idlepool install --system --manager")

    debian.run(install)
    wait_until(lambda: debian.attempt("idlepool status", "idlepool-manager").returncode == 0, debian.journal)
    assert debian.processes("idlepool") == []

    debian.run("dpkg --purge idlepool")
    assert debian.processes("idlepool-manager") == []
    assert debian.run("find /var/lib/idlepool-manager -type f -path '*/manager/*'")


def test_the_tarball_does_as_much_for_one_user_with_no_root(built, debian, desktop):
    researcher = Researcher(debian, built)
    here = (".local/bin/idlepool here", "owner")
    debian.run(f"mkdir -p .config/idlepool; cat >.config/idlepool/policy.conf <<'END'\n{POLICY}END", "owner")

    debian.log_in("owner", desktop, f"/opt/unpacked/install --invite {researcher.run('invite --machine')}")
    desktop.wait_for_tray_icon()
    researcher.submit()
    gives_way_and_then_finishes(running_job(debian, "owner", here), desktop, researcher)

    debian.run(".local/lib/idlepool/uninstall --purge", "owner")
    assert [each for each in debian.processes("owner") if "idlepool" in each.name()] == []
    assert debian.run("find . -iname '*idlepool*'", "owner") == ""
