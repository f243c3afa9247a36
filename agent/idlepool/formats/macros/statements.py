"""Reads a file's statements: carries out assignments, `if` and `include`, and hands the rest to its caller."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from idlepool.errors import UserError
from idlepool.formats.macros import conditions
from idlepool.formats.macros.lines import Line, Place, logical_lines, read_file_text, split_lines
from idlepool.formats.macros.table import Macro, MacroTable, Trace
from idlepool.text import excerpt

_MAX_INCLUDE_DEPTH = 20
_MAX_INCLUDES = 200
_ASSIGNMENT = re.compile(r"(\+?(?:[\w.]|\$\([\w.]+\))++)\s*(=|@=|:)\s*(.*)")
_KEYWORD = re.compile(r"(\w*)\s*(.*)")
_COLON_STATEMENTS = frozenset({"include", "error", "warning", "use"})


class Directive(NamedTuple):
    """A line that is no assignment, such as `queue 5` or `use POLICY : Desktop`."""

    keyword: str
    """The first word, in lower case."""
    rest: str
    """What follows it, not expanded."""
    text: str
    place: Place
    following: Iterator[Line]
    """The same file's next logical lines. Those that the caller takes are not read as statements."""

    def not_understood(self) -> UserError:
        fix = "Write `name = value`, begin a comment with #, or end the line above with \\ if this continues it."
        return self.place.error(f"cannot understand {excerpt(self.text)}", fix)


class StatementReader:
    def __init__(self, table: MacroTable, *, colon_assigns: bool = False, include_folder: Path | None = None) -> None:
        """`colon_assigns` accepts `NAME : value`. Includes start from `include_folder`, or else beside their file."""
        self.table = table
        self.sources: list[Path] = []
        """Every file read or looked for so far."""
        self.warnings: list[str] = []
        """From `warning : text` lines."""
        self.trace = Trace()
        """What conditions and includes used."""
        self._colon_assigns = colon_assigns
        self._include_folder = include_folder
        self._includes = 0

    def read_file(self, path: Path) -> Iterator[Macro | Directive]:
        self.sources.append(path)
        return self._read(read_file_text(path), str(path), path.parent, 0)

    def read_text(self, text: str, file: str | None = None) -> Iterator[Macro | Directive]:
        return self._read(text, file, Path(), 0)

    def _read(self, text: str, file: str | None, folder: Path, depth: int) -> Iterator[Macro | Directive]:
        physical = split_lines(text, file)
        lines = logical_lines(physical)
        branches = conditions.Branches(self.table, self.trace)
        for line in lines:
            if assignment := self._assignment(line, physical):
                if branches.active:
                    yield self._define(*assignment, line.place)
                continue
            words = _KEYWORD.fullmatch(line.text)
            assert words is not None
            keyword, rest = words[1].lower(), words[2]
            if keyword in conditions.KEYWORDS:
                branches.follow(keyword, rest, line.place)
            elif not branches.active:
                continue
            elif keyword == "include" and ":" in rest:
                yield from self._include(rest, line.place, folder, depth + 1)
            elif keyword == "error" and rest.startswith(":"):
                raise line.place.error(f"the file stops with an error: {self._expand(rest[1:], line.place)}")
            elif keyword == "warning" and rest.startswith(":"):
                self.warnings.append(str(line.place.error(self._expand(rest[1:], line.place))))
            else:
                yield Directive(keyword, rest, line.text, line.place, lines)
        branches.finish()

    def _assignment(self, line: Line, physical: Iterator[Line]) -> tuple[str, str] | None:
        if (match := _ASSIGNMENT.fullmatch(line.text)) is None:
            return None
        name, operator, value = match.groups()
        if operator == ":" and (not self._colon_assigns or name.lower() in _COLON_STATEMENTS):
            return None
        return name, _multi_line_value(value, line.place, physical) if operator == "@=" else value

    def _define(self, name: str, value: str, place: Place) -> Macro:
        name = self._expand(name, place)
        return self.table.define(f"MY.{name[1:]}" if name.startswith("+") else name, value, place)

    def _expand(self, text: str, place: Place) -> str:
        return self.table.expand(text, place, self.trace).strip()

    def _include(self, rest: str, place: Place, folder: Path, depth: int) -> Iterator[Macro | Directive]:
        before, _, after = rest.partition(":")
        options, name = before.lower().split(), self._expand(after, place)
        if "command" in options or name.endswith("|"):
            fix = "Run it yourself, save its output, and write `include : FILE`."
            raise place.error("`include command` is not supported: idlepool runs no command to read a file", fix)
        if options not in ([], ["ifexist"]) or not name:
            raise place.error("the form is `include : FILE` or `include ifexist : FILE`")
        self._includes += 1
        if depth > _MAX_INCLUDE_DEPTH:
            raise place.error(f"includes go more than {_MAX_INCLUDE_DEPTH} deep", "Does a file include itself?")
        if self._includes > _MAX_INCLUDES:
            raise place.error(f"there are more than {_MAX_INCLUDES} includes")
        path = (self._include_folder or folder) / name
        self.sources.append(path)
        if not os.path.isfile(path):
            if options and not os.path.exists(path):
                return
            raise place.error(f"cannot include {path}: there is no such file")
        yield from self._read(read_file_text(path), str(path), path.parent, depth)


def _multi_line_value(tag: str, place: Place, physical: Iterator[Line]) -> str:
    body: list[str] = []
    for line in physical:
        text = line.text.strip()
        if text == f"@{tag}":
            return "\n".join(body)
        if not text.startswith("#"):
            body.append(text)
    raise place.error("this multi-line value is never closed", f"End it with a line {excerpt('@' + tag)}.")
