"""Installing on Linux. Units are enabled by their links, so that it works where systemd is not running."""

import os
import pwd
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

assert sys.platform == "linux"

import platformdirs

from idlepool.app.install import agents_home, linux_files, posix, processes
from idlepool.app.install.linux_files import ACCOUNTS, UNITS
from idlepool.app.install.plan import Plan, Role, Scope
from idlepool.app.install.posix import Account, put, run
from idlepool.durable import private_folder
from idlepool.home import Home, machine_root
from idlepool.relaunch import start_apart
from idlepool.workstation.sandbox import wipe
from idlepool.workstation.sandbox.scratch import ScratchRoot
from idlepool.workstation.window.desktop_entry import install_desktop_entry, remove_desktop_entry

_SLICE = "etc/systemd/system/idlepool.slice"
_TRAY = "etc/xdg/autostart/idlepool-tray.desktop"
_POLKIT = "etc/polkit-1/rules.d/60-idlepool.rules"
_APPARMOR = "etc/apparmor.d/idlepool-bwrap"
_MENU = "usr/local/share"
_MANAGERS_HOME = "var/lib/idlepool-manager"


def install(plan: Plan) -> list[str]:
    posix.check_rights(plan.scope)
    return _install_for_system(plan) if plan.scope == "system" else _install_for_user(plan)


def uninstall(role: Role, scope: Scope, purge: bool) -> list[str]:
    posix.check_rights(scope)
    _remove_unit(role, scope)
    if scope == "system":
        return _uninstall_for_system(role, purge)
    _remove_autostart(role)
    processes.end_all(role, scope)
    if role == "agent":
        remove_desktop_entry(platformdirs.user_data_path())
        if os.geteuid() == 0:
            wipe(ScratchRoot(Home.current().scratch_folder).path)
    return posix.clear_users(role, purge)


def _install_for_system(plan: Plan) -> list[str]:
    root, home = machine_root(), Home.system()
    state = home.state if plan.role == "agent" else root / _MANAGERS_HOME
    account = _find_account(ACCOUNTS[plan.role]) or _add_account(ACCOUNTS[plan.role], state)
    posix.prepare_system_folders(plan, account, state)
    if plan.role == "agent":
        notes = agents_home.settle(plan, home)
        put(root / _SLICE, linux_files.SLICE.encode())
        put(root / _TRAY, linux_files.autostart_entry([*plan.program, "tray"]).encode())
        put(root / _POLKIT, linux_files.POLKIT_RULE.encode())
        install_desktop_entry(root / _MENU, [*plan.program, "window"])
        notes += _allow_bubblewrap(root)
        notes.append(
            "Each desktop shows the icon from its next login. One that is open now counts as in use till then."
        )
    else:
        notes = [posix.how_to_invite(account.name)]
    return [_install_unit(plan, plan.command), *notes]


def _uninstall_for_system(role: Role, purge: bool) -> list[str]:
    root, home = machine_root(), Home.system()
    if role == "agent":
        processes.end_all(role, "system")
        if (root / _APPARMOR).exists() and _is_live():
            run("apparmor_parser", "--remove", str(root / _APPARMOR), check=False)
        for name in (_SLICE, _TRAY, _POLKIT, _APPARMOR):
            (root / name).unlink(missing_ok=True)
        remove_desktop_entry(root / _MENU)
        notes = agents_home.clear(home, purge=purge)
        wipe(home.control_socket.parent)
    else:
        processes.end_all(role, "system", ACCOUNTS[role])
        notes = posix.clear_manager(root / _MANAGERS_HOME, purge)
    if _has_systemd("system"):
        if role == "agent":
            _systemctl("system", "stop", Path(_SLICE).name, check=False)
        _systemctl("system", "daemon-reload")
    if purge and _find_account(ACCOUNTS[role]):
        run("userdel", *_prefix(), ACCOUNTS[role])
    return notes


def _install_for_user(plan: Plan) -> list[str]:
    command, home = posix.users_command(plan), Home.current()
    if plan.role == "agent":
        notes = agents_home.settle(plan, home)
        install_desktop_entry(platformdirs.user_data_path(), [*command[:-1], "window"])
    else:
        notes = [posix.how_to_invite(None)]
    # Only autostart is sure to give the agent the desktop's display. A manager needs none.
    if _has_desktop() and (plan.role == "agent" or not _has_systemd("user")):
        _remove_unit(plan.role, "user")
        script = linux_files.restarting_script(command, private_folder(home.state) / f"{plan.role}.log")
        changed = put(_script(plan.role), os.fsencode(script))
        changed |= put(_autostart_file(plan.role), linux_files.autostart_entry(_restarter(plan.role)).encode())
        return [_start_in_desktop(plan, changed), *notes]
    _remove_autostart(plan.role)
    return [_install_unit(plan, command), *notes, "To keep it running when you log out, run `loginctl enable-linger`."]


def _start_in_desktop(plan: Plan, changed: bool) -> str:
    if not plan.start_now or (plan.role == "agent" and not _is_in_desktop()):
        return f"The {plan.role} starts at your next desktop login."
    earlier = processes.running([plan.role], "user")
    restarters, nothing = processes.run_as(_restarter(plan.role)), subprocess.DEVNULL
    if changed or not (earlier and restarters) or any(map(processes.is_outdated, earlier)):
        processes.end(restarters)
        processes.end(processes.running([plan.role], "user"))
        start_apart(_restarter(plan.role), stdin=nothing, stdout=nothing, stderr=nothing, cwd="/")
    return f"The {plan.role} is started, and starts at each desktop login."


