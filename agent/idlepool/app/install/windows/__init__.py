"""Installing on Windows: for one user, a program that starts at login; for all, a service."""

import ctypes
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

assert sys.platform == "win32"

import pywintypes
import win32api

from idlepool.accounts import ADMINISTRATORS
from idlepool.app import restarting
from idlepool.app.install import agents_home, processes
from idlepool.app.install.plan import Plan, Role, Scope
from idlepool.app.install.windows import firewall, folders, registry, services, trays
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.relaunch import module_command, start_apart
from idlepool.workstation.sandbox import wipe

NAMES: dict[Role, str] = {"agent": "idlepool", "manager": "idlepool-manager"}
"""Of the service, and of the entry that starts at login."""
_DESCRIPTIONS: dict[Role, str] = {
    "agent": "Runs a pool's jobs while nobody is using this computer.",
    "manager": "Keeps a pool's queue, and hands its jobs to idle computers.",
}
_INVITE = "`idlepool invite --machine`; for a person, `--user NAME`."


def install(plan: Plan) -> list[str]:
    with _with_rights(plan.scope):
        return _install_for_system(plan) if plan.scope == "system" else _install_for_user(plan)


def uninstall(role: Role, scope: Scope, purge: bool) -> list[str]:
    with _with_rights(scope):
        home = _home_of(role, scope)
        registry.forget_at_login(scope, NAMES[role])
        stop(role, scope)
        if scope == "system":
            services.remove(NAMES[role])
            firewall.close_for(NAMES[role])
        if role == "agent":
            if home.public:
                wipe(home.public)
            return agents_home.clear(home, purge=purge)
        if purge and home.manager_folder.exists():
            home.credentials_file.unlink(missing_ok=True)  # They are for the pool that ends here.
            wipe(home.state if scope == "system" else home.manager_folder)
        return [f"The pool and its queue are kept in {home.manager_folder}."] if home.manager_folder.exists() else []


def stop(role: Role, scope: Scope) -> None:
    """Windows has no gentle signal, so an agent is first asked to send its jobs away."""
    if scope == "system":
        services.stop(NAMES[role])
    else:
        processes.end(processes.run_as([restarting.MODULE, role]))
    if role == "agent":
        agents_home.stop_agent(_home_of(role, scope))
    if role == "agent" or scope == "user":
        processes.end_all(role, scope)


def installed_command(role: Role, scope: Scope) -> str:
    return services.command_of(NAMES[role]) if scope == "system" else registry.started_at_login(scope, NAMES[role])


def _install_for_user(plan: Plan) -> list[str]:
    home = _home_of(plan.role, "user")
    if home.apart:
        raise UserError("only the usual home can start at login", fix="Unset IDLEPOOL_HOME, and try again.")
    notes = agents_home.settle(plan, home) if plan.role == "agent" else [f"To invite a workstation, run {_INVITE}"]
    if plan.role == "manager":
        notes.append("Windows Firewall lets other computers in only if an administrator agrees. `--system` sees to it.")
    command = module_command(restarting.MODULE, plan.role)
    changed = installed_command(plan.role, "user") != subprocess.list2cmdline(command)
    registry.start_at_login("user", NAMES[plan.role], command)
    if not plan.start_now:
        return [f"The {plan.role} starts at your next login.", *notes]
    earlier = processes.running([plan.role], "user")
    if changed or not (earlier and processes.run_as(command[-2:])) or any(map(processes.is_outdated, earlier)):
        stop(plan.role, "user")
        no_streams = subprocess.STARTUPINFO(dwFlags=subprocess.STARTF_USESTDHANDLES)  # As at a login.
        start_apart(command, cwd=win32api.GetSystemDirectory(), startupinfo=no_streams)
    return [f"The {plan.role} is started, and starts at each login.", *notes]


def _install_for_system(plan: Plan) -> list[str]:
    name, home = NAMES[plan.role], _home_of(plan.role, "system")
    account, tray = services.sid_of(name), [*plan.program, "tray"]
    command = module_command("idlepool.app.windows_service", name, plan.role, home.config)
    if Path(command[0]).is_relative_to(Path.home().parent):
        fix = "Use the setup program, or a Python that is installed for all users."
        raise UserError("a service must not run from a user's own folder", file=command[0], fix=fix)
    if home.public:
        folders.claim(home.config, ADMINISTRATORS, others_may_read=True)
        folders.claim(home.state, account)
        folders.claim(home.public, account, others_may_read=True)
        notes = agents_home.settle(plan, home)
        folders.pass_down(home.state, but=home.scratch_folder)
        registry.start_at_login("system", name, tray)
    else:
        folders.claim(home.state, account)
        notes = [f"To invite a workstation, as administrator set IDLEPOOL_HOME to {home.state} and run {_INVITE}"]
        if not firewall.open_for(name):
            notes.append("Windows Firewall took no rule. If another firewall is in use, open the manager's port in it.")
    if services.command_of(name) != subprocess.list2cmdline(command) or services.is_outdated(name):
        services.stop(name)
    services.register(name, f"idlepool {plan.role}", _DESCRIPTIONS[plan.role], command)
    if not plan.start_now:
        return [f"The service {name} starts at the next boot.", *notes]
    services.start(name)
    if home.public and not processes.running(["tray"], "system") and not trays.start_in_logins(tray):
        notes.append("Each login shows the icon from its next start. One that is open now counts as in use till then.")
    return [f"The service {name} is started, and starts at each boot.", *notes]


def _home_of(role: Role, scope: Scope) -> Home:
    if scope == "user":
        return Home.current()
    return Home.system() if role == "agent" else Home.at(Home.system().config.with_name(NAMES[role]))


@contextmanager
def _with_rights(scope: Scope) -> Iterator[None]:
    if scope == "system" and not ctypes.windll.shell32.IsUserAnAdmin():
        fix = "Open a terminal with Run as administrator."
        raise UserError("only an administrator can do that for the whole machine", fix=fix)
    try:
        yield
    except pywintypes.error as failure:
        raise UserError(f"Windows refused {failure.funcname}: {failure.strerror}") from None
