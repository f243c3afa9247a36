"""Who is logged in, on Windows: at the screen, switched away from, or over remote desktop."""

import sys
from functools import lru_cache

assert sys.platform == "win32"

import pywintypes
import win32security

from idlepool.accounts import Account, this_account
from idlepool.text import count_of
from idlepool.workstation.findings import Finding, Verdict
from idlepool.workstation.logins.login import Login
from idlepool.workstation.windows.session_states import SERVICES, Session, logins_among
from idlepool.workstation.windows.sessions import list_sessions, own_session_id


def list_logins() -> tuple[Login, ...]:
    """All of them. Nothing announces a change, so ask every second or two. May raise OSError."""
    try:
        return logins_among(list_sessions(), _account_of)
    except pywintypes.error as failure:
        raise OSError(0, failure.strerror, None, failure.winerror) from None


def this_login() -> str:
    return str(own_session_id())


def examine() -> list[Finding]:
    try:
        people = [login.id for login in list_logins() if not login.greeter]
    except OSError as failure:
        sentence = f"Who is logged in cannot be read ({failure})."
        return [Finding("Logins", Verdict.FAILS, sentence, "If this lasts, restart the machine.")]
    if own_session_id() != SERVICES and this_login() not in people:
        sentence = "Windows does not list this login, so someone at another screen may not be seen."
        return [Finding("Logins", Verdict.WEAK, sentence, "Run `idlepool pause` while others use this machine.")]
    return [Finding("Logins", Verdict.HOLDS, f"Windows lists {count_of(len(people), 'login')}.")]


def _account_of(session: Session) -> Account:
    if session.id == own_session_id():
        return this_account()
    name = f"{session.domain}\\{session.user}"
    try:
        return _look_up(name)
    except pywintypes.error:
        return name  # No tray is this account's, so its login counts as in use.


@lru_cache(maxsize=64)
def _look_up(name: str) -> str:
    """May wait for a domain controller."""
    return str(win32security.ConvertSidToStringSid(win32security.LookupAccountName("", name)[0]))
