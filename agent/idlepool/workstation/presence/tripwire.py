"""A second pair of eyes while jobs run: pynput's input hooks, for systems that cannot say at once when input comes.

It can miss input while looking alive, so it only ever says that the owner is there, never that they are away.
"""

import importlib.util
import logging
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

_log = logging.getLogger(__name__)


class Tripwire:
    """Hooks are set and removed on a thread of their own, since either can block on the X server."""

    def __init__(self, trip: Callable[[], None]) -> None:
        self._trip = trip
        self._armed = False
        self._closed = False
        self._changed = threading.Event()

    def start(self) -> None:
        if importlib.util.find_spec("pynput"):
            threading.Thread(target=self._run, name="presence-tripwire", daemon=True).start()

    def set_armed(self, armed: bool) -> None:
        if armed != self._armed:
            self._armed = armed
            self._changed.set()

    def close(self) -> None:
        self._closed = True
        self._changed.set()

    def _run(self) -> None:
        while not self._closed:
            with ExitStack() as hooks:
                if self._armed:
                    try:
                        self._set_hooks(hooks)
                    except Exception as error:
                        _log.debug("pynput cannot listen: %s", error)
                self._changed.wait()
                self._changed.clear()

    def _set_hooks(self, hooks: ExitStack) -> None:
        from pynput import keyboard, mouse

        def tripped(*_what_and_where: object) -> None:
            self._trip()

        for listener in (
            mouse.Listener(on_move=tripped, on_click=tripped, on_scroll=tripped),
            keyboard.Listener(on_press=tripped),
        ):
            hooks.callback(_stop, listener)
            _start(listener)


def _start(listener: Any) -> None:
    listen = listener.run

    def listen_until_cut_off() -> None:
        # When its connection ends, pynput prints a traceback; if that is early, it leaves `wait` waiting for ever.
        with suppress(Exception):
            listen()
        listener._mark_ready()

    listener.run = listen_until_cut_off
    listener.start()
    listener.wait()


def _stop(listener: Any) -> None:
    """On X11, pynput's own `stop` takes effect at the next input.

    A night of jobs would pile up listeners until the server refused new clients, so cut their connections.
    """
    displays = [getattr(listener, name) for name in ("_display_record", "_display_stop") if hasattr(listener, name)]
    with suppress(Exception):
        listener.stop()
    for display in displays:
        with suppress(OSError):
            display.display.socket.shutdown(socket.SHUT_RDWR)
    threading.Thread.join(listener, timeout=1)
    for display in displays:
        display.display.socket.close()
