"""The X server's idle counter (MIT-SCREEN-SAVER), and an alarm that the server sounds when input resets it.

python-xlib opens the connection and builds the question. After that, every message from the server is one packet of
32 bytes, and is read here: through Xlib, a question a second would use half of an idle agent's CPU budget.
"""

import select
import socket
import struct
from contextlib import suppress
from typing import Any

from Xlib import error
from Xlib.ext import randr, screensaver
from Xlib.protocol import display, request

from idlepool.workstation.presence import x11_sync
from idlepool.workstation.presence.screen import WITHOUT_A_SCREEN, ScreenFault
from idlepool.workstation.presence.sightings import QUIET_SECONDS

_XWAYLAND_FAULT = (
    "This is a Wayland session, where the X server sees only some of the input. "
    "Start idlepool from the desktop, with WAYLAND_DISPLAY set."
)
_PACKET_BYTES = 32
_ERROR, _REPLY = 0, 1
_IDLE_MILLISECONDS = struct.Struct("=16xI")


class _Connection(display.Display):  # type: ignore[misc]
    """Xlib's protocol layer alone, without the keymap and the dozen extensions that its Display loads.

    It is made first and opened later, so that another thread can reach the socket of a handshake that hangs.
    """

    def __init__(self) -> None:
        self.socket: socket.socket | None = None
        self.resource_classes: dict[str, type] = {}

    def open(self, name: str) -> None:
        # Without "unix", Xlib would go on to try TCP.
        super().__init__(f"unix{name}")


class X11Screen:
    source = "the X server's idle counter"
    sees_inhibitors = kept_awake = False

    def __init__(self, name: str) -> None:
        self._name = name
        self._connection = _Connection()
        self._question = self._arm = self._disarm = b""
        self._alarm_event = 0
        self._armed = False

    def connect(self) -> None:
        self._connection, self._armed = _Connection(), False
        try:
            self._connection.open(self._name)
            self._prepare_requests()
        except (error.DisplayConnectionError, error.ConnectionClosedError) as failure:
            # Xlib gives a failed connect as text, and a server's refusal as the bytes that it sent.
            if isinstance(getattr(failure, "msg", None), bytes):
                raise ScreenFault(
                    f"Screen {self._name} refuses idlepool. Start idlepool from that desktop, or set XAUTHORITY."
                ) from None
            raise self._unreachable() from None

    def idle_seconds(self) -> float:
        self._send(self._question)
        # Input that set off the alarm meanwhile is in the answer too.
        while (packet := self._receive())[0] != _REPLY:
            pass
        return float(_IDLE_MILLISECONDS.unpack_from(packet)[0]) / 1000

    def set_alarm(self, armed: bool) -> None:
        if armed != self._armed:
            self._send(self._arm if armed else self._disarm)
            self._armed = armed

    def await_input(self, bell: socket.socket) -> bool:
        while self._line in select.select([self._line, bell], [], [])[0]:
            packet = self._receive()
            if packet[0] == self._alarm_event and x11_sync.is_from_live_alarm(packet):
                return True
        return False

    def interrupt(self) -> None:
        if line := self._connection.socket:
            with suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)

    def disconnect(self) -> None:
        if line := self._connection.socket:
            line.close()

    @property
    def _line(self) -> socket.socket:
        assert self._connection.socket
        return self._connection.socket

    def _prepare_requests(self) -> None:
        connection = self._connection
        if self._is_xwayland():
            raise ScreenFault(_XWAYLAND_FAULT)
        saver, sync = self._extension(screensaver.extname), self._extension(x11_sync.EXTENSION)
        root = connection.info.roots[0].root
        self._question = screensaver.QueryInfo._request.to_binary(opcode=saver.major_opcode, drawable=root)
        counter = x11_sync.find_idle_counter(connection, sync.major_opcode)
        alarm = connection.allocate_resource_id()
        self._arm = x11_sync.create_falling_alarm(sync.major_opcode, alarm, counter, round(QUIET_SECONDS * 1000))
        self._disarm = x11_sync.destroy_alarm(sync.major_opcode, alarm)
        self._alarm_event = sync.first_event + x11_sync.ALARM_EVENT_OFFSET

    def _is_xwayland(self) -> bool:
        """Before it had an extension to say so, Xwayland showed only in the names of its outputs."""
        connection = self._connection
        if request.QueryExtension(display=connection, name="XWAYLAND").present:
            return True
        extension = request.QueryExtension(display=connection, name=randr.extname)
        if not extension.present:
            return False
        asking = {"display": connection, "opcode": extension.major_opcode}
        screen = randr.GetScreenResourcesCurrent(**asking, window=connection.info.roots[0].root)
        return any(
            randr.GetOutputInfo(**asking, output=output, config_timestamp=0).name.startswith("XWAYLAND")
            for output in screen.outputs[:1]
        )

    def _extension(self, name: str) -> Any:
        extension = request.QueryExtension(display=self._connection, name=name)
        if not extension.present:
            raise ScreenFault(
                f"Screen {self._name} cannot tell its idle time. Turn on the X server's {name} extension."
            )
        return extension

    def _send(self, message: bytes) -> None:
        try:
            self._line.sendall(message)
        except ConnectionError:
            raise self._unreachable() from None

    def _receive(self) -> bytes:
        try:
            packet = self._line.recv(_PACKET_BYTES, socket.MSG_WAITALL)
        except ConnectionError:
            packet = b""
        if len(packet) < _PACKET_BYTES:
            raise self._unreachable()
        if packet[0] == _ERROR:
            raise OSError(f"X error {packet[1]}")
        return packet

    def _unreachable(self) -> ScreenFault:
        return ScreenFault(f"Screen {self._name} cannot be reached. {WITHOUT_A_SCREEN}")
