"""What the desktop's services on D-Bus know: that the screen is locked, or that a program keeps it awake.

A service is asked when it appears and after it signals a change, so a quiet desktop costs nothing.
"""

import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

assert sys.platform == "linux"

from jeepney import DBusAddress, HeaderFields, MatchRule, Message, MessageType, message_bus, new_method_call

from idlepool.workstation.presence.bus import Bus, answered_serial

LOCKED, KEPT_AWAKE = "locked", "kept awake"
_PATIENCE_SECONDS = 0.9
_GIVE_UP_SECONDS = 4.0
_RETRY_SECONDS = 30.0
_PROPERTIES = "org.freedesktop.DBus.Properties"
_LOGIND = "org.freedesktop.login1"
_GNOME_IDLE = 8
_KDE_SCREEN_SETTINGS = 4


class Question(NamedTuple):
    fact: str
    service: str
    path: str
    interface: str
    method: str
    signature: str | None = None
    arguments: tuple[object, ...] = ()
    means_yes: Callable[[Any], bool] = bool
    polled: bool = False
    """The service does not signal every change."""


def _screen_saver(name: str, path: str = "") -> Question:
    return Question(LOCKED, name, path or "/" + name.replace(".", "/"), name, "GetActive")


def _blocks_idling(inhibitors: list[tuple[Any, ...]]) -> bool:
    return any(
        "idle" in what.split(":") and mode.startswith("block") and who != "idlepool"
        for what, who, _why, mode, *_ in inhibitors
    )


_GNOME, _KDE, _XFCE = "org.gnome.SessionManager", "org.kde.Solid.PowerManagement", "org.xfce.ScreenSaver"
OF_THE_SESSION = (
    _screen_saver("org.freedesktop.ScreenSaver", "/ScreenSaver"),
    *(_screen_saver(f"org.{desktop}.ScreenSaver") for desktop in ("gnome", "xfce", "mate", "cinnamon")),
    Question(KEPT_AWAKE, _GNOME, "/org/gnome/SessionManager", _GNOME, "IsInhibited", "u", (_GNOME_IDLE,)),
    Question(
        KEPT_AWAKE,
        _KDE,
        "/org/kde/Solid/PowerManagement/PolicyAgent",
        f"{_KDE}.PolicyAgent",
        "HasInhibition",
        "u",
        (_KDE_SCREEN_SETTINGS,),
        polled=True,
    ),
    Question(KEPT_AWAKE, _XFCE, "/org/xfce/ScreenSaver", _XFCE, "GetInhibitors", polled=True),
    # By XFCE's own name: KDE has this interface too, and counts idlepool's keep-awake in it.
    Question(
        KEPT_AWAKE,
        "org.xfce.PowerManager",
        "/org/freedesktop/PowerManagement/Inhibit",
        "org.freedesktop.PowerManagement.Inhibit",
        "HasInhibit",
        polled=True,
    ),
)
OF_THE_SYSTEM = (
    Question(
        KEPT_AWAKE, _LOGIND, "/org/freedesktop/login1", f"{_LOGIND}.Manager", "ListInhibitors", means_yes=_blocks_idling
    ),
    Question(
        LOCKED,
        _LOGIND,
        "/org/freedesktop/login1/session/auto",
        _PROPERTIES,
        "Get",
        "ss",
        (f"{_LOGIND}.Session", "LockedHint"),
        lambda variant: variant[1] is True,
    ),
)


class DesktopServices:
    """Those of one bus. What was never there has nothing to tell. Silence, or a bus that told and died, is a fault."""

    def __init__(self, address: str, questions: Sequence[Question]) -> None:
        self.bus: Bus | None = None
        self.answers: dict[Question, bool] = {}
        self.hung = ""
        """Who does not answer."""
        self._address, self._questions = address, questions
        self._open: dict[int, tuple[Question, float]] = {}
        self._connect_at = 0.0
        self._has_told = False

    @property
    def is_waiting(self) -> bool:
        return bool(self._open)

    def say(self, fact: str) -> bool:
        return any(yes and question.fact == fact for question, yes in self.answers.items())

    def look(self) -> None:
        try:
            if self.bus:
                self._ask([question for question in self.answers if question.polled])
            elif time.monotonic() >= self._connect_at:
                self._connect()
        except BlockingIOError:
            self.close()
            self.hung = "D-Bus"
        except OSError:
            self._lose()

    def check_patience(self) -> None:
        for question, asked_at in self._open.values():
            waited = time.monotonic() - asked_at
            if waited > _PATIENCE_SECONDS:
                self.hung = question.service if self.answers else "D-Bus"
            if waited > _GIVE_UP_SECONDS:
                self.close()
            return

    def read(self) -> None:
        assert self.bus
        try:
            messages = self.bus.receive()
            for message in messages:
                self._take(message)
            if any(message.header.message_type == MessageType.signal for message in messages):
                self._ask(self._questions)
        except OSError:
            self._lose()
        if self.bus and not self._open:
            self.hung = ""

    def close(self) -> None:
        if self.bus:
            self.bus.close()
        self.bus, self.answers, self._open = None, {}, {}

    def _lose(self) -> None:
        self.hung = "D-Bus" if self._has_told else ""
        self._connect_at = 0.0 if self._has_told else time.monotonic() + _RETRY_SECONDS
        self.close()

    def _connect(self) -> None:
        self.bus = Bus(self._address)
        for question in self._questions:
            # logind signals a session's changes at its real path, not at "auto".
            path = question.path.removesuffix("/auto")
            appears = MatchRule(type="signal", sender=message_bus.bus_name, member="NameOwnerChanged")
            appears.add_arg_condition(0, question.service)
            for rule in (appears, MatchRule(type="signal", sender=question.service, path_namespace=path)):
                self.bus.send(message_bus.AddMatch(rule))
        self._ask(self._questions)

    def _ask(self, questions: Sequence[Question]) -> None:
        assert self.bus
        for question in questions:
            address = DBusAddress(question.path, question.service, question.interface)
            call = new_method_call(address, question.method, question.signature, question.arguments)
            self._open[self.bus.send(call)] = question, time.monotonic()

    def _take(self, message: Message) -> None:
        if asked := self._open.pop(answered_serial(message) or 0, None):
            question = asked[0]
            if HeaderFields.error_name in message.header.fields or not message.body:
                self.answers.pop(question, None)
            else:
                self.answers[question] = question.means_yes(message.body[0])
                self._has_told = True
