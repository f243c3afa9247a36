"""Logins as systemd-logind or elogind lists them: see org.freedesktop.login1(5)."""

import os
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from jeepney import DBusAddress, MatchRule, Message, MessageType, Properties, message_bus, new_method_call
from jeepney.io.blocking import open_dbus_connection
from jeepney.wrappers import DBusErrorResponse, unwrap_msg

from idlepool.workstation.logins.login import Login

_NAME = "org.freedesktop.login1"
_MANAGER = DBusAddress("/org/freedesktop/login1", _NAME, f"{_NAME}.Manager")
_ANSWER_SECONDS = 2
_NOT_THERE = tuple(f"org.freedesktop.DBus.Error.{name}" for name in ("ServiceUnknown", "NameHasNoOwner", "Spawn"))
_ENDED = ("org.freedesktop.DBus.Error.UnknownObject", f"{_NAME}.NoSuchSession")


class NoLogind(Exception):
    pass


class Logind:
    """Any call may raise NoLogind, OSError or DBusErrorResponse."""

    def __init__(self, root: Path) -> None:
        address = os.environ.get("DBUS_SYSTEM_BUS_ADDRESS") or f"unix:path={root}/run/dbus/system_bus_socket"
        try:
            self._bus = open_dbus_connection(address, auth_timeout=_ANSWER_SECONDS)
        except (FileNotFoundError, ConnectionRefusedError):
            raise NoLogind from None
        self._changes: deque[Message] = deque(maxlen=1)
        self._bus.filter(MatchRule(type=MessageType.signal, path_namespace=_MANAGER.object_path), queue=self._changes)

    def subscribe(self) -> None:
        self._call(message_bus.AddMatch(MatchRule(type=MessageType.signal, sender=_NAME)))

    def logins(self) -> tuple[Login, ...]:
        self._changes.clear()
        (sessions,) = self._call(new_method_call(_MANAGER, "ListSessions"))
        return tuple(login for *_, path in sessions if (login := self._login_at(path)))

    def await_change(self, seconds: float) -> None:
        with suppress(TimeoutError):
            self._bus.recv_until_filtered(self._changes, timeout=seconds)

    def close(self) -> None:
        self._bus.close()

    def _login_at(self, path: str) -> Login | None:
        try:
            (properties,) = self._call(Properties(DBusAddress(path, _NAME, f"{_NAME}.Session")).get_all())
        except DBusErrorResponse as error:
            if error.name in _ENDED:
                return None
            raise
        return _login({name: value for name, (_, value) in properties.items()})

    def _call(self, message: Message) -> Any:
        try:
            return unwrap_msg(self._bus.send_and_get_reply(message, timeout=_ANSWER_SECONDS))
        except DBusErrorResponse as error:
            if error.name.startswith(_NOT_THERE):
                raise NoLogind from None
            raise


def _login(session: dict[str, Any]) -> Login | None:
    """None for cron's sessions and the like, and for programs left running after a logout."""
    greeter = session["Class"] in ("greeter", "lock-screen")
    is_person = session["Class"].startswith("user") and session["Type"] != "unspecified"
    if session["State"] == "closing" or not (greeter or is_person):
        return None
    return Login(
        id=session["Id"],
        account=session["User"][0],
        name=session["Name"],
        graphical=session["Type"] in ("x11", "wayland", "mir"),
        # Not every remote desktop says that it is remote, but none has a seat.
        gets_input=session["Active"] or session["Remote"] or not session["Seat"][0],
        locked=session.get("LockedHint", False),
        greeter=greeter,
        began=session["Timestamp"],
    )
