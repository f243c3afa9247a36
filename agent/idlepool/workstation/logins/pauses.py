"""Each account's own pause of the system's agent. No I/O. The machine is paused for as long as the longest lasts."""

from collections.abc import Mapping

from msgspec import Struct

from idlepool.accounts import Account
from idlepool.workstation.logins.login import Roll, Source
from idlepool.workstation.pause import Pause


class AccountPause(Struct, frozen=True):
    name: str
    until: float | None
    logins: frozenset[str] = frozenset()
    """It ends with the last of these. An administrator's has none, and outlasts them all."""


Pauses = Mapping[Account, AccountPause]


def still_standing(pauses: Pauses, roll: Roll, now: float) -> dict[Account, AccountPause]:
    def stands(pause: AccountPause) -> bool:
        if pause.until is not None and pause.until <= now:
            return False
        return not pause.logins or roll.source is Source.NONE or any(each.key in pause.logins for each in roll.logins)

    return {account: pause for account, pause in pauses.items() if stands(pause)}


def combined(pauses: Pauses) -> Pause | None:
    ends = [pause.until for pause in pauses.values()]
    if not ends:
        return None
    return Pause(None if None in ends else max(filter(None, ends)))
