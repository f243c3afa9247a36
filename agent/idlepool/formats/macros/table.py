"""The macro table, and expansion against it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from idlepool.formats.macros import functions
from idlepool.formats.macros.lines import NOWHERE, Place
from idlepool.formats.macros.template import MacroError, Reference, Template, compile_template
from idlepool.text import excerpt

MAX_EXPANDED_CHARACTERS = 2**20
_MAX_DEPTH = 64
_MAX_REFERENCES = 50_000
_TOO_LONG = f"the value grows past the limit of {MAX_EXPANDED_CHARACTERS:,} characters"


class Macro(NamedTuple):
    name: str
    text: str
    """As written: not expanded."""
    place: Place = NOWHERE


@dataclass
class Trace:
    """What one or more expansions met."""

    used: set[str] = field(default_factory=set)
    """The defined macros that were read, in lower case."""
    undefined: dict[str, Place] = field(default_factory=dict)
    """Each undefined name that had no default, as written, with the first place that named it."""


class MacroTable:
    def __init__(self, *, environment: Mapping[str, str] | None = None, folder: Path | None = None) -> None:
        """`environment` answers `$ENV()`. `$Ff()` starts from `folder`, or else from the current one."""
        self.environment = environment or {}
        self.folder = folder
        self._macros: dict[str, Macro] = {}
        self._beneath: MacroTable | None = None

    def define(self, name: str, text: str, place: Place = NOWHERE) -> Macro:
        key = name.lower()
        if f"$({key}" in text.lower():
            try:
                text = self._with_earlier_value(key, compile_template(text)).strip()
            except MacroError as mistake:
                raise place.error(str(mistake)) from None
        macro = self._macros[key] = Macro(name, text, place)
        return macro

    def get(self, name: str) -> Macro | None:
        return self._find(name.lower())

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def __iter__(self) -> Iterator[Macro]:
        """Each macro's latest definition, in the order in which the names first appeared."""
        return iter(self._flattened().values())

    def overlay(self, values: Mapping[str, str]) -> "MacroTable":
        """A table that has `values`, which may hold macros, and otherwise reads through to this one."""
        layer = MacroTable(environment=self.environment, folder=self.folder)
        layer._macros = {name.lower(): Macro(name, text) for name, text in values.items()}
        layer._beneath = self
        return layer

    def copy(self) -> "MacroTable":
        twin = MacroTable(environment=self.environment, folder=self.folder)
        twin._macros = self._flattened()
        return twin

    def value(self, name: str, trace: Trace | None = None) -> str | None:
        key = name.lower()
        if (macro := self._find(key)) is None:
            return None
        if trace is not None:
            trace.used.add(key)
        return self.expand(macro.text, macro.place, trace)

    def expand(self, text: str, place: Place = NOWHERE, trace: Trace | None = None) -> str:
        if "$" not in text:
            return text
        expansion = _Expansion(self, place, trace)
        try:
            return expansion.render(compile_template(text)).strip()
        except MacroError as mistake:
            raise expansion.place.error(str(mistake)) from None
        except RecursionError:
            raise place.error("macros are nested too deeply") from None

    def _find(self, key: str) -> Macro | None:
        macro = self._macros.get(key)
        return self._beneath._find(key) if macro is None and self._beneath is not None else macro

    def _flattened(self) -> dict[str, Macro]:
        return ({} if self._beneath is None else self._beneath._flattened()) | self._macros

    def _with_earlier_value(self, key: str, template: Template) -> str:
        """The template's text, with each `$(key)` replaced by what `key` stands for so far."""
        earlier = self._find(key)
        pieces: list[str] = []
        length = 0
        for part in template:
            if isinstance(part, str):
                piece = part
            elif not isinstance(part, Reference):
                inner = self._with_earlier_value(key, part.arguments)
                piece = part.source if part.function == "?" else f"${part.function}({inner})"
            elif part.name == key:
                piece = (earlier and earlier.text) or self._with_earlier_value(key, part.default or ())
            elif part.default and isinstance(part.name, str):
                piece = f"{part.source.partition(':')[0]}:{self._with_earlier_value(key, part.default)})"
            else:
                piece = part.source
            pieces.append(piece)
            if (length := length + len(piece)) > MAX_EXPANDED_CHARACTERS:
                raise MacroError(_TOO_LONG)
        return "".join(pieces)


class _Expansion:
    """One expansion in progress. After a failure, `place` is that of the macro whose text was at fault."""

    __slots__ = ("_open", "_references", "_table", "_trace", "environment", "folder", "place")

    def __init__(self, table: MacroTable, place: Place, trace: Trace | None) -> None:
        self.environment = table.environment
        self.folder = table.folder
        self.place = place
        self._table = table
        self._trace = trace
        self._open: list[str] = []
        self._references = 0

    def render(self, template: Template) -> str:
        pieces: list[str] = []
        length = 0
        for part in template:
            if isinstance(part, str):
                piece = part
            elif (references := self._references + 1) > _MAX_REFERENCES:
                raise MacroError(f"the value takes more than {_MAX_REFERENCES:,} macro references to expand")
            elif isinstance(part, Reference):
                self._references = references
                piece = self._resolve(part)
            else:
                self._references = references
                arguments = self.render(part.arguments)
                try:
                    piece = functions.call(part.function, arguments, self)
                except functions.BadArgumentsError as mistake:
                    raise MacroError(f"{excerpt(part.source)}: {mistake}") from None
            pieces.append(piece)
            if (length := length + len(piece)) > MAX_EXPANDED_CHARACTERS:
                raise MacroError(_TOO_LONG)
        return "".join(pieces)

    def lookup(self, name: str) -> str | None:
        key = name.lower()
        if (macro := self._table._find(key)) is None:
            return "$" if key == "dollar" else None
        if self._trace is not None:
            self._trace.used.add(key)
        if "$" not in macro.text:
            return macro.text
        if macro.name in self._open:
            circle = " -> ".join([*self._open[self._open.index(macro.name) :], macro.name])
            raise MacroError(f"macros refer to each other in a circle: {circle}")
        if len(self._open) >= _MAX_DEPTH:
            raise MacroError(f"macros refer to other macros more than {_MAX_DEPTH} deep")
        outer = self.place
        self._open.append(macro.name)
        if macro.place.line is not None:
            self.place = macro.place
        value = self.render(compile_template(macro.text))
        self._open.pop()
        self.place = outer
        return value

    def note_undefined(self, name: str) -> None:
        if self._trace is not None:
            self._trace.undefined.setdefault(name, self.place)

    def _resolve(self, reference: Reference) -> str:
        name = reference.name if isinstance(reference.name, str) else self.render(reference.name)
        if value := self.lookup(name):
            return value
        if reference.default is not None:
            return self.render(reference.default)
        if value is None:
            self.note_undefined(reference.source[2:-1] if isinstance(reference.name, str) else name)
        return ""
