"""GNOME's idle counter, and a watch that Mutter fires at the next input."""

import select
import socket
import sys
from typing import Any

assert sys.platform == "linux"

from jeepney import DBusAddress, HeaderFields, Message, MessageType, message_bus, new_method_call

from idlepool.workstation.presence.bus import Bus, answered_serial
from idlepool.workstation.presence.screen import ScreenFault
from idlepool.workstation.presence.sightings import QUIET_SECONDS

_NAME = "org.gnome.Mutter.IdleMonitor"
_PATH = "/org/gnome/Mutter/IdleMonitor/Core"
# A watch fires once. Setting the next one at once would cost a round trip for every twitch of the mouse.
_REST_SECONDS = QUIET_SECONDS / 2
_FAULT = (
    "This Wayland desktop does not tell its idle time. "
    "Log in to GNOME, KDE Plasma, a wlroots desktop such as sway, or an X11 session."
)


class MutterScreen:
    source = "GNOME's idle monitor"
    sees_inhibitors = kept_awake = False

    def __init__(self, bus_address: str) -> None:
        self._bus_address = bus_address
        self._bus: Bus | None = None
        self._armed = self._watching = self._fired = False

    def connect(self) -> None:
        self._armed = self._watching = False
        try:
            self._bus = Bus(self._bus_address)
        except OSError:
            raise ScreenFault(_FAULT) from None
        # By its unique name, so that a Mutter that has restarted, and forgotten the watch, shows as a fault.
        self._monitor = DBusAddress(_PATH, self._call(message_bus.GetNameOwner(_NAME)), _NAME)

    def idle_seconds(self) -> float:
        return float(self._call(new_method_call(self._monitor, "GetIdletime"))) / 1000

    def set_alarm(self, armed: bool) -> None:
        self._armed, self._fired = armed, False
        if armed and not self._watching:
            self._watching = True
            self._call(new_method_call(self._monitor, "AddUserActiveWatch"))

    def await_input(self, bell: socket.socket) -> bool:
        if self._armed and not self._watching and not self._fired:
            if select.select([bell], [], [], _REST_SECONDS)[0]:
                return False
            self.set_alarm(True)
        while not (self._armed and self._fired):
            if self._receive(bell) is None:
                return False
        self._fired = False
        return True

    def interrupt(self) -> None:
        if self._bus:
            self._bus.interrupt()

    def disconnect(self) -> None:
        if self._bus:
            self._bus.close()

    def _call(self, call: Message) -> Any:
        assert self._bus
        try:
            serial = self._bus.send(call)
        except ConnectionError:
            raise ScreenFault(_FAULT) from None
        while True:
            for message in self._receive() or ():
                if answered_serial(message) == serial:
                    if message.header.message_type == MessageType.error:
                        raise ScreenFault(_FAULT)
                    return message.body[0]

    def _receive(self, *bells: socket.socket) -> list[Message] | None:
        assert self._bus
        sources: list[Bus | socket.socket] = [self._bus, *bells]
        if self._bus not in select.select(sources, [], [])[0]:
            return None
        try:
            messages = self._bus.receive()
        except ConnectionError:
            raise ScreenFault(_FAULT) from None
        if any(message.header.fields.get(HeaderFields.member) == "WatchFired" for message in messages):
            self._watching, self._fired = False, True
        return messages
