"""What installing on Linux and on macOS have in common."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

assert sys.platform != "win32"

from idlepool.app.install import agents_home
from idlepool.app.install.plan import Plan, Role, Scope
from idlepool.durable import write_file
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.workstation.sandbox import wipe

_SYSTEM_FOLDERS = ("/usr/sbin", "/sbin", "/usr/bin", "/bin")


class Account(NamedTuple):
    name: str
    uid: int
    gid: int


def check_rights(scope: Scope) -> None:
    if scope == "system":
        if os.geteuid() != 0:
            raise UserError("only an administrator can do that for the whole machine", fix="Run it with sudo.")
        os.umask(0o022)  # Every login reads the policy and the autostart entry.
    elif os.geteuid() == 0 and os.environ.get("SUDO_USER", "root") != "root":
        raise UserError("under sudo, that would be for root alone", fix="Add --system, or run it without sudo.")


def run(*command: str, check: bool = True) -> "subprocess.CompletedProcess[str]":
    """A system tool. After a plain `su`, or under cron, PATH lacks their folders."""
    environment = {**os.environ, "PATH": os.pathsep.join([*os.get_exec_path(), *_SYSTEM_FOLDERS])}
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=environment)
    except FileNotFoundError:
        done = subprocess.CompletedProcess(command, 127, "", "it is not installed")
    if check and done.returncode:
        raise UserError(f"`{' '.join(command)}` failed: {done.stderr.strip() or done.stdout.strip()}")
    return done


def put(path: Path, content: bytes) -> bool:
    """Whether that changed it."""
    if path.is_file() and path.read_bytes() == content:
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    write_file(path, content, 0o644)
    return True


def prepare_system_folders(plan: Plan, account: Account, state: Path) -> None:
    _check_can_run(account, plan.program)
    _give(state, account, 0o700)
    if plan.role == "agent":
        Home.system().config.mkdir(parents=True, exist_ok=True)
        _give(Home.system().control_socket.parent, account, 0o755)


def _give(folder: Path, account: Account, mode: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    os.chown(folder, account.uid, account.gid)
    folder.chmod(mode)


def _check_can_run(account: Account, program: Sequence[str]) -> None:
    try:
        trial = [*program, "--version"]
        subprocess.run(
            trial, user=account.uid, group=account.gid, extra_groups=[], cwd="/", capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        raise UserError(
            f"the service's account cannot run {program[0]}",
            fix="Install idlepool where every account can read it, as `sudo pipx install --global` does.",
        ) from None


def users_command(plan: Plan) -> list[str]:
    """A home in a folder of its own is the one that starts at login, too."""
    home = Home.current()
    return [*(["/usr/bin/env", f"IDLEPOOL_HOME={home.state}"] if home.apart else []), *plan.command]


def how_to_invite(account: str | None) -> str:
    prefix = f"sudo -H -u {account} " if account else ""
    return f"To invite a workstation, run `{prefix}idlepool invite --machine`; for a person, `--user NAME`."


def clear_manager(folder: Path, purge: bool) -> list[str]:
    if purge:
        wipe(folder)
    return [f"The pool and its queue are kept in {folder}."] if folder.exists() else []


def clear_users(role: Role, purge: bool) -> list[str]:
    home = Home.current()
    for name in (f"{role}.log", f"{role}.log.1"):
        (home.state / name).unlink(missing_ok=True)
    if role == "agent":
        return agents_home.clear(home, purge=purge)
    if purge and home.manager_folder.exists():
        home.credentials_file.unlink(missing_ok=True)  # They are for the pool that ends here.
    return clear_manager(home.manager_folder, purge)
