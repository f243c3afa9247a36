"""`if`, `elif`, `else` and `endif`: which lines of a file count."""

import operator
import re
from dataclasses import dataclass

from idlepool.formats.macros.functions import evaluate
from idlepool.formats.macros.lines import Place
from idlepool.formats.macros.table import MacroTable, Trace
from idlepool.formats.macros.template import NAME
from idlepool.text import excerpt

KEYWORDS = frozenset({"if", "elif", "else", "endif"})
_LANGUAGE_VERSION = (25, 14, 0)
"""The HTCondor release whose languages these are, for `if version >= ...`."""
_VERSION = re.compile(r"version\s*(==|!=|<=|>=|<|>)\s*([0-9]{1,9}(?:\.[0-9]{1,9}){0,2})", re.IGNORECASE)
_DEFINED = re.compile(r"defined(?:\s+(.*))?", re.IGNORECASE)
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_WORDS = {"true": True, "yes": True, "false": False, "no": False}


@dataclass
class _Block:
    place: Place
    active: bool
    decided: bool
    had_else: bool = False


class Branches:
    """The open `if` blocks of one file."""

    def __init__(self, table: MacroTable, trace: Trace) -> None:
        self._table = table
        self._trace = trace
        self._blocks: list[_Block] = []

    @property
    def active(self) -> bool:
        return not self._blocks or self._blocks[-1].active

    def follow(self, keyword: str, condition: str, place: Place) -> None:
        if keyword == "if":
            self._blocks.append(_Block(place, active=False, decided=not self.active))
        elif not self._blocks:
            raise place.error(f"`{keyword}` has no `if` before it")
        block = self._blocks[-1]
        if keyword in ("else", "endif") and condition and not condition.startswith("#"):
            raise place.error(f"`{keyword}` stands alone on its line", "For a further condition, write `elif`.")
        if keyword == "endif":
            self._blocks.pop()
            return
        if block.had_else:
            raise place.error(f"`{keyword}` comes after the `else` of the `if` on line {block.place.line}")
        block.had_else = keyword == "else"
        block.active = not block.decided and (block.had_else or self._holds(condition, place))
        block.decided |= block.active

    def finish(self) -> None:
        if self._blocks:
            raise self._blocks[-1].place.error("this `if` is never closed", "Add a line `endif`.")

    def _holds(self, condition: str, place: Place) -> bool:
        if not condition:
            raise place.error("the condition is missing")
        # Testing a macro that may be unset is what conditions are for, so it is not traced as undefined.
        text = self._table.expand(condition, place, Trace(used=self._trace.used))
        simple = self._simple(text.removeprefix("!").strip())
        if simple is not None:
            return simple != text.startswith("!")
        value = evaluate(text)
        if not isinstance(value, int | float):
            fix = "Write `defined NAME`, `version >= 8.0`, or a comparison such as `$(n) > 1`."
            raise place.error(f"the condition {excerpt(text)} is neither true nor false", fix)
        return bool(value)

    def _simple(self, text: str) -> bool | None:
        if defined := _DEFINED.fullmatch(text):
            return self._is_defined(defined[1] or "")
        if version := _VERSION.fullmatch(text):
            wanted = tuple(map(int, version[2].split(".")))
            return bool(_COMPARISONS[version[1]](_LANGUAGE_VERSION[: len(wanted)], wanted))
        return _WORDS.get(text.lower()) if text else False

    def _is_defined(self, name: str) -> bool:
        if macro := self._table.get(name):
            self._trace.used.add(name.lower())
            return bool(macro.text)
        # `defined $(x)` leaves x's value here. Any value that is not itself a name counts as defined.
        return bool(name) and (not NAME.fullmatch(name) or name[0].isdigit() or name.lower() in _WORDS)
