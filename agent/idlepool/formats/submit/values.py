"""Readers for the values of commands. Each raises UserError or ValueError, and its caller adds the place."""

import fnmatch
import math
import posixpath
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from pathlib import PureWindowsPath

from idlepool.classad import ClassAdSyntaxError, Expr, parse
from idlepool.classad.analysis import FUNCTION_NAMES, functions_called, references
from idlepool.errors import UserError
from idlepool.formats.arguments import join_arguments, split_arguments, split_environment, split_variable
from idlepool.formats.endings import SIGNALS
from idlepool.formats.submit.commands import FALSE_WORDS, TRUE_WORDS
from idlepool.formats.submit.file_lists import split_file_list
from idlepool.text import closest, excerpt

KIB = 2**10
MIB = 2**20
_LARGEST = 2**53
_SIZE = re.compile(r"([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})\s*(?:([KMGTP])(?:I?B)?|(B))?", re.IGNORECASE)
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_PLAIN_STRING = re.compile(r'"([^"\\]*)"')
_IN_DOUBLE_QUOTES = re.compile(r'"((?:[^"]++|"")*+)"')
_BARE_DOUBLE_QUOTE = re.compile(r'(?<!\\)"')
_OLD_STYLE_WORD = re.compile(r"[^ \t\r\n]+")
_CURLY_QUOTES = "\u201c\u201d\u201e\u2018\u2019"
_RETYPE_QUOTES = "Replace the curly quotes with straight ones."
_QUOTING = """Put double quotes around the whole value, and single quotes around each part: "-m 'two words'"."""


def did_you_mean(word: str, choices: list[str], cutoff: float = 0.7) -> str:
    return f"Did you mean `{close}`?" if (close := closest(word, choices, cutoff)) else ""


def is_text(text: str) -> bool:
    """False for a file name or variable whose bytes are not UTF-8, and which therefore cannot travel in an ad."""
    return text.isascii() or not re.search("[\ud800-\udfff]", text)


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text


def boolean(text: str) -> bool:
    if text.lower() in TRUE_WORDS + FALSE_WORDS:
        return text.lower() in TRUE_WORDS
    if not isinstance(value := _constant(text), int):
        raise UserError(f"{excerpt(text)} is neither true nor false")
    return bool(value)


def integer(text: str) -> int:
    value = _constant(text)
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 2**31 or value % 1:
        raise UserError(f"{excerpt(text)} is not a whole number between -2147483647 and 2147483647")
    return int(value)


def natural(text: str) -> int:
    if (value := integer(text)) < 0:
        raise UserError(f"{excerpt(text)} is less than 0")
    return value


def choice(text: str, choices: tuple[str, ...], yes: str = "", no: str = "") -> str:
    """One of the upper-case `choices`. `yes` and `no` are what the words for true and false stand for."""
    word = unquoted(text).lower()
    chosen = yes if word in TRUE_WORDS else no if word in FALSE_WORDS else word.upper()
    if chosen not in choices:
        raise UserError(f"{excerpt(text)} is not one of {', '.join(choices)}", fix=did_you_mean(word, list(choices)))
    return chosen


def string_literal(text: str) -> str:
    if not isinstance(value := _constant(text), str) or "\0" in value:
        raise ValueError(f"{excerpt(text)} is not text in double quotes")
    return value


def _constant(text: str) -> object:
    if _INTEGER.fullmatch(text):
        return int(text)
    try:
        return parse(text).evaluate(None, None)
    except ClassAdSyntaxError:
        return None


def expression(text: str) -> Expr | int | str:
    """A ClassAd expression. The literals that sweeps vary are read without the parser."""
    if _INTEGER.fullmatch(text):
        return int(text)
    if plain := _PLAIN_STRING.fullmatch(text):
        return plain[1]
    return _parsed(text)


@lru_cache(maxsize=256)
def _parsed(text: str) -> Expr:
    try:
        parsed = parse(text)
    except ClassAdSyntaxError as failure:
        fix = _RETYPE_QUOTES if set(text) & set(_CURLY_QUOTES) else "" if '"' in text else "Text needs double quotes."
        raise UserError(f"{excerpt(text)} is not an expression: {failure}", fix=fix) from None
    for function in sorted(functions_called(parsed)):
        if function.lower() not in {name.lower() for name in FUNCTION_NAMES}:
            raise UserError(f"there is no function `{function}`", fix=did_you_mean(function, list(FUNCTION_NAMES)))
    return parsed


def condition(text: str) -> Expr | int | str:
    """An expression that is to give a number or a truth value."""
    if isinstance(_constant(text), str):
        raise UserError(f"{excerpt(text)} is text, not an expression", fix="Remove the outer double quotes.")
    return expression(text)


def test(text: str) -> Expr | bool:
    """A condition that the pool goes on checking."""
    if text.lower() in TRUE_WORDS + FALSE_WORDS:
        return boolean(text)
    value = condition(text)
    return value if isinstance(value, Expr) else bool(value)


def count(text: str) -> Expr | int | None:
    return _amount(text, "Write a whole number, or an expression.")