def _install_unit(plan: Plan, command: list[str]) -> str:
    unit, link = _unit_and_link(plan.role, plan.scope)
    changed = put(unit, linux_files.service_unit(plan, command).encode())
    if not link.is_symlink():
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(Path("..", unit.name))
    when = "boot" if plan.scope == "system" else "login"
    if not _has_systemd(plan.scope):
        return f"systemd is not running here, so {unit.name} starts at the next {when}."
    _systemctl(plan.scope, "daemon-reload")
    if not plan.start_now:
        return f"{unit.name} starts at the next {when}."
    # A restart evicts jobs, so a roll-out that is merely repeated does without one.
    is_outdated = changed or any(map(processes.is_outdated, processes.running([plan.role], plan.scope)))
    _systemctl(plan.scope, "restart" if is_outdated else "start", unit.name)
    return f"{unit.name} is started, and starts at each {when}."


def _remove_unit(role: Role, scope: Scope) -> None:
    unit, link = _unit_and_link(role, scope)
    is_loaded = unit.exists() and _has_systemd(scope)
    if is_loaded:
        _systemctl(scope, "disable", "--now", unit.name)
    link.unlink(missing_ok=True)
    unit.unlink(missing_ok=True)
    if is_loaded:
        _systemctl(scope, "daemon-reload")
        _systemctl(scope, "reset-failed", unit.name, check=False)


def _unit_and_link(role: Role, scope: Scope) -> tuple[Path, Path]:
    folder = (machine_root() / "etc" if scope == "system" else platformdirs.user_config_path()) / "systemd" / scope
    return folder / UNITS[role], folder / f"{linux_files.wanted_by(scope)}.wants" / UNITS[role]


def _autostart_file(role: Role) -> Path:
    return platformdirs.user_config_path() / "autostart" / f"idlepool-{role}.desktop"


def _script(role: Role) -> Path:
    return Home.current().state / f"{role}-at-login.sh"


def _restarter(role: Role) -> list[str]:
    return ["/bin/sh", str(_script(role))]


def _remove_autostart(role: Role) -> None:
    processes.end(processes.run_as(_restarter(role)))
    _autostart_file(role).unlink(missing_ok=True)
    _script(role).unlink(missing_ok=True)


def _systemctl(scope: Scope, *arguments: str, check: bool = True) -> None:
    run("systemctl", f"--{scope}", "--no-ask-password", *arguments, check=check)


def _has_systemd(scope: Scope) -> bool:
    if not (machine_root() / "run/systemd/system").is_dir():
        return False
    return scope == "system" or run("systemctl", "--user", "show-environment", check=False).returncode == 0


def _is_live() -> bool:
    """Whether the running kernel is the installed system's, and not that of a host that builds an image."""
    with suppress(OSError):
        return os.path.samefile(machine_root(), "/proc/1/root")
    return False


def _is_in_desktop() -> bool:
    is_forwarded = "SSH_CONNECTION" in os.environ
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")) and not is_forwarded


def _has_desktop() -> bool:
    return _is_in_desktop() or any(machine_root().glob("usr/share/*sessions/*.desktop"))


def _allow_bubblewrap(root: Path) -> list[str]:
    """Where AppArmor is new enough to forbid it namespaces. Of two profiles for one program, neither would apply."""
    ours = root / _APPARMOR
    others = (path for path in ours.parent.glob("*") if path != ours and path.is_file())
    is_covered = any(re.search(rb"(?m)^[^#\n]*/bin/bwrap\s.*\{", path.read_bytes()) for path in others)
    if is_covered or not (ours.parent / "abi/4.0").exists():
        ours.unlink(missing_ok=True)
        return []
    put(ours, linux_files.APPARMOR_PROFILE.encode())
    is_enforced = _is_live() and Path("/sys/kernel/security/apparmor").exists()
    if is_enforced and (loaded := run("apparmor_parser", "--replace", str(ours), check=False)).returncode:
        return [f"AppArmor did not take {ours} ({loaded.stderr.strip()}). See `idlepool doctor`."]
    return []


def _prefix() -> list[str]:
    return [] if machine_root() == Path("/") else ["--prefix", str(machine_root())]


def _find_account(name: str) -> Account | None:
    with suppress(KeyError, FileNotFoundError):
        if not _prefix():
            entry = pwd.getpwnam(name)
            return Account(name, entry.pw_uid, entry.pw_gid)
        for fields in (line.split(":") for line in (machine_root() / "etc/passwd").read_text().splitlines()):
            if fields[0] == name:
                return Account(name, int(fields[2]), int(fields[3]))
    return None


def _add_account(name: str, folder: Path) -> Account:
    if _prefix():
        (machine_root() / "etc").mkdir(parents=True, exist_ok=True)
        for table in ("passwd", "group"):
            (machine_root() / "etc" / table).touch()
    shell = shutil.which("nologin", path="/usr/sbin:/sbin:/usr/bin") or "/bin/false"
    inside = Path("/", folder.relative_to(machine_root()))
    options = ("--system", "--user-group", "--no-create-home", f"--home-dir={inside}", f"--shell={shell}")
    run("useradd", *_prefix(), *options, name)
    account = _find_account(name)
    assert account
    return account
