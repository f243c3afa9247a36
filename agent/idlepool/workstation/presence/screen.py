"""What a source of screen idle time provides, and the thread that keeps asking one."""

import logging
import socket
import threading
from contextlib import suppress
from typing import Protocol

WITHOUT_A_SCREEN = "Start idlepool from this machine's desktop or, if it has none, run `idlepool policy use dedicated`."
HUNG_FAULT = "The screen does not answer when asked for its idle time. If this lasts, log out and in again."

_log = logging.getLogger(__name__)


class ScreenFault(Exception):
    """Its text tells the owner the cause and what to do."""


class NoIdleSource(Exception):
    """The screen is there, but has to be asked in another way."""


class Screen(Protocol):
    """Any call but `interrupt` may block for ever or raise ScreenFault."""

    @property
    def source(self) -> str:
        """What is being read, in words."""

    @property
    def sees_inhibitors(self) -> bool: ...

    @property
    def kept_awake(self) -> bool:
        """At the last `idle_seconds`, a program was keeping the screen from idling."""

    def connect(self) -> None: ...

    def idle_seconds(self) -> float: ...

    def set_alarm(self, armed: bool) -> None: ...

    def await_input(self, bell: socket.socket) -> bool:
        """True when the armed alarm goes off, False when `bell` is readable."""

    def interrupt(self) -> None:
        """From another thread: make the blocked call fail."""

    def disconnect(self) -> None: ...


class ScreenObserver(Protocol):
    def screen_answered(self, idle_seconds: float, kept_awake: bool) -> None: ...

    def screen_failed(self, fault: str) -> None: ...

    def input_arrived(self) -> None: ...


class ScreenWatcher:
    """Keeps a screen's blocking calls on a thread of their own. Each `ask` after a fault connects again."""

    def __init__(self, screen: Screen, observer: ScreenObserver) -> None:
        self._screen = screen
        self._observer = observer
        self._armed = False
        self._closed = False
        self._button, self._bell = socket.socketpair()
        self._button.setblocking(False)
        self._thread = threading.Thread(target=self._run, name="presence-screen", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def ask(self) -> None:
        with suppress(OSError):
            self._button.send(b"?")

    def set_alarm(self, armed: bool) -> None:
        """Takes effect at the next question."""
        self._armed = armed

    def close(self) -> None:
        self._closed = True
        self._button.close()
        self._screen.interrupt()
        if self._thread.ident is None:
            self._bell.close()

    def _run(self) -> None:
        with self._bell:
            while not self._closed:
                try:
                    self._follow()
                except ScreenFault as fault:
                    self._observer.screen_failed(str(fault))
                except Exception as error:
                    _log.debug("the screen sensor failed", exc_info=True)
                    self._observer.screen_failed(
                        f"The screen's idle time cannot be read ({error!r}). If this lasts, log out and in again."
                    )
                finally:
                    self._screen.disconnect()
                self._await_question()

    def _follow(self) -> None:
        self._screen.connect()
        while not self._closed:
            # In this order, input is either in the answer or sets off the alarm.
            self._screen.set_alarm(self._armed)
            self._observer.screen_answered(self._screen.idle_seconds(), self._screen.kept_awake)
            while self._screen.await_input(self._bell):
                self._observer.input_arrived()
            self._await_question()

    def _await_question(self) -> None:
        with suppress(ConnectionError):
            self._bell.recv(4096)
