"""`idlepool install` and `uninstall` as real processes, on a machine of their own where systemd is not running."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from idlepool.app.install import linux_files
from idlepool.app.install.plan import Plan
from idlepool.app.install.processes import arguments_of
from idlepool.home import Home
from idlepool.workstation.waiting_invite import has_invite
from rigs.pool import ALWAYS, Marker
from rigs.shared_machine import Person, SharedMachine
from rigs.waiting import wait_until


@pytest.fixture
def machine(pool):
    with SharedMachine(pool) as shared:
        yield shared
        for process in psutil.process_iter(["cmdline"]):
            if (
                (command := process.info["cmdline"])
                and command[-1].startswith(str(shared.root))
                and command[0] == "/bin/sh"
            ):
                process.kill()
        for process in of_machine(shared):
            process.kill()


def of_machine(machine):
    everything = psutil.process_iter(["environ", "cmdline"])
    here = (each for each in everything if (each.info["environ"] or {}).get("IDLEPOOL_ROOT") == str(machine.root))
    return [each for each in here if arguments_of(each.info["cmdline"])]


def as_module(person):
    person._command[1:] = ["-m", "idlepool"]
    return person


def service_of(machine, name):
    rows = (line.split(":") for line in (machine.root / "etc/passwd").read_text().splitlines())
    service = as_module(Person(machine, name, next(int(row[2]) for row in rows if row[0] == name)))
    root = machine.root
    service.home = Home(root / "etc/idlepool", root / "var/lib/idlepool", public=root / "run/idlepool")
    return service


def invite(pool, *options):
    return pool.manager.run("invite", *(options or ["--machine"])).strip()


@pytest.mark.needs("dbus")
@pytest.mark.slow
def test_a_users_install_starts_joins_survives_a_repeat_and_goes_without_trace(pool, machine):
    owner, researcher, marker = machine.person("owner"), pool.researcher(), Marker()
    owner.env["DISPLAY"] = ":no-such-screen"
    owner.home.config.mkdir(parents=True)
    owner.set_policy(ALWAYS)
    owner.take(owner.folder.parent)
    options = ("--invite", invite(pool))

    assert "Joined" in owner.run("install", *options)
    researcher.submit_script(f"sh -c 'sleep 100; true' {marker}")
    wait_until(marker.processes, lambda: (owner.home.state / "agent.log").read_text())
    identity, job = owner.home.credentials_file.read_bytes(), marker.processes()[0]
    owner.run("install", *options)
    assert job in marker.processes()

    (crashed,) = of_machine(machine)
    restarter = crashed.parent()
    crashed.kill()
    researcher.wait_for_events(0, 1, 4, 1)
    assert job not in marker.processes()

    owner.run("uninstall")
    researcher.wait_for_events(0, 1, 4, 1, 4)
    assert not restarter.is_running() or restarter.status() == psutil.STATUS_ZOMBIE
    assert not of_machine(machine)
    assert not marker.processes()
    assert not owner.home.scratch_folder.exists()
    assert not list(owner.folder.parent.rglob("*.desktop"))
    assert (owner.home.credentials_file.read_bytes(), owner.home.policy_file.read_text()) == (identity, ALWAYS)

    assert "left the pool" in owner.run("uninstall", "--purge")
    assert not owner.home.state.exists(), list(owner.home.state.rglob("*"))
    assert not owner.home.config.exists()


@pytest.mark.needs("dbus")
@pytest.mark.needs("root")
@pytest.mark.slow
def test_a_system_install_in_an_image_enrols_at_first_boot_and_obeys_sudo(pool, machine):
    root, etc = Person(machine, "root", 0), machine.root / "etc"
    root.env["SUDO_USER"] = "someone"
    (etc / "apparmor.d/abi").mkdir(parents=True)
    (etc / "apparmor.d/abi/4.0").touch()
    assert "--system" in root.refused("install")

    root.run("install", "--system", "--at-first-boot", "--preset", "dedicated", "--invite", invite(pool))

    service = service_of(machine, "idlepool")
    assert "agent --system" in (etc / "systemd/system/multi-user.target.wants/idlepool.service").read_text()
    assert "dedicated" in service.home.policy_file.read_text()
    assert (etc / "apparmor.d/idlepool-bwrap").exists()
    assert has_invite(service.home)
    assert not service.home.credentials_file.exists()
    machine.start(service, "--system")

    assert "left the pool" in root.run("leave")
    service.wait_for(joined=False)
    persons = invite(pool, "--user", "ada")
    assert "without sudo" in root.refused("join", persons)
    root.run("join", invite(pool))
    service.wait_for(connected=True)
    login = as_module(machine.person("login"))
    assert "ada" in login.run("join", persons)
    machine.log_in(login)
    login.spawn("tray")
    wait_until(login.log, "the tray to start")

    root.run("uninstall", "--system")
    assert "/etc/idlepool" not in login.run("policy", "use", "laptop")
    root.run("uninstall", "--system", "--purge")

    assert service.process.wait(5) == 0
    assert not of_machine(machine)
    assert not [each for top in ("etc", "var", "run", "usr") for each in (machine.root / top).rglob("*idlepool*")]
    assert "idlepool" not in (etc / "passwd").read_text()


@pytest.mark.needs("dbus")
@pytest.mark.needs("root")
def test_the_system_manager_has_its_own_account_and_its_queue_is_deleted_only_when_asked(machine):
    root, queue = Person(machine, "root", 0), machine.root / "var/lib/idlepool-manager/queue"
    assert "sudo -H -u idlepool-manager idlepool invite" in root.run("install", "--system", "--manager")
    root.run("install", "--system")
    assert queue.parent.stat().st_uid not in (0, (machine.root / "var/lib/idlepool").stat().st_uid)
    queue.touch()

    root.run("uninstall", "--system", "--purge")
    assert "--delete-queue" in root.run("uninstall", "--system", "--manager", "--purge")
    assert queue.exists()

    root.run("uninstall", "--system", "--manager", "--purge", "--delete-queue")
    assert not queue.parent.exists()


@pytest.mark.needs("dbus")
def test_a_mistake_installs_nothing_and_an_absent_manager_is_none(pool, machine):
    owner, good = machine.person("owner"), invite(pool)
    assert "Choose one of" in owner.refused("install", "--preset", "labb")
    assert "cut short" in owner.refused("install", "--invite", good[:-9])
    assert "sudo" in owner.refused("install", "--system")
    assert not owner.home.config.parent.exists()
    pool.manager.stop()

    assert "keeps trying" in owner.run("install", "--invite", good)

    assert has_invite(owner.home)
    assert (owner.home.config.parent / "systemd/user/default.target.wants/idlepool.service").exists()


@pytest.mark.needs("systemd-analyze")
@pytest.mark.parametrize("scope", ["user", "system"])
def test_systemd_accepts_the_units_wherever_the_program_is(tmp_path, scope):
    program = tmp_path / "100% my programs" / "idlepool"
    program.parent.mkdir()
    program.symlink_to(sys.executable)
    units = {"idlepool.slice": linux_files.SLICE}
    for role, name in linux_files.UNITS.items():
        plan = Plan(role, scope, None, None, True, [str(program)])
        units[name] = linux_files.service_unit(plan, plan.command)
    for name, text in units.items():
        Path(tmp_path, name).write_text(text)

    command = ["systemd-analyze", f"--{scope}", "verify", *(tmp_path / name for name in units)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"XDG_RUNTIME_DIR": str(tmp_path)})

    assert done.returncode == 0, done.stderr
    assert "idlepool" not in done.stderr


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        ("/opt/idlepool/idlepool tray", ["tray"]),
        ("/venv/bin/python3.11 /venv/bin/idlepool agent --system", ["agent", "--system"]),
        ("python -P -m idlepool window", ["window"]),
        ("grep idlepool agent", []),
        ("python notes.py idlepool agent", []),
        ("", []),
    ],
)
def test_only_idlepool_itself_is_taken_for_idlepool(command, arguments):
    assert arguments_of(command.split()) == arguments
