"""Connections to D-Bus on which nothing waits without end."""

from typing import Any

from jeepney import DBusAddress, Message, MessageFlag, new_method_call
from jeepney.bus import get_bus
from jeepney.io.blocking import DBusConnection, prep_socket
from jeepney.wrappers import DBusErrorResponse, unwrap_msg

ANSWER_SECONDS = 2
BUS_FAILURES = (OSError, KeyError, ValueError, RuntimeError, DBusErrorResponse)
"""Besides the socket's errors, jeepney raises these for an address that is unset or odd, and for a refused login."""

LOGIND = DBusAddress("/org/freedesktop/login1", "org.freedesktop.login1", "org.freedesktop.login1.Manager")
NETWORK_MANAGER = DBusAddress(
    "/org/freedesktop/NetworkManager", "org.freedesktop.NetworkManager", "org.freedesktop.NetworkManager"
)


class Bus(DBusConnection):  # type: ignore[misc]
    def __init__(self, kind: str) -> None:
        """`kind` is SYSTEM or SESSION."""
        with_descriptors = kind == "SYSTEM"
        sock = prep_socket(get_bus(kind), with_descriptors, timeout=ANSWER_SECONDS)
        try:
            sock.settimeout(ANSWER_SECONDS)
            super().__init__(sock, with_descriptors)
        except BaseException:
            sock.close()
            raise

    def send_and_get_reply(self, message: Message, *, timeout: float | None = None) -> Message:
        """Also bounds the Hello that jeepney sends on connecting."""
        return super().send_and_get_reply(message, timeout=timeout or ANSWER_SECONDS)

    def ask(self, call: Message) -> Any:
        return unwrap_msg(self.send_and_get_reply(_starting_nothing(call)))

    def post(self, call: Message) -> int:
        """Returns the serial number that the reply will bear."""
        serial: int = next(self.outgoing_serial)
        self.send(_starting_nothing(call), serial=serial)
        return serial


def _starting_nothing(call: Message) -> Message:
    """Otherwise a question would start a service that the owner has turned off."""
    call.header.flags |= MessageFlag.no_auto_start
    return call


def is_metered(state: int) -> bool:
    """NMMetered: 1 is yes, and 3 a guess of yes, as for a phone's hotspot."""
    return state in (1, 3)


def inhibit_call(what: str, why: str, mode: str) -> Message:
    return new_method_call(LOGIND, "Inhibit", "ssss", (what, "idlepool", why, mode))
