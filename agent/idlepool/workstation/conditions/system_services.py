"""logind and NetworkManager, on one connection. No answer is waited for, so one that hangs cannot hide the other."""

import logging
import os
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from jeepney import DBusAddress, HeaderFields, MatchRule, Message, MessageType, Properties, message_bus

from idlepool.workstation.conditions.bus import LOGIND, NETWORK_MANAGER, Bus, is_metered
from idlepool.workstation.conditions.reading import Needs
from idlepool.workstation.conditions.sleep_locks import AWAKE, DELAY, LockKind

log = logging.getLogger(__name__)

_Descent = Literal["sleep", "shutdown"]
_SIGNALS: dict[str, _Descent] = {"PrepareForSleep": "sleep", "PrepareForShutdown": "shutdown"}


class SystemServices:
    def __init__(self, bus: Bus, change: Callable[..., None]) -> None:
        self._bus, self._change = bus, change
        self._awaited: dict[int, Callable[[Any], None]] = {}
        """Each is given the reply's first value, or None for an error."""
        self._wanted: set[LockKind] = set()
        self._asked: set[LockKind] = set()
        self._held: dict[LockKind, int] = {}
        self._refused_before: set[LockKind] = set()
        self._descents: set[_Descent] = set()
        for rule in _rules():
            bus.post(message_bus.AddMatch(rule))
        self._greet_logind()
        self._ask_if_metered()

    def close(self) -> None:
        self.meet(Needs())
        # With nobody to announce the waking, the machine would count as falling asleep for ever.
        self._going_down("sleep", False)

    def meet(self, needs: Needs) -> None:
        wanted = {kind for kind, needed in ((DELAY, needs.has_jobs), (AWAKE, needs.stay_awake)) if needed}
        if wanted != self._wanted:
            self._wanted = wanted
            for kind in self._held.keys() - wanted:
                os.close(self._held.pop(kind))
            self._take_locks()

    def handle(self, message: Message) -> None:
        fields, kind = message.header.fields, message.header.message_type
        if kind in (MessageType.method_return, MessageType.error):
            if then := self._awaited.pop(fields[HeaderFields.reply_serial], None):
                then(message.body[0] if kind is MessageType.method_return else None)
        # Only a broadcast has passed the match rules, and so comes from the service that it claims to.
        elif kind is MessageType.signal and HeaderFields.destination not in fields:
            self._hear(fields[HeaderFields.member], message.body)

    def _hear(self, signal: str, body: tuple[Any, ...]) -> None:
        if signal in _SIGNALS:
            self._going_down(_SIGNALS[signal], body[0])
            self._take_locks()  # logind grants none on the way down.
        elif signal == "PropertiesChanged" and "Metered" in body[1]:
            self._metered(body[1]["Metered"])
        elif signal == "NameOwnerChanged" and body[0] == NETWORK_MANAGER.bus_name:
            self._ask_if_metered()
        elif signal == "NameOwnerChanged" and body[0] == LOGIND.bus_name:
            while self._held:
                os.close(self._held.popitem()[1])
            self._greet_logind()

    def _greet_logind(self) -> None:
        for name, descent in _SIGNALS.items():
            question = Properties(LOGIND).get(name.replace("Prepare", "Preparing"))
            self._ask(question, partial(self._told_of_descent, descent))
        self._take_locks()

    def _told_of_descent(self, descent: _Descent, variant: tuple[str, bool] | None) -> None:
        # logind itself ends during a shutdown, which is no sign that the shutdown is off.
        if variant or descent == "sleep":
            self._going_down(descent, bool(variant and variant[1]))

    def _going_down(self, descent: _Descent, begun: bool) -> None:
        (self._descents.add if begun else self._descents.discard)(descent)
        self._change(going_down=min(self._descents, default=""))

    def _ask_if_metered(self) -> None:
        self._ask(Properties(NETWORK_MANAGER).get("Metered"), self._metered)

    def _metered(self, variant: tuple[str, int] | None) -> None:
        self._change(metered=variant is not None and is_metered(variant[1]))

    def _take_locks(self) -> None:
        for kind in self._wanted - self._asked - self._held.keys():
            self._asked.add(kind)
            self._try(kind, kind.calls())

    def _try(self, kind: LockKind, calls: list[Message]) -> None:
        def answered(descriptor: Any) -> None:
            if descriptor is None and calls[1:]:
                return self._try(kind, calls[1:])
            self._asked.discard(kind)
            if descriptor is None:
                if kind not in self._refused_before:
                    log.info("logind gave no %s lock. `idlepool doctor` says why.", kind.what)
                self._refused_before.add(kind)
            elif kind in self._wanted:
                self._held[kind] = descriptor.to_raw_fd()
                os.set_inheritable(self._held[kind], False)
            else:
                descriptor.close()
            return None

        self._ask(calls[0], answered)

    def _ask(self, call: Message, then: Callable[[Any], None]) -> None:
        self._awaited[self._bus.post(call)] = then


def _rules() -> list[MatchRule]:
    def signal(source: DBusAddress, member: str, first_argument: str = "") -> MatchRule:
        rule = MatchRule(type="signal", sender=source.bus_name, path=source.object_path, member=member)
        if first_argument:
            rule.add_arg_condition(0, first_argument)
        return rule

    return [
        *(signal(LOGIND, name) for name in _SIGNALS),
        signal(NETWORK_MANAGER, "PropertiesChanged", NETWORK_MANAGER.interface),
        *(signal(message_bus, "NameOwnerChanged", service.bus_name) for service in (LOGIND, NETWORK_MANAGER)),
    ]
