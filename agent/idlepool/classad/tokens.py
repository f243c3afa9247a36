"""Splits text into tokens, and explains the characters that cannot be one."""

import re
from typing import NamedTuple

from idlepool.classad.limits import MAX_NAME, MAX_TERMS
from idlepool.classad.tree import RESERVED_WORDS, TOO_MANY_TERMS
from idlepool.classad.values import ClassAdSyntaxError, checked_text, excerpt, from_bytes, to_bytes

_TOKEN = re.compile(
    r"""(?:\s++|//[^\n]*+|/\*.*?\*/)*+
    (?: (?P<name>[A-Za-z_]\w*+)
      | (?P<number>(?:\d++(?:\.\d++)?|\.\d++)(?:[eE][-+]?\d++)?(?![\w.]))
      | (?P<bad_number>\.?\d[\w.]*+)
      | (?P<string>"(?:[^"\\]++|\\.)*+")
      | (?P<quoted_name>'(?:[^'\\]++|\\.)*+')
      | (?P<misspelt>===|!==|<>|=<|=>|/\*)
      | (?P<symbol>=\?=|=!=|>>>|<<|>>|[<>=!]=|&&|\|\||\?\s*+:|[-+*/%<>=!~&|^?:;,.(){}\[\]])
      | (?P<end>\Z)
      | (?P<stray>.)
    )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_ESCAPES = {b"a": b"\a", b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"v": b"\v"}
_MEANT = {"===": "=?=", "!==": "=!=", "<>": "!=", "=<": "<=", "=>": ">="}
_CURLY_QUOTES = "\u201c\u201d\u201e\u2018\u2019"
_MAX_TOKENS = 5 * MAX_TERMS


class Token(NamedTuple):
    """`kind` is "name", "number", "string" or "end", or else the symbol or reserved word itself."""

    kind: str
    value: str
    written: str


def tokenize(text: str) -> list[Token]:
    tokens: list[Token] = []
    for match in _TOKEN.finditer(checked_text(text)):
        kind = match.lastgroup or ""
        value = written = match[kind]
        if kind == "name":
            kind = written.lower() if written.lower() in RESERVED_WORDS else kind
        elif kind == "symbol":
            kind = "?:" if written[0] == "?" and written[-1] == ":" else written
        elif kind == "string":
            value = _unquote(written)
        elif kind == "quoted_name":
            kind, value = "name", _unquote(written)
        elif kind not in ("number", "end"):
            raise ClassAdSyntaxError(_explain(kind, written, text[match.start(kind) :]))
        if kind == "name":
            check_name(value)
        tokens.append(Token(kind, value, written))
        if len(tokens) > _MAX_TOKENS:
            raise ClassAdSyntaxError(TOO_MANY_TERMS)
    return tokens


def check_name(name: str) -> None:
    if not name:
        raise ClassAdSyntaxError("An attribute name cannot be empty.")
    if len(name) > MAX_NAME:
        raise ClassAdSyntaxError(f"The name {excerpt(name)} is longer than {MAX_NAME} characters.")
    if not name.isprintable():
        raise ClassAdSyntaxError(f"The name {excerpt(name)} contains a character that cannot be printed.")


def _unquote(written: str) -> str:
    body = written[1:-1]
    if "\\" not in body:
        return body
    return checked_text(from_bytes(re.sub(rb"(?s)\\(?:([0-3][0-7]{0,2}|[4-7][0-7]?)|(.))", _unescape, to_bytes(body))))


def _unescape(match: re.Match[bytes]) -> bytes:
    return bytes([int(match[1], 8)]) if match[1] else _ESCAPES.get(match[2], match[2])


def _explain(kind: str, written: str, rest: str) -> str:
    if kind == "bad_number":
        if re.fullmatch(r"(?i)[\d.]+(?:[kmgt]i?b?|b)", written):
            return f"{excerpt(written)} has a unit, which an expression cannot; write the plain number."
        return f"{excerpt(written)} is not a number; if it is text, put it in double quotes."
    if written in _MEANT:
        return f"`{written}` is not an operator; write `{_MEANT[written]}`."
    if written == "/*":
        return "A comment that starts with `/*` is never closed with `*/`."
    if written in "\"'":
        return f"The quote that opens {excerpt(rest)} is never closed."
    if written in _CURLY_QUOTES:
        return f'{written} is a typographic quote; write a straight double quote (").'
    if written == "#":
        return "`#` does not start a comment inside an expression; put the comment on a line of its own."
    if rest.startswith(("$(", "$$(")):
        return f"{excerpt(rest[: rest.find(')') + 1] or rest)} is a macro that has not been expanded."
    return f"The character {excerpt(written)} cannot be used outside double quotes."
