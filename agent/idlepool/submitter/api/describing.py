"""From Python's values to the submit language, so that text stays text."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeAlias

from idlepool.classad import Expr
from idlepool.classad.printer import quote
from idlepool.formats.macros import Macro, Place
from idlepool.formats.submit import MAX_JOBS
from idlepool.formats.submit.command_line import CommandLine
from idlepool.formats.submit.commands import BY_SPELLING
from idlepool.formats.submit.job import COUNTERS
from idlepool.submitter.api.exceptions import SubmitError
from idlepool.submitter.submitting import Source

_MAPPING = "<commands>"
_ITS_PLACE = re.compile(rf"({_MAPPING}|-queue)(:\d+)?: ")
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_REFERENCE = re.compile(r"\$\((\w+)\)")
_AS_A_WORD = ".as.a.word"


@dataclass(frozen=True)
class Template:
    """Text in the submit language, whose macros are expanded for each job: `Template("out.$(Process)")`."""

    text: str


Scalar: TypeAlias = str | int | float | os.PathLike[str]
Description: TypeAlias = Mapping[str, object] | str | os.PathLike[str]
Item: TypeAlias = Scalar | Mapping[str, Scalar]


def source_of(
    description: Description, count: int | None, items: Iterable[Item] | None, warn: Callable[[str], None]
) -> Source:
    if count is not None and (type(count) is not int or count < 1):
        raise ValueError(f"count must be a whole number, 1 or more, not {count!r}")
    if not isinstance(description, Mapping | str | os.PathLike):
        raise TypeError(f"a description is a mapping, a submit file's text or its Path, not {description!r}")
    columns = {} if items is None else _columns(items)
    macros: list[Macro] = []
    if isinstance(description, Mapping):
        writer = _Writer(columns, warn)
        given = ((name, value) for name, value in description.items() if value is not None)
        macros = [writer.macro(name, value, line) for line, (name, value) in enumerate(given, start=1)]
        columns |= writer.quoted_columns
    queue = str(count or 1) if count or columns or isinstance(description, Mapping) else None
    rows = [list(columns), *zip(*(map(_inert, each) for each in columns.values()), strict=True)] if columns else []
    added = CommandLine(queue=queue, first=macros, items=rows)
    if isinstance(description, Mapping):
        return Source(Path(_MAPPING), added, b"")
    if not isinstance(description, str):
        return Source(Path(description), added)
    if "=" not in description and "\n" not in description:
        raise SubmitError(f"{description!r} is not the text of a submit file. For a file, pass a pathlib.Path.")
    return Source(Path("<text>"), added, description.encode(errors="surrogatepass"))


def without_place(message: str) -> str:
    """A mapping has no lines."""
    return _ITS_PLACE.sub("", message)


def command_named(name: str) -> str:
    """The usual spelling."""
    command = BY_SPELLING.get(_macro_name(name).lower())
    return command.name if command else name


def _macro_name(name: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"\+?[\w.]+", name) or name.lower() == "queue":
        raise SubmitError(f"{name!r} is not the name of a submit command. For a queue statement, pass count or items.")
    return f"MY.{name[1:]}" if name.startswith("+") else name


def _columns(items: Iterable[Item]) -> dict[str, list[str]]:
    if isinstance(items, str | bytes | Mapping):
        raise TypeError("items must be a list, with a value or a mapping for each job")
    rows = [each if isinstance(each, Mapping) else {"item": each} for each in islice(items, MAX_JOBS + 1)]
    if not 0 < len(rows) <= MAX_JOBS:
        raise SubmitError(f"one submit takes from 1 to {MAX_JOBS:,} items")
    names = list(rows[0])
    is_sound = names and all(isinstance(name, str) and _NAME.fullmatch(name) for name in names)
    if not is_sound or len({name.lower() for name in names}) < len(names):
        raise SubmitError(f"{names} cannot name macros: use letters, digits and underscores, and no name twice")
    for index, row in enumerate(rows):
        if row.keys() != rows[0].keys():
            raise SubmitError(f"item {index} has the keys {list(row)}, and item 0 has {names}")
    return {name.lower(): [_text(row[name], name) for row in rows] for name in names}


class _Writer:
    def __init__(self, columns: Mapping[str, list[str]], warn: Callable[[str], None]) -> None:
        self._columns, self._warn = columns, warn
        self.quoted_columns: dict[str, list[str]] = {}
        """For the columns that are used within a word: their values, fit to stand between its quotes."""

    def macro(self, name: str, value: object, line: int) -> Macro:
        macro_name = _macro_name(name)
        return Macro(macro_name, self._value(macro_name, value), Place(_MAPPING, line))

    def _value(self, name: str, value: object) -> str:
        if name.lower().startswith("my.") and isinstance(value, str | os.PathLike):
            return self._piece(name, quote(_text(value, name)))
        if name.lower().startswith("my.") and isinstance(value, list | tuple):
            members = ", ".join(self._value(name, each) for each in value)
            return f"{{{members}}}".replace(_inert("$$("), "$(DOLLAR)$(DOLLAR)(")  # A match fills in no list.
        command = command_named(name)
        if command == "environment" and isinstance(value, Mapping):
            words = (f"{self._word(name, key)}={self._word(name, each)}" for key, each in value.items())
            return f'"{" ".join(words)}"'
        if not isinstance(value, list | tuple):
            return self._piece(name, value)
        if command == "arguments":
            return f'"{" ".join(self._word(name, each) for each in value)}"'
        if command != "packages" and any(not isinstance(each, Template) and "," in _text(each, name) for each in value):
            raise SubmitError(f"{name}: a name in this list has a comma, and would be taken for two")
        return ", ".join(self._piece(name, each) for each in value)

    def _piece(self, name: str, value: object) -> str:
        if isinstance(value, Template):
            return value.text
        text = _text(value, name)
        for found in _REFERENCE.finditer(text):
            if found[1].lower() in (*COUNTERS, "cluster", "clusterid", *self._columns):
                self._warn(f"{name}: {found[0]} is taken as plain text. To have it filled in, use idlepool.Template.")
        return _inert(text)

    def _word(self, name: str, value: object) -> str:
        if isinstance(value, Template):
            return f"'{_REFERENCE.sub(self._within_a_word, _doubled(value.text))}'"
        return f"'{self._piece(name, _doubled(_text(value, name)))}'"

    def _within_a_word(self, reference: re.Match[str]) -> str:
        if (column := reference[1].lower()) not in self._columns:
            return reference[0]
        self.quoted_columns[column + _AS_A_WORD] = list(map(_doubled, self._columns[column]))
        return f"$({column}{_AS_A_WORD})"


def _text(value: object, name: str) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, str | Expr) or hasattr(value, "__float__"):
        return str(value)
    raise TypeError(f"{name} must be text, a number or a path, not {type(value).__name__}")


def _doubled(text: str) -> str:
    return text.replace("'", "''").replace('"', '""')


def _inert(text: str) -> str:
    """Neither submit nor a match finds a macro in it, and the proofreader no comment."""
    return text.replace("$$(", "$$(DOLLARDOLLAR)(").replace("$", "$(DOLLAR)").replace("#", "$(no.such.macro:#)")
