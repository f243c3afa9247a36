"""The X server's idle counter (MIT-SCREEN-SAVER), and an alarm that the server sounds when input resets it."""

import select
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from Xlib import error
from Xlib.ext import screensaver
from Xlib.protocol import display, request

from idlepool.workstation.presence import x11_sync
from idlepool.workstation.presence.screen import WAYLAND_FAULT, WITHOUT_A_SCREEN, ScreenFault
from idlepool.workstation.presence.sightings import QUIET_SECONDS


class _Connection(display.Display):  # type: ignore[misc]
    """Xlib's protocol layer alone, without the keymap and the dozen extensions that its Display loads.

    It is made first and opened later, so that another thread can reach the socket of a handshake that hangs.
    """

    def __init__(self) -> None:
        self.socket: socket.socket | None = None
        self.resource_classes: dict[str, type] = {}
        # Xlib shares this table between connections, but each server numbers its extensions' events differently.
        self.event_classes: dict[int, type] = {}

    def open(self, name: str) -> None:
        # Without "unix", Xlib would go on to try TCP.
        super().__init__(f"unix{name}")


class X11Screen:
    def __init__(self, name: str) -> None:
        self._name = name
        self._connection = _Connection()
        self._saver_opcode = self._sync_opcode = self._alarm_event = self._idle_counter = 0
        self._alarm: int | None = None

    def connect(self) -> None:
        self._connection, self._alarm = _Connection(), None
        with self._faults_in_words():
            self._connection.open(self._name)
            if request.QueryExtension(display=self._connection, name="XWAYLAND").present:
                raise ScreenFault(WAYLAND_FAULT)
            self._saver_opcode = self._extension(screensaver.extname).major_opcode
            sync = self._extension(x11_sync.EXTENSION)
            self._sync_opcode = sync.major_opcode
            self._alarm_event = sync.first_event + x11_sync.ALARM_EVENT_OFFSET
            self._idle_counter = x11_sync.find_idle_counter(self._connection, self._sync_opcode)

    def idle_seconds(self) -> float:
        root = self._connection.info.roots[0].root
        with self._faults_in_words():
            answer = screensaver.QueryInfo(display=self._connection, opcode=self._saver_opcode, drawable=root)
        return float(answer.idle) / 1000

    def set_alarm(self, armed: bool) -> None:
        with self._faults_in_words():
            if armed and self._alarm is None:
                self._alarm = x11_sync.create_falling_alarm(
                    self._connection, self._sync_opcode, self._idle_counter, round(QUIET_SECONDS * 1000)
                )
            elif not armed and self._alarm is not None:
                x11_sync.destroy_alarm(self._connection, self._sync_opcode, self._alarm)
                self._alarm = None

    def await_input(self, bell: socket.socket) -> bool:
        connection = self._connection
        with self._faults_in_words():
            while True:
                while connection.event_queue:
                    event = connection.next_event()
                    if event.type == self._alarm_event and x11_sync.is_from_live_alarm(event):
                        return True
                readable, _, _ = select.select([connection.fileno(), bell.fileno()], [], [])
                if connection.fileno() not in readable:
                    return False
                connection.pending_events()

    def interrupt(self) -> None:
        if line := self._connection.socket:
            with suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)

    def disconnect(self) -> None:
        if line := self._connection.socket:
            line.close()

    def _extension(self, name: str) -> Any:
        extension = request.QueryExtension(display=self._connection, name=name)
        if not extension.present:
            raise ScreenFault(
                f"Screen {self._name} cannot tell its idle time. Turn on the X server's {name} extension."
            )
        return extension

    @contextmanager
    def _faults_in_words(self) -> Iterator[None]:
        try:
            yield
        except (error.DisplayConnectionError, error.ConnectionClosedError) as failure:
            # Xlib gives a failed connect as text, and a server's refusal as the bytes that it sent.
            if isinstance(getattr(failure, "msg", None), bytes):
                raise ScreenFault(
                    f"Screen {self._name} refuses idlepool. Start idlepool from that desktop, or set XAUTHORITY."
                ) from None
            raise ScreenFault(f"Screen {self._name} cannot be reached. {WITHOUT_A_SCREEN}") from None
