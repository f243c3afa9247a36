"""Finds the macro references in a text. A text is scanned once, however many jobs expand it."""

import re
from functools import lru_cache
from typing import NamedTuple

NAME = re.compile(r"[\w.]+")
_MAX_NESTING = 20
_FUNCTIONS = "ENV|INT|REAL|STRING|EVAL|CHOICE|SUBSTR|BASENAME|DIRNAME|RANDOM_CHOICE|RANDOM_INTEGER|F(?i:[fpdnxbqauw]*)"
_OPENING = re.compile(rf"\$\$|\$({_FUNCTIONS})?\(")
_NAME_PIECE = re.compile(r"[\w.]*")


class MacroError(Exception):
    """A reference that cannot be expanded. The table adds the place."""


class Reference(NamedTuple):
    name: "str | Template"
    """Lower case, or a template when the name is itself built from macros."""
    default: "Template | None"
    source: str


class Call(NamedTuple):
    function: str
    arguments: "Template"
    source: str


Template = tuple[str | Reference | Call, ...]


@lru_cache(maxsize=2048)
def compile_template(text: str) -> Template:
    closing: dict[int, int] = {}
    opened: list[int] = []
    for bracket in re.finditer(r"[()]", text):
        if bracket[0] == "(":
            opened.append(bracket.start())
        elif opened:
            closing[opened.pop()] = bracket.start()
    return _Scanner(text, closing).scan(0, len(text), 0)


class _Scanner(NamedTuple):
    text: str
    closing: dict[int, int]

    def scan(self, start: int, end: int, depth: int) -> Template:
        if depth > _MAX_NESTING:
            raise MacroError(f"macros are nested more than {_MAX_NESTING} deep")
        parts: list[str | Reference | Call] = []
        position = start
        while opening := _OPENING.search(self.text, position, end):
            position = opening.end()
            if opening[0] == "$$" or (part := self._part(opening, depth + 1)) is None:
                continue
            parts += [self.text[start : opening.start()], part]
            start = position = opening.start() + len(part.source)
        parts.append(self.text[start:end])
        return tuple(part for part in parts if part)

    def _part(self, opening: re.Match[str], depth: int) -> Reference | Call | None:
        start = opening.end()
        if (end := self.closing.get(start - 1)) is None:
            return None
        if opening[1]:
            return Call(opening[1], self.scan(start, end, depth), self.text[opening.start() : end + 1])
        name_end = self._end_of_name(start)
        asks_if_defined = self.text[name_end : name_end + 2] == "?)"
        if name_end == start or not (self.text[name_end] in ":)" or asks_if_defined):
            return None
        name, source = self.text[start:name_end], self.text[opening.start() : end + 1]
        if asks_if_defined:
            return Call("?", self.scan(start, name_end, depth), source)
        default = self.scan(name_end + 1, end, depth) if name_end < end else None
        return Reference(self.scan(start, name_end, depth) if "$" in name else name.lower(), default, source)

    def _end_of_name(self, position: int) -> int:
        while True:
            piece = _NAME_PIECE.match(self.text, position)
            assert piece is not None
            inner = _OPENING.match(self.text, piece.end())
            if inner is None or inner[0] == "$$":
                return piece.end()
            position = self.closing[inner.end() - 1] + 1
