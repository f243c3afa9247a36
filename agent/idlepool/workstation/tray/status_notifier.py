"""The Linux tray: a StatusNotifierItem on the session bus. One thread makes every call.

https://www.freedesktop.org/wiki/Specifications/StatusNotifierItem/
"""

import logging
import select
import socket
from collections.abc import Callable
from contextlib import suppress
from html import escape

from jeepney import (
    DBusAddress,
    HeaderFields,
    MatchRule,
    Message,
    MessageFlag,
    MessageType,
    message_bus,
    new_error,
    new_method_call,
    new_method_return,
    new_signal,
)
from jeepney.io.blocking import open_dbus_connection

from idlepool.errors import UserError
from idlepool.workstation.tray import dbusmenu
from idlepool.workstation.tray.dbusmenu import DBusMenu, Method, Properties
from idlepool.workstation.tray.icons import icon_pixels
from idlepool.workstation.tray.view import Click, View

_log = logging.getLogger(__name__)

_NAME = "idlepool"
_ICON_SIZES = (16, 22, 32, 44)
_ITEM_PATH = "/StatusNotifierItem"
_ITEM = DBusAddress(_ITEM_PATH, interface="org.kde.StatusNotifierItem")
_WATCHER = DBusAddress("/StatusNotifierWatcher", "org.kde.StatusNotifierWatcher", "org.kde.StatusNotifierWatcher")
_NOTIFICATIONS = DBusAddress(
    "/org/freedesktop/Notifications", "org.freedesktop.Notifications", "org.freedesktop.Notifications"
)


class StatusNotifier:
    """A lost bus raises ConnectionError from any call."""

    def __init__(
        self, view: View, clicked: Callable[[Click], None], opening: Callable[[], None], no_host: Callable[[], None]
    ) -> None:
        try:
            self._bus = open_dbus_connection(auth_timeout=5)
        except (KeyError, ValueError, RuntimeError, OSError):
            raise UserError(
                "the tray icon needs a desktop, and no session bus answers at DBUS_SESSION_BUS_ADDRESS",
                fix="Start idlepool from your desktop, or use `idlepool agent --no-tray`.",
            ) from None
        self._view = view
        self._menu = DBusMenu(clicked, opening)
        self._no_host = no_host
        self._menu.show(view.sections)
        self._registration: int | None = None
        self._told_of_no_host = False
        self._watcher_changes = MatchRule(
            type="signal", sender=message_bus.bus_name, interface=message_bus.interface, member="NameOwnerChanged"
        )
        self._watcher_changes.add_arg_condition(0, _WATCHER.bus_name)
        self._bus.send(message_bus.AddMatch(self._watcher_changes))
        self._register()

    def close(self) -> None:
        self._bus.close()

    def show(self, view: View) -> None:
        old, self._view = self._view, view
        if view.mood != old.mood:
            self._bus.send(new_signal(_ITEM, "NewIcon"))
        if view.tooltip != old.tooltip:
            self._bus.send(new_signal(_ITEM, "NewToolTip"))
        for signal in self._menu.show(view.sections):
            self._bus.send(signal)

    def notify(self, sentence: str) -> None:
        """Pops up, where the desktop has a notification service."""
        body: tuple[object, ...] = (_NAME, 0, "dialog-warning", _NAME, escape(sentence, quote=False), [], {}, -1)
        self._bus.send(new_method_call(_NOTIFICATIONS, "Notify", "susssasa{sv}i", body))

    def serve_until(self, bell: socket.socket) -> None:
        """Answer the panel until `bell` is readable."""
        while True:
            with suppress(TimeoutError):
                while True:
                    self._handle(self._bus.receive(timeout=0))
            readable, _, _ = select.select([self._bus.sock, bell], [], [])
            if bell in readable:
                return

    def _register(self) -> None:
        self._registration = next(self._bus.outgoing_serial)
        call = new_method_call(_WATCHER, "RegisterStatusNotifierItem", "s", (self._bus.unique_name,))
        self._bus.send(call, serial=self._registration)

    def _handle(self, message: Message) -> None:
        header = message.header
        if header.message_type is MessageType.method_call:
            reply = self._reply_to(message)
            if not header.flags & MessageFlag.no_reply_expected:
                self._bus.send(reply)
        elif self._watcher_changes.matches(message):
            _name, _old_owner, new_owner = message.body
            if new_owner:
                self._register()
        elif (
            header.message_type is MessageType.error and header.fields[HeaderFields.reply_serial] == self._registration
        ):
            if not self._told_of_no_host:
                _log.warning(
                    "This desktop has no tray yet; the icon will appear when it has. "
                    "On GNOME, turn on the AppIndicator extension, or open idlepool from the application menu."
                )
                self._no_host()
            self._told_of_no_host = True

    def _reply_to(self, call: Message) -> Message:
        path, member = call.header.fields[HeaderFields.path], call.header.fields[HeaderFields.member]
        method = self._methods_at(path).get(member)
        if method is None:
            # Activate gets this too, which tells a panel to open the menu on a left click.
            return new_error(call, "org.freedesktop.DBus.Error.UnknownMethod", "s", (f"{path} has no {member}",))
        try:
            return new_method_return(call, *method(*call.body))
        except (LookupError, TypeError, ValueError) as error:
            return new_error(call, "org.freedesktop.DBus.Error.InvalidArgs", "s", (repr(error),))

    def _methods_at(self, path: str) -> dict[str, Method]:
        if path == _ITEM_PATH:
            return _property_methods(self._item_properties)
        if path == dbusmenu.PATH:
            return _property_methods(self._menu.properties) | self._menu.methods
        return {}

    def _item_properties(self) -> Properties:
        return {
            "Id": ("s", _NAME),
            "Title": ("s", _NAME),
            "Category": ("s", "ApplicationStatus"),
            "Status": ("s", "Active"),
            "IconName": ("s", ""),
            "IconPixmap": ("a(iiay)", [(size, size, icon_pixels(self._view.mood, size)) for size in _ICON_SIZES]),
            "ToolTip": ("(sa(iiay)ss)", ("", [], _NAME, escape(self._view.tooltip, quote=False))),
            "ItemIsMenu": ("b", True),
            "Menu": ("o", dbusmenu.PATH),
        }


def _property_methods(properties: Callable[[], Properties]) -> dict[str, Method]:
    return {
        "Get": lambda _interface, name: ("v", (properties()[name],)),
        "GetAll": lambda _interface: ("a{sv}", (properties(),)),
    }
