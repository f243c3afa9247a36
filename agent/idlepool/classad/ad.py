"""The ClassAd mapping, and its JSON form."""

import math
import re
from collections.abc import Iterator, Mapping, MutableMapping
from datetime import datetime, timedelta
from typing import Any

from idlepool.classad import tree
from idlepool.classad.expr import ABANDONED, Expr, parse, to_python
from idlepool.classad.limits import MAX_NESTING, MAX_TERMS
from idlepool.classad.printer import EXACT, quote, text_of
from idlepool.classad.scope import Run, Scope
from idlepool.classad.table import Table, check_length, definition_of, tree_of
from idlepool.classad.tree import Node
from idlepool.classad.values import (
    ERROR,
    MAX_INT,
    MIN_INT,
    SCALARS,
    UNDEFINED,
    ClassAdSyntaxError,
    Special,
    checked_text,
    excerpt,
)

_EXPR_START, _EXPR_END = "/Expr(", ")/"
_SHORT_TEXT = 1000


class ClassAd(Table, MutableMapping[str, Any]):
    """Attributes by name, whatever its case. A constant reads as its Python value, anything else as an Expr.

    What this ad does not define is read from `parent`, which is shared, not copied, and never changed through here.
    """

    __slots__ = ()

    def __init__(self, mapping: Mapping[str, Any] | None = None, parent: "ClassAd | None" = None) -> None:
        super().__init__(parent)
        if mapping is not None:
            self._take(mapping, in_json=False)

    def _take(self, mapping: Mapping[str, Any], *, in_json: bool) -> None:
        """The usual values are told here, since each advert and each step of a job makes ads of dozens of them."""
        for name, value in mapping.items():
            if type(name) is not str:
                _check_is_text(name)
            kind = type(value)
            if (
                (len(value) < _SHORT_TEXT and value.isascii() and value.isprintable() and value[:1] != "/")
                if kind is str
                else (kind is bool or kind is float or (kind is int and MIN_INT <= value <= MAX_INT))
            ):
                self._define(name, value)
                continue
            try:
                definition = _definition(value, 1, in_json=in_json)
            except ClassAdSyntaxError as fault:
                if in_json:
                    raise ClassAdSyntaxError(f"In the attribute {excerpt(name)}: {fault}") from None
                raise
            self._define(name, definition)

    @classmethod
    def parse(cls, text: str) -> "ClassAd":
        ad = definition_of(parse(text)._tree, cls)
        if not isinstance(ad, cls):
            raise ClassAdSyntaxError("An ad is written in square brackets, as in `[Cpus = 4; Memory = 8192]`.")
        return ad

    @classmethod
    def from_json(cls, data: Mapping[str, Any], parent: "ClassAd | None" = None) -> "ClassAd":
        if type(data) is not dict and not isinstance(data, Mapping):
            raise ClassAdSyntaxError("An ad in JSON must be an object of names and values.")
        ad = cls(parent=parent)
        ad._take(data, in_json=True)
        return ad

    def to_json(self) -> dict[str, Any]:
        definitions = self._definitions().items()
        return {name: each if type(each) in (int, bool) else _json(each) for name, each in definitions}

    def evaluate(self, name: str, target: "ClassAd | None" = None, *, now: float | None = None) -> Any:
        """The value of one attribute: UNDEFINED if there is none, and ERROR rather than an exception."""
        key = name.lower()
        definition = self._find(key)
        if definition is None:
            return UNDEFINED
        if type(definition) in SCALARS:
            return definition
        if meter := self._meter or (None if target is None else target._meter):
            return meter._pay_for(definition, key, self, target, now)
        try:
            value = Scope(self, target, None, Run(now)).value(definition, key)
            return value if type(value) in SCALARS else to_python(value)
        except ABANDONED:
            return ERROR

    def __getitem__(self, name: str) -> Any:
        value = self.get(name)
        if value is None:
            raise KeyError(name)
        return value

    def get(self, name: str, default: Any = None) -> Any:
        definition = self._find(name.lower()) if isinstance(name, str) else None
        if definition is None:
            return default
        return Expr(definition) if isinstance(definition, Node) else definition

    def __setitem__(self, name: str, value: Any) -> None:
        _check_is_text(name)
        self._define(name, _definition(value, 1, in_json=False))

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        self._delete(name.lower())

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._find(name.lower()) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._definitions())

    def __len__(self) -> int:
        return len(self._definitions())

    def __eq__(self, other: object) -> bool:
        return _same(self, other) if isinstance(other, ClassAd) else NotImplemented

    def __str__(self) -> str:
        lines = (f"{EXACT.name(name)} = {text_of(tree_of(each))}" for name, each in self._definitions().items())
        return f"[{'; '.join(lines)}]"

    def __repr__(self) -> str:
        return f"ClassAd.parse({str(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


