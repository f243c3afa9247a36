"""Amounts and lists as people type them. A mistake is a UserError without a place, which the caller adds."""

import math
import os
import re
from collections.abc import Mapping
from pathlib import PurePath, PurePosixPath, PureWindowsPath
from typing import NamedTuple, TypeGuard

from idlepool.classad import ClassAdSyntaxError, parse
from idlepool.errors import UserError
from idlepool.text import excerpt

COMMENT = re.compile(r"#|//|/\*")
_MIB = 2**20
_MAX_ITEMS = 200
_AMOUNT = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,9})?|\.[0-9]{1,9})\s*([^\s0-9.,].*)?")
_ITEM = re.compile(r"""\s*+(?:"([^"]*)"|'([^']*)'|\u201c([^\u201d]*)\u201d|([^,"\u201c\u201d]*+))\s*+(?:,|$)""")
_BYTES = {
    f"{prefix}{suffix}": 1024.0**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix in ("", "b", "ib", "byte", "bytes")
}
_BITS = {f"{prefix}{suffix}": 1000.0**power / 8 for power, prefix in enumerate("kmg", 1) for suffix in ("bit", "bps")}


class Measure(NamedTuple):
    described: str
    units: Mapping[str, float]
    """What each spelling multiplies by. The empty one is that of a bare number."""
    least: float
    most: float = 2.0**60
    whole: bool = False

    def read(self, text: str) -> float | None:
        """None for no amount at all: empty, 0 or a word such as `none`."""
        if text.lower() in ("", "none", "unlimited", "no limit"):
            return None
        amount: float | None
        if (match := _AMOUNT.fullmatch(text)) and (unit := (match[2] or "").lower()) in self.units:
            if re.fullmatch(r"[KMGkmg]b/s|[KMGkmg]Bps", match[2] or ""):
                raise UserError(f"{excerpt(text)} may be bits or bytes", fix="Write MB/s or Mbit/s.")
            amount = float(match[1]) * self.units[unit]
        elif (amount := constant(text)) is not None:
            amount *= self.units[""]
        if amount is None or (amount and not self.least <= amount <= self.most) or (self.whole and amount % 1):
            raise UserError(f"it must be {self.described}, but is {excerpt(text)}")
        return amount or None


def _named(*spellings: str) -> dict[str, float]:
    return dict.fromkeys(("", *spellings), 1.0)


CORES = Measure("a whole number of cores, such as 2", _named("core", "cores", "cpu", "cpus"), 1, whole=True)
PROCESSES = Measure("a whole number, such as 1000", _named("processes"), 1, 2**22, whole=True)
PERCENT = Measure("a percentage from 1 to 100", _named("%", "percent"), 1, 100)
CELSIUS = Measure("from 30 to 120 degrees Celsius", _named("c", "\xb0c", "\xb0", "degrees", "celsius"), 30, 120)
SIZE = Measure("a size of 1MB or more, such as 512MB or 4GB", _BYTES | {"": _MIB}, _MIB)
RATE = Measure(
    "a rate of 1KB a second or more, such as 5MB or 40Mbit",
    {unit + per: factor for unit, factor in (_BYTES | _BITS).items() for per in ("", "/s", "/sec")} | {"": _MIB},
    1024,
)


def constant(text: str) -> float | None:
    """The value of a sum such as `5 * 60`, if that is 0 or more."""
    # A leading zero or a trailing letter can pass in an expression, with a meaning that no owner intends.
    if COMMENT.search(text) or re.search(r"(?<![\w.])0[0-9]|[0-9][A-Za-z]\b", text) or syntax_fault(text):
        return None
    value = parse(text).evaluate()
    return float(value) if is_quantity(value) else None


def syntax_fault(text: str) -> str | None:
    try:
        # The second try leaves the depth that START needs when START_VANILLA is folded into it.
        parse(f"((({parse(text)})))")
    except ClassAdSyntaxError as fault:
        return str(fault)
    return None


def is_quantity(value: object) -> TypeGuard[int | float]:
    """Whether the value is a finite number, and not negative."""
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf


def items(text: str) -> tuple[str, ...]:
    """Parted by commas. An item that holds a comma stands in quotation marks."""
    if len(text) > _MAX_ITEMS * 100:
        raise UserError(f"it is longer than {_MAX_ITEMS * 100:,} characters")
    found: list[str] = []
    position = 0
    while position < len(text):
        if (item := _ITEM.match(text, position)) is None:
            raise UserError(f"cannot understand {excerpt(text[position:])}", fix="Put a comma between the items.")
        position = item.end()
        if re.search(r"\w\s+=|=(\s|$)", item[4] or ""):
            raise UserError("the line runs on into the next setting", fix="Remove the \\ at its end.")
        found += item[item.lastindex or 0].strip().split("\n")
    if len(found) > _MAX_ITEMS:
        raise UserError(f"it may list at most {_MAX_ITEMS} items")
    return tuple(dict.fromkeys(filter(None, found)))


def folder(text: str) -> str | None:
    """None for a path of another operating system, as in a file that a whole lab shares."""
    path = PurePath(os.path.expanduser(text))
    if re.search(r"[;:\s](/|~/|[A-Za-z]:\\)", text[2:]):
        raise UserError(f"{excerpt(text)} looks like several folders", fix="Put a comma between them.")
    if ".." in path.parts or not text.isprintable():
        raise UserError(f"{excerpt(text)} is not a plain path", fix="Write the folder's own path, without `..`.")
    if path.is_absolute():
        return str(path)
    if PureWindowsPath(text).is_absolute() or PurePosixPath(text).is_absolute():
        return None
    raise UserError(f"{excerpt(text)} is not a full path", fix="Write it from the top, such as /data or ~/shared.")
