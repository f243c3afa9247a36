"""Ends a daemon whose event loop has stopped answering, so that whatever started it starts another.

A thread asks the loop at each look, and counts the looks that find no answer. It counts looks and not seconds, since
time in which the machine slept or the whole process was held is then no time at all. Code that sticks while it holds
the interpreter stops that thread too, so each look also puts off two backstops: systemd's watchdog and an alarm.
"""

import asyncio
import faulthandler
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

log = logging.getLogger(__name__)

LOOK_SECONDS = 10.0
PATIENCE_IN_LOOKS = {"agent": 2, "manager": 30}
"""An agent's jobs run on while it is stuck. A manager need only be back before a lease is out."""
HUNG = 70
_PACE_AT_EASE = 2.5
_LOOKS_TO_THE_BACKSTOP = 4
_LOOKS_AT_A_SLOW_DISK = 360
_LAST_WORDS_SECONDS = 2

_writing = threading.Event()
_pace = 1.0


@cache
def claim_systemd() -> str:
    """Where it listens, if it started us. Call this before starting a child, which would think the same of itself."""
    return os.environ.pop("NOTIFY_SOCKET", "")


def backstop_seconds(role: str) -> float:
    return (PATIENCE_IN_LOOKS[role] + _LOOKS_TO_THE_BACKSTOP) * LOOK_SECONDS


def set_at_ease(is_at_ease: bool) -> None:
    """An agent with no job can harm nobody, and should cost next to nothing, so it is looked at less often."""
    global _pace
    _pace = _PACE_AT_EASE if is_at_ease else 1


@contextmanager
def waiting_for_the_disk() -> Iterator[None]:
    """A restart would not make the disk faster, so the loop is given an hour."""
    _writing.set()
    try:
        yield
    finally:
        _writing.clear()


@contextmanager
def watched(role: str) -> Iterator[None]:
    """Watches the running loop. What comes before, such as a migration, may take as long as it likes."""
    watchdog = _Watchdog(role, asyncio.get_running_loop())
    _tell_systemd(b"READY=1")
    watchdog.start()
    try:
        yield
    finally:
        watchdog.dismissed.set()


class _Watchdog(threading.Thread):
    def __init__(self, role: str, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(name="watchdog", daemon=True)
        self._role, self._loop = role, loop
        self._answered = True
        self.dismissed = threading.Event()
        self._has_alarm = not os.isatty(0)  # Ctrl-Z would set it off.
        self._set_alarm(backstop_seconds(role))
        if sys.platform != "win32" and sys.__stderr__:
            faulthandler.register(signal.SIGALRM, sys.__stderr__, chain=True)

    def run(self) -> None:
        missed = excused = 0
        while True:
            if self._answered:
                self._answered, missed, excused = False, 0, 0
                with suppress(RuntimeError):  # The loop has closed.
                    self._loop.call_soon_threadsafe(self._answer)
            elif _writing.is_set() and excused < _LOOKS_AT_A_SLOW_DISK:
                excused += 1
            elif (missed := missed + 1) >= PATIENCE_IN_LOOKS[self._role]:
                self._end_the_process()
            _tell_systemd(b"WATCHDOG=1")
            self._set_alarm(backstop_seconds(self._role))
            if self.dismissed.wait(LOOK_SECONDS * _pace):
                self._set_alarm(0)
                return

    def _answer(self) -> None:
        self._answered = True

    def _set_alarm(self, seconds: float) -> None:
        """Its clock stands still during sleep."""
        if sys.platform != "win32" and self._has_alarm:
            signal.setitimer(signal.ITIMER_REAL, seconds)

    def _end_the_process(self) -> None:
        # Aside, since the log may be the very thing that is stuck.
        speaker = threading.Thread(target=self._say_where, daemon=True)
        try:
            speaker.start()
            speaker.join(_LAST_WORDS_SECONDS)
        finally:
            os._exit(HUNG)

    def _say_where(self) -> None:
        log.error("The %s has stopped answering, so it is ending itself. Its threads were here:", self._role)
        for handler in logging.getLogger().handlers or [logging.StreamHandler()]:
            if isinstance(handler, logging.StreamHandler):
                faulthandler.dump_traceback(handler.stream)


def _tell_systemd(news: bytes) -> None:
    """See sd_notify(3)."""
    if sys.platform == "linux" and (address := claim_systemd()):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
            line.settimeout(LOOK_SECONDS)
            line.sendto(news, "\0" + address[1:] if address.startswith("@") else address)
