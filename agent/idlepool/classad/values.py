"""The language's scalar values, and the conversions that operators and functions share."""

import enum
from typing import Any, Final


class ClassAdSyntaxError(ValueError):
    """Text or data that is not a ClassAd. Its str() is a sentence for people."""


class Special(enum.Enum):
    UNDEFINED = "undefined"
    ERROR = "error"

    def __bool__(self) -> bool:
        return False

    def __str__(self) -> str:
        return self.value

    def __repr__(self) -> str:
        return self.name


UNDEFINED: Final = Special.UNDEFINED
ERROR: Final = Special.ERROR

NUMBERS: Final = frozenset({bool, int, float})
SCALARS: Final = NUMBERS | {str, Special}
MIN_INT: Final = -(2**63)
MAX_INT: Final = 2**63 - 1

_TO_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}


def is_true(value: object) -> bool:
    """Whether a Requirements or START with this value lets a match go ahead."""
    return value is True or (type(value) in NUMBERS and value != 0)


def truth(value: Any) -> bool | Special:
    """A value as the logical operators see it."""
    if type(value) in NUMBERS:
        return bool(value)
    return UNDEFINED if value is UNDEFINED else ERROR


def wrap(number: int) -> int:
    return number if MIN_INT <= number <= MAX_INT else (number - MIN_INT) % 2**64 + MIN_INT


def fold_case(text: str) -> str:
    """Only A to Z have a case in ClassAds."""
    return text.lower() if text.isascii() else text.translate(_TO_LOWER)


def to_bytes(text: str) -> bytes:
    """ClassAd strings are bytes; those that are not UTF-8 are held the way Python holds such file names."""
    return text.encode("utf-8", "surrogateescape")


def from_bytes(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def checked_text(text: str) -> str:
    if "\0" in text:
        raise ClassAdSyntaxError("ClassAd text cannot contain a NUL character.")
    if text.isascii():
        return text
    try:
        return from_bytes(to_bytes(text))
    except UnicodeEncodeError:
        raise ClassAdSyntaxError("The text is not valid Unicode.") from None


def excerpt(text: str) -> str:
    """Someone's text, made short and safe enough to quote in a message."""
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:40])
    return f"`{shown}...`" if len(text) > 40 else f"`{shown}`"
