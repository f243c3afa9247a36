"""Reads one macro of a policy as an expression, a number or a choice, and refuses it at the line that is at fault."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from idlepool.classad import Expr, parse
from idlepool.classad.analysis import references
from idlepool.errors import UserError
from idlepool.formats.config import Config
from idlepool.formats.macros import Macro, Place, Trace
from idlepool.formats.policy_amounts import COMMENT, constant, syntax_fault
from idlepool.text import closest, excerpt

_Choice = TypeVar("_Choice")
_Value = TypeVar("_Value")
_COMMENT_FIX = "A comment needs a line of its own."
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_WITH_UNIT = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)\s*(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|%|percent)")
_UNIT_FACTORS = {"seconds": {"s": 1, "m": 60, "h": 3600}, "percent": {"%": 1, "p": 1}}
_MAX_EXPRESSION_CHARACTERS = 20_000


class Reading(NamedTuple):
    macro: Macro
    text: str
    """Expanded."""
    parts: tuple[Macro, ...]
    """The owner's own macros that went into the text, in the order in which they were written."""

    @property
    def place(self) -> Place:
        """A line that the owner can mend, even where the macro itself is a default."""
        return (self.parts[-1] if self.parts and self.macro not in self.parts else self.macro).place

    def part_with(self, word: str) -> Macro | None:
        """The macro in which the owner wrote `word`."""
        pattern = re.compile(rf"(?<!\$\()\b{re.escape(word)}\b", re.IGNORECASE)
        return next((part for part in self.parts if pattern.search(part.text)), None)

    def place_of(self, word: str) -> Place:
        part = self.part_with(word)
        return part.place if part else self.place


class Values:
    def __init__(self, config: Config) -> None:
        self._table = config.table
        self._written = {macro.name.lower(): macro for macro in config.written if macro == self._table.get(macro.name)}
        self._refuse_undefined(config.reader.trace)
        self.used = set(config.reader.trace.used)
        """The macros, in lower case, that have had an effect so far."""

    def read(self, name: str) -> Reading:
        macro = self._table.get(name)
        assert macro is not None
        trace = Trace()
        try:
            text = self._table.value(name, trace) or ""
        except UserError as mistake:
            parts = self._parts(trace)
            if parts and all(part.place.file != mistake.file for part in parts):
                raise parts[-1].place.error(mistake.cause, mistake.fix) from None
            raise
        self._refuse_undefined(trace)
        self.used |= trace.used
        return Reading(macro, text, self._parts(trace))

    def expression(self, name: str) -> tuple[Expr, Reading]:
        reading = self.read(name)
        if not reading.text:
            raise reading.place.error(f"{name} has no value", "Give it one, or remove the line.")
        if len(reading.text) > _MAX_EXPRESSION_CHARACTERS:
            raise reading.place.error(f"{name} is longer than {_MAX_EXPRESSION_CHARACTERS:,} characters")
        if (fault := syntax_fault(reading.text)) is None:
            return parse(reading.text), reading
        # A knob is often built from helper macros. The mistake is in the smallest one that fails alone.
        parts = sorted((self.read(part.name) for part in reading.parts[:100]), key=lambda part: len(part.text))
        for part in parts:
            if part_fault := syntax_fault(part.text):
                reading, fault = part, part_fault
                break
        cause = f"{reading.macro.name} is not a valid expression: {fault}"
        raise reading.place.error(cause, "" if "write `==`" in fault else _syntax_fix(reading.text))

    def number(self, name: str, unit: str) -> float:
        reading = self.read(name)
        text = reading.text
        if (value := constant(text)) is not None:
            return value
        fix = (
            f"Write a plain number of {unit}, 0 or more." if unit == "seconds" else "Write a plain number, such as 30."
        )
        if COMMENT.search(text):
            fix = _COMMENT_FIX
        elif (match := _WITH_UNIT.fullmatch(text.lower())) and (factor := _UNIT_FACTORS[unit].get(match[2][0])):
            fix = f"Write `{name} = {float(match[1]) * factor:.12g}`."
        raise reading.place.error(f"{name} must be a number of {unit}, but is {_shown(text)}", fix)

    def check_duration(self, name: str) -> None:
        """A duration is a plain number, unless it is an expression that reads attributes."""
        text = self.read(name).text
        if syntax_fault(text):
            is_plain = not re.search("[<>=?*&|]", text)
        else:
            is_plain = text.isidentifier() or not references(parse(text))
        if is_plain:
            self.number(name, "seconds")

    def choice(self, name: str, choices: Mapping[str, _Choice], offer: str) -> _Choice:
        reading = self.read(name)
        word = reading.text.strip('"').lower()
        if word not in choices:
            fix = _COMMENT_FIX if COMMENT.search(word) else ""
            raise reading.place.error(f"{name} must be {offer}, but is {_shown(reading.text)}", fix)
        return choices[word]

    def typed(self, name: str, read: Callable[[str], _Value]) -> _Value:
        """What `read` makes of the text. Its UserError gets the setting's name and line."""
        reading = self.read(name)
        if re.search(r"(^|\s)(#|//\s)", _STRING.sub('""', reading.text)):
            raise reading.place.error(f"{name} has a comment after it", _COMMENT_FIX)
        try:
            return read(reading.text)
        except UserError as mistake:
            cause = mistake.cause
            cause = name + cause.removeprefix("it") if cause.startswith("it ") else f"{name}: {cause}"
            raise reading.place.error(cause, mistake.fix) from None

    def switch(self, name: str) -> bool:
        words = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
        return self.choice(name, words, "True or False")

    def _parts(self, trace: Trace) -> tuple[Macro, ...]:
        return tuple(macro for key, macro in self._written.items() if key in trace.used)

    def _refuse_undefined(self, trace: Trace) -> None:
        for name, place in trace.undefined.items():
            meant = closest(name, [macro.name for macro in self._table], 0.8)
            fix = f"Did you mean $({meant})?" if meant else f"Add a line `{name} = ...`."
            raise place.error(f"the macro $({name}) is not defined", fix)


def _shown(text: str) -> str:
    return excerpt(text) if text else "empty"


def _syntax_fix(text: str) -> str:
    code = _STRING.sub('""', text)
    if "#" in code:
        return _COMMENT_FIX
    if re.search("[\u201c\u201d\u2018\u2019]", code):
        return 'Write plain quotation marks: ".'
    if code.count("(") != code.count(")"):
        return "Its brackets do not pair up. To go on to the next line, end a line with \\."
    if re.search(r"(?<![=!<>?])=(?![=?!])", code):
        return "To compare, write ==."
    if re.search(r"\b(and|or|not)\b", code, re.IGNORECASE):
        return "Write && for and, || for or, and ! for not."
    return ""
