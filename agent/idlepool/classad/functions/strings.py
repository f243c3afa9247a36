"""Functions that build, cut and compare strings. Sizes and offsets count UTF-8 bytes."""

import operator
import re
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Any

from idlepool.classad import tree
from idlepool.classad.functions.registry import ERROR_FIRST, UNDEFINED_FIRST, WrongArgument, built_in, require
from idlepool.classad.functions.times import describe_time
from idlepool.classad.limits import CHARACTERS_PER_STEP, MAX_TEXT, OverLimit
from idlepool.classad.printer import HTCONDOR_STYLE
from idlepool.classad.scope import Members, Scope
from idlepool.classad.table import tree_of
from idlepool.classad.values import ERROR, UNDEFINED, Special, fold_case, from_bytes, to_bytes

_STEPS_PER_PRINTED_TERM = 16


def as_text(scope: Scope, value: Any) -> str:
    if type(value) is str:
        return value
    if type(value) is Special:
        raise WrongArgument
    if type(value) in (datetime, timedelta):
        return describe_time(value)
    return source_text(scope, value)


def source_text(scope: Scope, value: Any) -> str:
    """A value or a definition as HTCondor writes it. The members of lists and ads are left unevaluated."""
    node = _tree_of_value(scope, value)
    scope.run.spend(node.cost * _STEPS_PER_PRINTED_TERM)
    text = HTCONDOR_STYLE.show(node)
    scope.run.spend(text.count("\\"))
    return text


def _tree_of_value(scope: Scope, value: Any) -> tree.Node:
    if type(value) is Members:
        return tree.ListLiteral(*[_tree_of_value(scope, member) for member in value.definitions])
    try:
        node = tree_of(value.ad if isinstance(value, Scope) else value)
    except ValueError:
        raise OverLimit from None
    scope.run.spend(node.terms * 4)
    return node


def joined(scope: Scope, separator: str, parts: list[str]) -> str:
    """Measures first, so that an enormous result is never built."""
    length = sum(map(len, parts)) + len(separator) * (len(parts) - 1)
    if length > MAX_TEXT:
        raise OverLimit
    scope.run.spend(max(length, 0) // CHARACTERS_PER_STEP)
    text = separator.join(parts)
    return text if text.isascii() else from_bytes(to_bytes(text))  # the halves of a character may have met


built_in("string", ERROR_FIRST)(as_text)
built_in("toLower", ERROR_FIRST)(lambda scope, value: fold_case(as_text(scope, value)))
built_in("toUpper", ERROR_FIRST)(lambda scope, value: from_bytes(to_bytes(as_text(scope, value)).upper()))


@built_in("strcat")
def _strcat(scope: Scope, *values: Any) -> Any:
    for value in values:
        if type(value) is Special:
            return value
    return joined(scope, "", [as_text(scope, value) for value in values])


@built_in("join")
def _join(scope: Scope, separator: Any = "", *rest: Any) -> Any:
    values: Iterable[Any] = rest
    if type(separator) is Members and not rest:
        separator, values = "", separator
    elif len(rest) == 1 and type(rest[0]) is Members:
        values = rest[0]
    values = list(values)
    separator_text = "" if separator is UNDEFINED else as_text(scope, separator)
    parts = [as_text(scope, value) for value in values if value is not UNDEFINED]
    if not parts and (values or separator is UNDEFINED):
        return UNDEFINED
    return joined(scope, separator_text, parts)


@built_in("size", ERROR_FIRST)
def _size(scope: Scope, value: Any) -> Any:
    if isinstance(value, Scope):
        count = len(value.ad._definitions())
        scope.run.spend(count)
        return count
    if type(value) is Members:
        return len(value)
    return len(to_bytes(value)) if type(value) is str else ERROR


@built_in("substr", UNDEFINED_FIRST)
def _substr(scope: Scope, text: Any, offset: Any, length: Any = 4 * MAX_TEXT) -> Any:
    require(str, text)
    require(int, offset, length)
    return from_bytes(to_bytes(text)[offset:][:length])


def _sign(a: Any, b: Any) -> int:
    return int(a > b) - int(a < b)


@built_in("strcmp", UNDEFINED_FIRST)
def _strcmp(scope: Scope, a: Any, b: Any) -> int:
    return _sign(to_bytes(as_text(scope, a)), to_bytes(as_text(scope, b)))


@built_in("stricmp", UNDEFINED_FIRST)
def _stricmp(scope: Scope, a: Any, b: Any) -> int:
    return _sign(to_bytes(as_text(scope, a)).lower(), to_bytes(as_text(scope, b)).lower())


def _version_order(text: str) -> list[tuple[str, int, str]]:
    """The order of strverscmp(3): 000, 00, 01, 010, 09, 0, 1, 9, 10."""
    order = []
    for piece in re.findall(r"(?s)[0-9]+|.", text):
        zeros = len(piece) - len(piece.lstrip("0"))
        if not "0" <= piece[0] <= "9":
            order.append((piece, 0, ""))
        elif zeros:
            order.append(("0", -zeros, piece if zeros < len(piece) else ":"))  # ":" sorts after the digits
        else:
            order.append(("0", len(piece), piece))
    return order


@built_in("versioncmp", UNDEFINED_FIRST)
def _versioncmp(scope: Scope, a: Any, b: Any) -> int:
    left, right = as_text(scope, a), as_text(scope, b)
    scope.run.spend(len(left) + len(right))
    return _sign(_version_order(left), _version_order(right))


def _version_test(name: str, test: Callable[[int, int], bool]) -> None:
    built_in(name, UNDEFINED_FIRST)(lambda scope, a, b: test(_versioncmp(scope, a, b), 0))


_version_test("versionLT", operator.lt)
_version_test("versionLE", operator.le)
_version_test("versionEQ", operator.eq)
_version_test("versionGE", operator.ge)
_version_test("versionGT", operator.gt)


@built_in("version_in_range")
def _version_in_range(scope: Scope, version: Any, lowest: Any, highest: Any) -> Any:
    if lowest is UNDEFINED or highest is UNDEFINED:
        return UNDEFINED
    above, below = _versioncmp(scope, lowest, version), _versioncmp(scope, version, highest)
    return above <= 0 and below <= 0


@built_in("split")
def _split(scope: Scope, text: Any, separators: Any = ", \t") -> list[str]:
    """A run of separators is one break, but each repeat of a separator other than white space adds an empty field."""
    require(str, text, separators)
    scope.run.spend(len(text))
    breaks = set(separators)
    fields: list[str] = []
    start, previous = 0, ""
    for position, char in enumerate(text):
        if char not in breaks:
            previous = ""
            continue
        if start < position:
            fields.append(text[start:position])
        start = position + 1
        if not char.isspace():
            if char == previous:
                fields.append("")
            previous = char
    return [*fields, text[start:]] if start < len(text) else fields


@built_in("splitUserName")
def _split_user_name(scope: Scope, name: Any) -> list[str]:
    require(str, name)
    user, _, domain = name.partition("@")
    return [user, domain]


@built_in("splitSlotName")
def _split_slot_name(scope: Scope, name: Any) -> list[str]:
    require(str, name)
    slot, at, machine = name.partition("@")
    return [slot, machine] if at else ["", name]
