"""The sensors of an agent that has no screen: load, terminals and whatever else belongs to the whole machine."""

import os
import socket
import sys

assert sys.platform == "linux"

from idlepool import clock
from idlepool.workstation.presence.monitor import Monitor
from idlepool.workstation.presence.reading import Presence
from idlepool.workstation.presence.signs import SignReader


def screenless_presence() -> Presence:
    return Monitor(_Untouched(), SignReader(os.environ))


class _Untouched:
    """A screen whose last input was the agent's start: what came before that is unknown."""

    source = ""
    sees_inhibitors = kept_awake = False

    def __init__(self) -> None:
        self._since = clock.steady()

    def connect(self) -> None:
        pass

    def idle_seconds(self) -> float:
        return clock.steady() - self._since

    def set_alarm(self, armed: bool) -> None:
        pass

    def await_input(self, bell: socket.socket) -> bool:
        bell.recv(1, socket.MSG_PEEK)
        return False

    def interrupt(self) -> None:
        pass

    def disconnect(self) -> None:
        pass
