"""What the state of a Windows session means for the owner's presence. No I/O."""

from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import NamedTuple

from idlepool.accounts import Account
from idlepool.workstation.logins.login import Login

SERVICES = 0
"""The session that has no screen."""


class State(IntEnum):
    """Of WTS_CONNECTSTATE_CLASS. The rest are those of listeners, and of sessions that are starting or ending."""

    ACTIVE = 0
    CONNECTED = 1
    SHADOWING = 3
    DISCONNECTED = 4


class Session(NamedTuple):
    id: int
    state: int
    user: str = ""
    domain: str = ""
    locked: bool = False
    began: int = 0

    @property
    def is_hidden(self) -> bool:
        """Locked, switched away from, or left behind by a remote desktop."""
        return self.locked or self.state == State.DISCONNECTED


def logins_among(sessions: Iterable[Session], account_of: Callable[[Session], Account]) -> tuple[Login, ...]:
    logins = []
    for session in sessions:
        if session.id == SERVICES:
            continue
        if session.user:
            gets_input = session.state != State.DISCONNECTED
            login = Login(str(session.id), account_of(session), session.user, gets_input=gets_input)
            logins.append(login._replace(locked=session.is_hidden, began=session.began))
        elif session.state in (State.ACTIVE, State.CONNECTED):
            logins.append(Login(str(session.id), "", "", greeter=True))
    return tuple(logins)
