"""Installing on macOS: LaunchAgents for logins, and LaunchDaemons under accounts of their own."""

import os
import sys
import time
from pathlib import Path

assert sys.platform != "win32"

from idlepool.app.install import agents_home, macos_files, posix, processes
from idlepool.app.install.macos_files import ACCOUNTS, Part, label, launchd_plist
from idlepool.app.install.plan import Plan, Role, Scope
from idlepool.app.install.posix import Account, put, run
from idlepool.durable import private_folder
from idlepool.home import Home, machine_root
from idlepool.workstation.sandbox import wipe

_MANAGERS_HOME = "private/var/db/idlepool-manager"
_UNLOAD_SECONDS = 25


def install(plan: Plan) -> list[str]:
    posix.check_rights(plan.scope)
    plist = _plist(plan.role, plan.scope)
    if plan.scope == "user":
        home, account, command = Home.current(), None, posix.users_command(plan)
        state = private_folder(home.state)
    else:
        home, account, command = Home.system(), ACCOUNTS[plan.role], plan.command
        state = home.state if plan.role == "agent" else machine_root() / _MANAGERS_HOME
        posix.prepare_system_folders(plan, _account(account, state), state)
    notes = agents_home.settle(plan, home) if plan.role == "agent" else [posix.how_to_invite(account)]
    changed = put(plist, launchd_plist(plan.role, command, state / f"{plan.role}.log", account))
    has_trays = (plan.role, plan.scope) == ("agent", "system")
    if has_trays:
        put(_plist("tray", "system"), launchd_plist("tray", [*plan.program, "tray"], None))
    domain = _domain(plan.scope)
    if not plan.start_now or not _exists(domain):
        return [f"It starts at the next {'boot' if account else 'login'}.", *notes]
    if changed or any(map(processes.is_outdated, processes.running([plan.role], plan.scope))):
        _unload(domain, plan.role)
    _start(domain, plan.role, plist)
    for desktop in _desktops() if has_trays else ():
        _start(desktop, "tray", _plist("tray", "system"))
    return [f"It is started, and starts at each {'boot' if account else 'login'}.", *notes]


def uninstall(role: Role, scope: Scope, purge: bool) -> list[str]:
    posix.check_rights(scope)
    _plist(role, scope).unlink(missing_ok=True)
    _unload(_domain(scope), role)
    if scope == "user":
        processes.end_all(role, scope)
        return posix.clear_users(role, purge)
    if role == "agent":
        _plist("tray", scope).unlink(missing_ok=True)
        for desktop in _desktops():
            _unload(desktop, "tray")
        processes.end_all(role, scope)
        wipe(Home.system().control_socket.parent)
        notes = agents_home.clear(Home.system(), purge=purge)
    else:
        processes.end_all(role, scope, ACCOUNTS[role])
        notes = posix.clear_manager(machine_root() / _MANAGERS_HOME, purge)
    for kind in ("Users", "Groups") if purge else ():
        # Without Full Disk Access, macOS refuses even root.
        if ACCOUNTS[role] in _numbers(kind) and _dscl("-delete", f"/{kind}/{ACCOUNTS[role]}", check=False) is None:
            notes.append(f"macOS would not delete /{kind}/{ACCOUNTS[role]}. It cannot log in, and owns nothing.")
    return notes


def _plist(part: Part, scope: Scope) -> Path:
    kind = "LaunchDaemons" if scope == "system" and part != "tray" else "LaunchAgents"
    return (machine_root() if scope == "system" else Path.home()) / "Library" / kind / f"{label(part)}.plist"


def _domain(scope: Scope) -> str:
    return "system" if scope == "system" else f"gui/{os.getuid()}"


def _desktops() -> list[str]:
    domains = (f"gui/{number}" for number in set(_numbers("Users").values()) | _console_user() if number >= 500)
    return [domain for domain in domains if _exists(domain)]


def _console_user() -> set[int]:
    """A network account is not among the local ones."""
    console = machine_root() / "dev/console"
    return {console.stat().st_uid} if console.exists() else set()


def _exists(target: str) -> bool:
    return run("launchctl", "print", target, check=False).returncode == 0


def _start(domain: str, part: Part, plist: Path) -> None:
    if _exists(service := f"{domain}/{label(part)}"):
        run("launchctl", "kickstart", service)
    else:
        run("launchctl", "enable", service)
        run("launchctl", "bootstrap", domain, str(plist))


def _unload(domain: str, part: Part) -> None:
    """`bootout` may return before the service has gone, and until it has, `bootstrap` fails."""
    service, deadline = f"{domain}/{label(part)}", time.monotonic() + _UNLOAD_SECONDS
    run("launchctl", "bootout", service, check=False)
    while _exists(service) and time.monotonic() < deadline:
        time.sleep(0.2)


def _account(name: str, folder: Path) -> Account:
    users, groups = _numbers("Users"), _numbers("Groups")
    if name in users:
        return Account(name, users[name], groups.get(name, users[name]))
    number = macos_files.free_id({*users.values(), *groups.values()})
    for record in macos_files.account_records(name, number, folder):
        _dscl("-create", *record)
    return Account(name, number, number)


def _numbers(kind: str) -> dict[str, int]:
    listing = _dscl("-list", f"/{kind}", "UniqueID" if kind == "Users" else "PrimaryGroupID") or ""
    rows = (line.rpartition(" ") for line in listing.splitlines())
    return {name.strip(): int(number) for name, _, number in rows if number.isdigit()}


def _dscl(*arguments: str, check: bool = True) -> str | None:
    done = run("dscl", ".", *arguments, check=check)
    return None if done.returncode else done.stdout