def size(text: str, unit: int) -> Expr | int | None:
    """A size in `unit` bytes, rounded up. A bare number is in that unit already."""
    fix = f"Write a size such as 500MB or 1.5GB (a bare number is in {'MiB' if unit == MIB else 'KiB'})."
    if (match := _SIZE.fullmatch(text)) is None:
        return _amount(text, fix)
    number, prefix, in_bytes = match.groups()
    scale = 1 if in_bytes else 1024 ** ("KMGTP".index(prefix.upper()) + 1) if prefix else unit
    amount = -(-(Fraction(number) if "." in number else int(number)) * scale // unit)
    if amount > _LARGEST:
        raise UserError(f"{excerpt(text)} is too large", fix=fix)
    return int(amount)


def _amount(text: str, fix: str) -> Expr | int | None:
    if text.lower() == "undefined":
        return None
    value = _constant(text)
    if value is not None and references(parsed := _parsed(text)):
        return parsed
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= _LARGEST:
        raise UserError(f"cannot understand {excerpt(text)}", fix=fix)
    return math.ceil(value)


def folders(text: str) -> list[str] | None:
    """Full paths on the workstation, which need not exist here: parted by commas, or as a ClassAd list."""
    listed = _constant(text) if text.startswith("{") else [name.strip("\"' ") for name in split_file_list(text)]
    if not isinstance(listed, list) or not all(isinstance(name, str) for name in listed):
        raise UserError(f"{excerpt(text)} is not a list of folders", fix="Write their paths, parted by commas.")
    return list(dict.fromkeys(_folder(name) for name in listed if name)) or None


def _folder(name: str) -> str:
    if name[0] in _CURLY_QUOTES:
        raise UserError(f"{excerpt(name)} begins with a curly quote", fix=_RETYPE_QUOTES)
    if not (name.startswith("/") or PureWindowsPath(name).is_absolute()) or ".." in PureWindowsPath(name).parts:
        fix = "Write it as the workstation has it, such as /lab/data, with no ~ or `..`."
        raise UserError(f"{excerpt(name)} is not a folder's full path", fix=fix)
    if re.search(r"[\s;:][\"']?/[^/]|\s#\s", name[2:]):
        raise UserError(f"{excerpt(name)} looks like more than one folder", fix="Put commas between them.")
    if "*" in name:
        raise UserError(f"the * in {excerpt(name)} is not expanded", fix="Name the folder that holds them all.")
    return posixpath.normpath(f"/{name.lstrip('/')}") if name.startswith("/") else name


def signal_name(text: str) -> str:
    name = unquoted(text).upper().removeprefix("SIG")
    for number, known in SIGNALS.items():
        if name in (known.removeprefix("SIG"), str(number)):
            return known
    raise UserError(f"{excerpt(text)} is not a signal", fix="Write a name such as SIGTERM or SIGINT.")


def arguments(text: str) -> str:
    """Either style of `arguments`, in the new style."""
    if text.isalnum():
        return text
    if text[0] == '"':
        new_style = _inside_double_quotes(text)
        if "'" in new_style:
            split_arguments(new_style)
        return new_style
    if text[0] in _CURLY_QUOTES:
        raise UserError("the value begins with a curly quote", fix=_RETYPE_QUOTES)
    if '"' in text:
        if _BARE_DOUBLE_QUOTE.search(text):
            raise UserError("a double quote stands in the middle of the value", fix=_QUOTING)
        text = text.replace('\\"', '"')
    words = _OLD_STYLE_WORD.findall(text)
    return join_arguments(words) if "'" in text else " ".join(words)


def environment(text: str) -> dict[str, str]:
    if text[0] == '"':
        return split_environment(_inside_double_quotes(text))
    if text[0] in _CURLY_QUOTES:
        raise UserError("the value begins with a curly quote", fix=_RETYPE_QUOTES)
    return dict(split_variable(part.lstrip()) for part in re.split(r"[;\n]", text) if part.strip())


def _inside_double_quotes(text: str) -> str:
    if (quoted := _IN_DOUBLE_QUOTES.match(text)) is None:
        raise UserError("the opening double quote is never closed", fix=_QUOTING)
    if quoted.end() < len(text):
        raise UserError(f"{excerpt(text[quoted.end() :].strip())} follows the closing double quote", fix=_QUOTING)
    return quoted[1].replace('""', '"')


def chosen_variables(text: str, environ: Mapping[str, str]) -> dict[str, str]:
    """What `getenv` copies: all, none, or those that match a list of patterns, less those that match one after `!`."""
    if text.lower() in TRUE_WORDS + FALSE_WORDS:
        return dict(environ) if boolean(text) else {}
    patterns = re.findall(r"[^\s,;]+", unquoted(text).lower())
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")] or ["*"]
    unwanted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]

    def matches(name: str, among: list[str]) -> bool:
        return any(fnmatch.fnmatchcase(name.lower(), pattern.replace("[", "[[]")) for pattern in among)

    return {name: value for name, value in environ.items() if matches(name, wanted) and not matches(name, unwanted)}
