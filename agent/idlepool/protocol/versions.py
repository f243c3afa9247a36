"""Which releases can work together.

A caller names the protocols that it speaks in every request, and the manager serves it if they share one. Each
release speaks its own and the one before. Adding a field with a default, a route, or a kind of message that is safe
to ignore needs no new protocol, since both ends pass over what they do not know. Any other change does.
"""

import re
from typing import Any, NamedTuple, get_args

import msgspec

from idlepool.protocol.api import Refusal
from idlepool.protocol.decoding import decode

HEADER = "Idlepool-Protocol"


class Span(NamedTuple):
    oldest: int
    newest: int

    @classmethod
    def parse(cls, text: str) -> "Span | None":
        match = re.fullmatch(r"([0-9]{1,6})-([0-9]{1,6})", text)
        return cls(int(match[1]), int(match[2])) if match and int(match[1]) <= int(match[2]) else None

    def __str__(self) -> str:
        return f"{self.oldest}-{self.newest}"


SPOKEN = Span(1, 1)
FIRST = Span(1, 1)
"""What a caller that does not say is taken to speak, such as a script."""


def mismatch(caller: Span, manager: Span, where: str = "here") -> Refusal | None:
    if caller.newest < manager.oldest:
        detail = f"it speaks protocol {caller.newest}, and the manager {manager.oldest} or later"
        return Refusal(f"idlepool {where} is too old for the manager: {detail}", f"Upgrade idlepool {where}.")
    if caller.oldest > manager.newest:
        detail = f"it speaks protocol {caller.oldest} or later, and the manager {manager.newest}"
        return Refusal(f"idlepool {where} is too new for the manager: {detail}", "Have the manager upgraded.")
    return None


class _OfAnyKind(msgspec.Struct):
    type: str


class MessageReader:
    def __init__(self, kinds: Any) -> None:
        self._kinds = kinds
        self._known = {kind.__name__ for kind in get_args(kinds)}

    def __call__(self, frame: bytes | str) -> Any:
        """None for a kind of message that a later release has added. A malformed one still raises DecodeError."""
        try:
            return decode(frame, self._kinds)
        except msgspec.ValidationError:
            if decode(frame, _OfAnyKind).type in self._known:
                raise
            return None
