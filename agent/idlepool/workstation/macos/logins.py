"""Who is logged in to this Mac: at the console, switched away from, by Screen Sharing or over ssh."""

import pwd
import sys
from contextlib import suppress
from functools import lru_cache

import psutil

from idlepool.text import count_of
from idlepool.workstation.findings import Finding, Verdict
from idlepool.workstation.logins.login import Login
from idlepool.workstation.macos.meanings import login_of
from idlepool.workstation.macos.native import desktop
from idlepool.workstation.macos.trying import tried

assert sys.platform != "win32"

_SHARING_SERVER = "screensharingd"  # launchd starts it when a viewer connects.


def list_logins() -> tuple[Login, ...]:
    """All of them. Nothing announces a change, so ask every second or two. May raise OSError."""
    sessions = desktop.console_sessions()
    is_shared = len(sessions) > 1 and any(
        each.info["name"] == _SHARING_SERVER for each in psutil.process_iter(["name"])
    )
    remote = [
        Login(each.terminal or "", _account_of(each.name), each.name, graphical=False, began=int(each.started))
        for each in psutil.users()
        if each.host
    ]
    return (*(login_of(each, screen_is_shared=is_shared) for each in sessions), *remote)


def this_login() -> str:
    """Empty if unknown, which stands for any desktop of this account's."""
    with suppress(OSError):
        return login_of(desktop.own_session() or {}, screen_is_shared=False).id
    return ""


def examine() -> list[Finding]:
    def count() -> str:
        return f"macOS lists {count_of(sum(not each.greeter for each in list_logins()), 'login')}."

    return [tried("Logins", count, Verdict.FAILS, "If this lasts, restart the Mac.")]


@lru_cache(maxsize=64)
def _account_of(name: str) -> int:
    try:
        return pwd.getpwnam(name).pw_uid
    except KeyError:
        return -1
