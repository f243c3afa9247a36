"""Keyboard, mouse, pen and touch in this login, at the machine or over remote desktop."""

import select
import socket
import sys

assert sys.platform == "win32"

import pywintypes
import win32api

from idlepool import clock
from idlepool.workstation.presence.screen import WITHOUT_A_SCREEN, ScreenFault
from idlepool.workstation.windows.input_counter import InputCounter
from idlepool.workstation.windows.session_states import SERVICES
from idlepool.workstation.windows.sessions import own_session_id

# Also with the tripwire on: its hooks see nothing of the lock screen, or of a program run as administrator.
_POLL_SECONDS = 0.05


class LastInput:
    source = "Windows' record of the last input"
    sees_inhibitors = kept_awake = False

    def __init__(self) -> None:
        self._counter = InputCounter()
        self._armed = False

    def connect(self) -> None:
        if own_session_id() == SERVICES:
            raise ScreenFault(f"A service, a scheduled task or an ssh login cannot see the screen. {WITHOUT_A_SCREEN}")

    def idle_seconds(self) -> float:
        self._saw_input()
        return clock.steady() - self._counter.input_at

    def set_alarm(self, armed: bool) -> None:
        self._armed = armed

    def await_input(self, bell: socket.socket) -> bool:
        while not select.select([bell], [], [], _POLL_SECONDS if self._armed else None)[0]:
            if self._saw_input():
                return True
        return False

    def interrupt(self) -> None:
        """No call here waits for another program."""

    def disconnect(self) -> None:
        pass

    def _saw_input(self) -> bool:
        try:
            return self._counter.saw_input(win32api.GetLastInputInfo(), win32api.GetTickCount(), clock.steady())
        except pywintypes.error as failure:
            raise ScreenFault(
                f"Windows does not say when the last input was (error {failure.winerror}). Sign out and in again."
            ) from None


class NoScreen(LastInput):
    """A service's, whose last input was its start: what came before that is unknown."""

    def connect(self) -> None:
        pass

    def _saw_input(self) -> bool:
        return self._counter.saw_input(0, 0, clock.steady())

    def set_alarm(self, armed: bool) -> None:
        pass
