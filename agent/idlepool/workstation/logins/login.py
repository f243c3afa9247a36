"""Who is logged in, as the operating system tells it."""

from enum import StrEnum
from typing import NamedTuple

from idlepool.accounts import Account


class Login(NamedTuple):
    id: str
    account: Account
    name: str
    graphical: bool = True
    gets_input: bool = True
    """In front at a local screen, or remote. False once another login has been switched to."""
    locked: bool = False
    greeter: bool = False
    """A login prompt, and no person."""
    began: int = 0

    @property
    def key(self) -> str:
        """Unlike the id, not used again after a restart of the machine."""
        return f"{self.id}@{self.began}"


class Source(StrEnum):
    LOGIND = "logind"
    UTMP = "utmp"
    """Programs write to it as they please, so a login may be missing."""
    SYSTEM = "the system"
    """Windows' or macOS's own list."""
    NONE = "none"


class Roll(NamedTuple):
    source: Source
    logins: tuple[Login, ...] = ()
    fault: str = ""

    @property
    def is_complete(self) -> bool:
        return self.source in (Source.LOGIND, Source.SYSTEM) and not self.fault

    def of(self, account: Account) -> list[Login]:
        return [login for login in self.logins if login.account == account and not login.greeter]
