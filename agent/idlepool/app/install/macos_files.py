"""The property lists that a macOS install puts in place. Their keys are those of launchd.plist(5)."""

import plistlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from idlepool.app.install.plan import Role
from idlepool.errors import UserError
from idlepool.relaunch import LOG_VARIABLE

Part = Literal["agent", "manager", "tray"]
ACCOUNTS: dict[Role, str] = {"agent": "_idlepool", "manager": "_idlepool_manager"}
_ROLE_ACCOUNT_IDS = range(499, 449, -1)
"""What sysadminctl allows a role account. Upgrades of macOS take lower numbers for Apple's own."""


def label(part: Part) -> str:
    return f"org.idlepool.{part}"


def launchd_plist(part: Part, command: Sequence[str], log: Path | None, account: str | None = None) -> bytes:
    """With an account, a LaunchDaemon. Without, a LaunchAgent."""
    job: dict[str, object] = {
        "Label": label(part),
        "ProgramArguments": list(command),
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ExitTimeOut": 20,
        # Any other type is throttled, and a freeze must not wait. Each job is put in the background by itself.
        "ProcessType": "Interactive",
    }
    if log:
        job["StandardErrorPath"] = str(log)
        job["EnvironmentVariables"] = {LOG_VARIABLE: str(log)}
    if account:
        job |= {"UserName": account, "GroupName": account}
    else:
        job["LimitLoadToSessionType"] = "Aqua"
    return plistlib.dumps(job)


def free_id(taken: Collection[int]) -> int:
    for number in _ROLE_ACCOUNT_IDS:
        if number not in taken:
            return number
    raise UserError("every account number from 450 to 499 is taken", fix="Delete a role account that is not in use.")


def account_records(name: str, number: int, folder: Path) -> list[tuple[str, str, str]]:
    """For `dscl . -create`. UniqueID is last, so an account that is half made does not count as there."""
    group = {"PrimaryGroupID": str(number), "Password": "*"}
    user = {**group, "RealName": "idlepool", "UserShell": "/usr/bin/false", "NFSHomeDirectory": str(folder)}
    user |= {"IsHidden": "1", "UniqueID": str(number)}
    return [(f"/{kind}/{name}", *pair) for kind, keys in (("Groups", group), ("Users", user)) for pair in keys.items()]
