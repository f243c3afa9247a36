"""Syntax tree to text: ours, which parses back exactly, and HTCondor's, which string() and unparse() must give."""

import functools
import math
import re
from typing import Any

from idlepool.classad import tree
from idlepool.classad.tree import Node
from idlepool.classad.values import to_bytes

_ESCAPES = {"\a": r"\a", "\b": r"\b", "\f": r"\f", "\n": r"\n", "\r": r"\r", "\t": r"\t", "\v": r"\v"}


def text_of(node: Node) -> str:
    if node.text is None:
        node.text = EXACT.show(node)
    return node.text


def quote(text: str) -> str:
    """The ClassAd string literal for `text`."""
    return EXACT.quote(text, '"')


@functools.lru_cache(maxsize=1024)
def _escape(char: str) -> str:
    if char in "\\\"'":
        return "\\" + char
    return _ESCAPES.get(char) or "".join(f"\\{byte:03o}" for byte in to_bytes(char))


def _precedence(node: Node) -> int:
    match node:
        case tree.Chain():
            return tree.PRECEDENCE[node.operators[0]]
        case tree.Conditional():
            return tree.CONDITIONAL
        case tree.Unary():
            return tree.UNARY
        case tree.Fallback():
            return tree.FALLBACK
    return tree.POSTFIX


class Printer:
    comma = ", "
    padding = ""
    unprintable = "\x00-\x1f\x7f-\x9f\udc80-\udcff"

    def real(self, number: float) -> str:
        return repr(number)

    def definitions(self, ad: tree.AdLiteral) -> list[tuple[str, Node]]:
        return list(zip(ad.names, ad.children, strict=True))

    def quote(self, text: str, mark: str) -> str:
        return mark + re.sub(rf"[\\{mark}{self.unprintable}]", lambda match: _escape(match[0]), text) + mark

    def name(self, name: str) -> str:
        plain = name.isascii() and name.isidentifier() and name.lower() not in tree.RESERVED_WORDS
        return name if plain else self.quote(name, "'")

    def scalar(self, value: Any) -> str:
        if type(value) is str:
            return self.quote(value, '"')
        if type(value) is not float:
            return str(value).lower()
        if math.isfinite(value):
            return self.real(value)
        return 'real("NaN")' if math.isnan(value) else 'real("INF")' if value > 0 else 'real("-INF")'

    def show(self, node: Node, loosest: int = tree.CONDITIONAL) -> str:
        if _precedence(node) < loosest:
            return f"({self.show(node)})"
        parts, pad = node.children, self.padding
        match node:
            case tree.Literal():
                return self.scalar(node.value)
            case tree.Reference():
                return f"{node.prefix}.{self.name(node.name)}" if node.prefix else self.name(node.name)
            case tree.Chain():
                level = _precedence(node)
                words = [self.show(parts[0], level)]
                for operator, operand in zip(node.operators, parts[1:], strict=True):
                    words += operator, self.show(operand, level + 1)
                return " ".join(words)
            case tree.Parentheses():
                return f"({self.show(parts[0])})"
            case tree.Unary():
                return pad + node.operator + self.show(parts[0], tree.UNARY)
            case tree.Call():
                return f"{self.name(node.name)}({self.comma.join([self.show(part) for part in parts])})"
            case tree.Conditional():
                return f"{self.show(parts[0], tree.CONDITIONAL + 1)} ? {self.show(parts[1])} : {self.show(parts[2])}"
            case tree.Fallback():
                last = self.show(parts[-1], tree.UNARY)
                return " ?: ".join([*[self.show(part, tree.FALLBACK) for part in parts[:-1]], last])
            case tree.Subscript():
                return f"{self.show(parts[0], tree.POSTFIX)}[{self.show(parts[1])}]"
            case tree.Select():
                # Without the space, the dot would be read as part of a number.
                dot = " ." if isinstance(parts[0], tree.Literal) and type(parts[0].value) in (int, float) else "."
                return self.show(parts[0], tree.POSTFIX) + dot + self.name(node.name)
            case tree.RootReference():
                return "." + self.name(node.name)
            case tree.AdLiteral():
                lines = [f"{self.name(name)} = {self.show(part)}" for name, part in self.definitions(node)]
                return f"[{pad}{'; '.join(lines)}{pad}]"
        return f"{{{pad}{self.comma.join([self.show(part) for part in parts])}{pad}}}"


class _HTCondorPrinter(Printer):
    comma = ","
    padding = " "
    unprintable = "\x00-\x1f\x7f-\U0010ffff"

    def real(self, number: float) -> str:
        return f"{number:.15E}" if number else repr(number)

    def definitions(self, ad: tree.AdLiteral) -> list[tuple[str, Node]]:
        return sorted(super().definitions(ad), key=lambda pair: (len(pair[0]), pair[0].lower()))


EXACT = Printer()
HTCONDOR_STYLE = _HTCondorPrinter()
