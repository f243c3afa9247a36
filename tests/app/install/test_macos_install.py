"""The macOS install's files, and what it asks of launchctl and dscl, which are stand-ins here."""

import plistlib
import subprocess
from pathlib import Path

import pytest

from idlepool.app.install import macos, macos_files, posix
from idlepool.app.install.plan import Plan


class Mac:
    def __init__(self):
        self.loaded = {"system", "gui/501"}
        self.records = {"/Users/ada": 501, "/Users/_other": 499, "/Groups/_another": 498}

    def run(self, *command, check=True):
        status, output = 0, ""
        match command:
            case ("launchctl", "print" | "kickstart", target):
                status = int(target not in self.loaded)
            case ("launchctl", "bootstrap", domain, plist):
                service = f"{domain}/{plistlib.loads(Path(plist).read_bytes())['Label']}"
                assert service not in self.loaded
                self.loaded.add(service)
            case ("launchctl", "bootout", service):
                self.loaded.discard(service)
            case ("dscl", ".", "-list", kind, _):
                rows = (f"{Path(name).name}   {number}\n" for name, number in self.records.items() if kind in name)
                output = "".join(rows)
            case ("dscl", ".", "-create", name, "UniqueID" | "PrimaryGroupID", number):
                self.records[name] = int(number)
            case ("dscl", ".", "-delete", name):
                del self.records[name]
        return subprocess.CompletedProcess(command, status, output, "")


@pytest.mark.needs("root")
def test_a_system_install_has_a_daemon_with_its_own_account_and_a_tray_for_each_desktop(tmp_path, monkeypatch):
    mac, untouched = Mac(), Mac()
    monkeypatch.setenv("IDLEPOOL_ROOT", str(tmp_path))
    monkeypatch.setattr(macos, "run", mac.run)
    monkeypatch.setattr(posix.os, "umask", lambda mask: mask)
    plan = Plan("manager", "system", None, None, True, ["/bin/true"])

    for each in (plan, plan):
        macos.install(each)

    daemon = plistlib.loads((tmp_path / "Library/LaunchDaemons/org.idlepool.manager.plist").read_bytes())
    assert (daemon["UserName"], daemon["ProgramArguments"]) == ("_idlepool_manager", ["/bin/true", "manager"])
    assert (tmp_path / "private/var/db/idlepool-manager").stat().st_uid == 497
    assert "system/org.idlepool.manager" in mac.loaded

    monkeypatch.setattr(macos.agents_home, "settle", lambda *_: [])  # The service's account cannot reach tmp_path.
    monkeypatch.setattr(macos.agents_home, "clear", lambda *_, purge: [])
    macos.install(Plan("agent", "system", None, None, True, ["/bin/true"]))
    assert {"system/org.idlepool.agent", "gui/501/org.idlepool.tray"} <= mac.loaded
    assert mac.records["/Users/_idlepool"] == 496

    for role in ("agent", "manager"):
        macos.uninstall(role, "system", True)
    assert vars(mac) == vars(untouched)
    assert not list(tmp_path.rglob("*.plist"))


def test_a_logins_agent_is_not_throttled_and_stays_away_after_quit():
    job = plistlib.loads(macos_files.launchd_plist("agent", ["/Apps & <more>/idlepool", "agent"], None))

    assert job["ProgramArguments"] == ["/Apps & <more>/idlepool", "agent"]
    assert (job["ProcessType"], job["LimitLoadToSessionType"]) == ("Interactive", "Aqua")
    assert job["KeepAlive"] == {"SuccessfulExit": False}


def test_a_managers_daemon_leaves_the_machines_limit_on_files_alone():
    job = plistlib.loads(macos_files.launchd_plist("manager", ["idlepool", "manager"], None, "_idlepool_manager"))

    assert "SoftResourceLimits" not in job
    assert job["ProgramArguments"] == ["idlepool", "manager"]
