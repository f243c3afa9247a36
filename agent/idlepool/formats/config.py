"""HTCondor's configuration files: macros, the old `NAME : value` form, and `use CATEGORY : Template`."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from idlepool.errors import UserError
from idlepool.formats.macros import Directive, Macro, MacroTable, StatementReader
from idlepool.text import excerpt

_CALL = re.compile(r"([^\s,(]+)\s*(?:\(((?:[^()]|\([^()]*\))*)\))?|\(")
_PARAMETER = re.compile(r"\$\(([1-9])(?:(\?)|:([^()]*))?\)")


class Template(NamedTuple):
    category: str
    name: str
    text: str
    """May hold its arguments as `$(1)` or `$(1:default)`, and `$(1?)` for whether one is given."""
    defaults: Mapping[str, str] = {}
    """Values that the template brings only where the file has not set its own."""
    numbers: tuple[str, ...] = ()
    """The macros that it makes from its arguments, and that must come to numbers."""


class Config:
    """Defaults, and one file read on top of them."""

    def __init__(
        self, table: MacroTable, templates: Iterable[Template] = (), synonyms: Iterable[tuple[str, str]] = ()
    ) -> None:
        """Each pair of `synonyms` is two names for one macro."""
        self.table = table
        self.reader = StatementReader(table, colon_assigns=True)
        self.written: list[Macro] = []
        """The assignments of the file and its includes, in order. Not those of defaults or templates."""
        self._templates = {(each.category.lower(), each.name.lower()): each for each in templates}
        self._synonyms = {name.lower(): other for pair in synonyms for name, other in (pair, pair[::-1])}

    def read_defaults(self, text: str, file: str) -> None:
        self._follow(self.reader.read_text(text, file), [])

    def read_text(self, text: str, file: str) -> None:
        self._follow(self.reader.read_text(text, file), self.written)

    def read_file(self, path: Path) -> None:
        self._follow(self.reader.read_file(path), self.written)

    def _follow(self, statements: Iterable[Macro | Directive], assignments: list[Macro]) -> None:
        for statement in statements:
            if isinstance(statement, Macro):
                assignments.append(self._share_with_synonym(statement))
            elif statement.keyword == "use":
                self._use(statement)
            else:
                raise statement.not_understood()

    def _share_with_synonym(self, macro: Macro) -> Macro:
        if (other := self._synonyms.get(macro.name.lower())) is None:
            return macro
        # Defining the other name first lets `A = $(B) more` take the earlier value, as `A = $(A) more` does.
        text = self.table.define(other, macro.text, macro.place).text
        return self.table.define(macro.name, text, macro.place)

    def _use(self, directive: Directive) -> None:
        category, _, names = self.table.expand(directive.rest, directive.place, self.reader.trace).partition(":")
        for name, arguments in _CALL.findall(names) or [("", "")]:
            template = self._templates.get((category.strip().lower(), name.lower()))
            if template is None:
                alike = [each for key, each in self._templates.items() if key[0] == category.strip().lower()]
                known = ", ".join(f"`{each.category} : {each.name}`" for each in alike or self._templates.values())
                raise directive.place.error(f"{excerpt(directive.text)} is not supported", f"There are {known}.")
            written = {macro.name.lower() for macro in self.written}
            for macro_name, text in template.defaults.items():
                if macro_name.lower() not in written:
                    self.table.define(macro_name, text, directive.place)
            text = _filled_in(template, arguments, directive)
            try:
                self.read_defaults(text, f"{template.category} : {template.name}")
                for macro_name in template.numbers:
                    self.table.expand(f"$REAL({macro_name})")
            except UserError as mistake:
                raise directive.place.error(mistake.cause, mistake.fix) from None


def _filled_in(template: Template, arguments: str, directive: Directive) -> str:
    given = {str(number): text.strip() for number, text in enumerate(arguments.split(","), start=1) if text.strip()}
    if given.keys() - {parameter[1] for parameter in _PARAMETER.finditer(template.text)}:
        raise directive.place.error(f"there are too many arguments for {template.name}")

    def value(parameter: re.Match[str]) -> str:
        return str(parameter[1] in given) if parameter[2] else given.get(parameter[1], parameter[3] or "")

    return _PARAMETER.sub(value, template.text)