def _check_is_text(name: object) -> None:
    if not isinstance(name, str):
        raise ClassAdSyntaxError(f"An attribute name must be text, not {type(name).__name__}.")


def _looks_like_expression(text: str) -> bool:
    return text.startswith(_EXPR_START) and text.endswith(_EXPR_END)


def _definition(value: Any, depth: int, *, in_json: bool) -> Any:
    """A caller's value as an ad keeps it: checked, and sharing nothing that can change."""
    if depth > MAX_NESTING:
        raise ClassAdSyntaxError(tree.TOO_DEEP)
    match value:
        case str() if in_json and _looks_like_expression(value):
            return definition_of(parse(value[len(_EXPR_START) : -len(_EXPR_END)])._tree, ClassAd)
        case str():
            check_length(value)
            text = checked_text(str.__str__(value))  # a StrEnum becomes its plain text
            if not _is_plain_in_json(text):
                check_length(quote(text))  # or else from_json() would refuse what to_json() wrote
            return text
        case bool() | Special():
            return value
        case int():
            if not MIN_INT <= value <= MAX_INT:
                raise ClassAdSyntaxError("An integer does not fit in 64 bits.")
            return int(value)
        case float():
            return float(value)
        case Expr():
            return definition_of(value._tree, ClassAd)
        case None:
            return UNDEFINED
        case list() | tuple() | Mapping() if len(value) >= MAX_TERMS:
            raise ClassAdSyntaxError(tree.TOO_MANY_TERMS)
        case list() | tuple():
            compound: Any = [_definition(member, depth + 1, in_json=in_json) for member in value]
        case Mapping():
            compound = ClassAd()
            for name, member in value.items():
                _check_is_text(name)
                compound._define(name, _definition(member, depth + 1, in_json=in_json))
        case datetime():
            return tree_of(value if value.tzinfo else value.astimezone())
        case timedelta():
            return tree_of(value)
        case _:
            raise ClassAdSyntaxError(f"An ad cannot hold a value of the type {type(value).__name__}.")
    if depth > 1 or not compound:
        return compound
    # Going through a tree holds the whole value to the limits, and turns a list that holds an expression into one.
    whole = tree_of(compound)
    check_length(text_of(whole))
    return definition_of(whole, ClassAd)


def _json(definition: Any) -> Any:
    if type(definition) is int or (type(definition) is str and definition.isascii() and definition[:1] != "/"):
        return definition
    match definition:
        case bool() | int():
            return definition
        case str() if _is_plain_in_json(definition):
            return definition
        case float() if math.isfinite(definition):
            return definition
        case list():
            return [_json(member) for member in definition]
        case ClassAd():
            return definition.to_json()
    return _EXPR_START + text_of(tree_of(definition)) + _EXPR_END


def _is_plain_in_json(text: str) -> bool:
    """Bytes that are not UTF-8 can only travel as escapes in a string literal."""
    return not _looks_like_expression(text) and (text.isascii() or not re.search("[\udc80-\udcff]", text))


def _same(a: Any, b: Any) -> bool:
    """Stricter than Python's ==, under which true, 1 and 1.0 are one value."""
    if isinstance(a, Table) and isinstance(b, Table):
        mine = a._definitions()
        return len(mine) == len(b._definitions()) and all(_same(mine[name], b._find(name.lower())) for name in mine)
    if isinstance(a, Node) and isinstance(b, Node):
        return text_of(a) == text_of(b)
    if type(a) is not type(b):
        return False
    if type(a) is list:
        return len(a) == len(b) and all(map(_same, a, b))
    return bool(a == b) or (type(a) is float and math.isnan(a) and math.isnan(b))
