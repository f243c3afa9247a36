"""What macOS's answers mean. No I/O. A key that is missing is read in the way that favours the owner."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from idlepool.workstation.conditions.battery import Charge
from idlepool.workstation.logins.login import Login

Record = Mapping[str, Any]

_DISPLAY_ASSERTIONS = ("PreventUserIdleDisplaySleep", "NoDisplaySleepAssertion")
_FIRST_PERSONS_ACCOUNT = 500
# A Mac names no temperature. These have the effect that each level calls for, under the usual MaxTemperature of 85.
_CELSIUS_FOR_PRESSURE = {0: 20.0, 1: 85.0}
_TOO_HOT_FOR_ANY_POLICY = 130.0


def keeps_display_awake(assertions: Mapping[int, Iterable[Record]], own_pid: int) -> bool:
    """As a film, a call or a presentation does. Music and downloads hold off only system sleep."""
    return any(
        (each.get("AssertionTrueType") in _DISPLAY_ASSERTIONS or each.get("AssertType") in _DISPLAY_ASSERTIONS)
        and each.get("AssertLevel") != 0
        for pid, held in assertions.items()
        if pid != own_pid
        for each in held
    )


def login_of(session: Record, *, screen_is_shared: bool) -> Login:
    """From IOConsoleUsers. Screen Sharing can give input to a login that is not at the console."""
    account = session.get("kCGSSessionUserIDKey", -1)
    is_greeter = 0 <= account < _FIRST_PERSONS_ACCOUNT and session.get("kCGSessionLoginDoneKey") is False
    return Login(
        id=str(session.get("kCGSSessionAuditIDKey", "")),
        account=account,
        name=session.get("kCGSSessionUserNameKey") or "someone",
        gets_input=session.get("kCGSSessionOnConsoleKey") is not False or screen_is_shared,
        locked=session.get("CGSSessionScreenIsLocked") is True,
        greeter=is_greeter,
    )


def is_locked(sessions: Iterable[Record], account: int) -> bool:
    logins = [login_of(each, screen_is_shared=False) for each in sessions]
    return min((login.locked for login in logins if login.account == account), default=False)


def charge_of(sources: Iterable[Record]) -> Charge | None:
    """None with no battery of the Mac's own. A UPS is not one."""
    for source in sources:
        if source.get("Type") == "InternalBattery" and source.get("Is Present") is not False:
            percent = 100 * (source.get("Current Capacity") or 0) / (source.get("Max Capacity") or 100)
            return Charge(min(percent, 100), plugged_in=source.get("Power Source State") == "AC Power")
    return None


def celsius_for(thermal_pressure: int) -> float:
    return _CELSIUS_FOR_PRESSURE.get(thermal_pressure, _TOO_HOT_FOR_ANY_POLICY)


def sleep_timer_seconds(pmset_custom: str) -> int | None:
    """On mains, from `pmset -g custom`. 0 is never, and None unknown. A Mac never sleeps before its display."""
    section = re.search(r"^AC Power:\n((?: .*\n?)*)", pmset_custom, re.MULTILINE)
    minutes = dict(re.findall(r"^ (sleep|displaysleep) +(\d+)", section[1] if section else "", re.MULTILINE))
    if "sleep" not in minutes:
        return None
    values = [int(each) for each in minutes.values()]
    return 60 * max(values) if all(values) else 0
