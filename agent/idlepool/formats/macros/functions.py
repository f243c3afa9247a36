"""The `$NAME(...)` macro functions."""

import math
import os
import random
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Protocol

from idlepool.formats.macros.template import NAME
from idlepool.text import excerpt

_FORMAT = re.compile(r"((?:[^%]|%%)*%[-+ #0]{0,5}\d{0,3}(?:\.\d{0,3})?)(?:ll|l|h)?([a-zA-Z])((?:[^%]|%%)*)")
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")


class BadArgumentsError(Exception):
    pass


class Scope(Protocol):
    environment: Mapping[str, str]
    folder: Path | None

    def lookup(self, name: str) -> str | None: ...

    def note_undefined(self, name: str) -> None: ...


def call(function: str, arguments: str, scope: Scope) -> str:
    if function.startswith("F"):
        return _file_name(function[1:].lower(), _macro(arguments, scope), scope)
    return _FUNCTIONS[function](arguments.strip(), scope)


def evaluate(text: str) -> object:
    """The value of a ClassAd expression, or None if `text` is not one."""
    if _INTEGER.fullmatch(text):
        return int(text)
    from idlepool.classad import ClassAdSyntaxError, parse  # Most files never need the expression language.

    try:
        return parse(text).evaluate(None, None)
    except ClassAdSyntaxError:
        return None


def _macro(name: str, scope: Scope) -> str:
    """The value of an argument that names a macro. Any other text stands for itself."""
    name = name.strip()
    if (value := scope.lookup(name)) is not None:
        return value
    if NAME.fullmatch(name):
        scope.note_undefined(name)
    return name


def _macro_or_text(argument: str, scope: Scope) -> str:
    value = scope.lookup(argument.strip())
    return (argument if value is None else value).strip()


def _number(argument: str, scope: Scope, kind: str = "an integer") -> int | float:
    text = _macro_or_text(argument, scope)
    value = evaluate(text)
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise BadArgumentsError(f"{excerpt(text)} does not evaluate to {kind}")
    return value


def _split(arguments: str, least: int, most: int, usage: str) -> list[str]:
    pieces = [piece.strip() for piece in arguments.split(",")]
    if not least <= len(pieces) <= most or not pieces[0]:
        raise BadArgumentsError(f"the form is {usage}")
    return pieces


def _split_format(arguments: str, default: str) -> tuple[str, str]:
    item, comma, form = arguments.rpartition(",")
    is_format = comma and ("%" in form or NAME.fullmatch(item.strip()))
    return (item, form.strip()) if is_format else (arguments, default)


def _printf(form: str, conversions: str, value: object) -> str:
    match = _FORMAT.fullmatch(form)
    if match is None or match[2] not in conversions:
        raise BadArgumentsError(f"{excerpt(form)} is not a format with one %{conversions[0]} or the like")
    return "".join(match.groups()) % (value,)


def _int(arguments: str, scope: Scope) -> str:
    item, form = _split_format(arguments, "%d")
    return _printf(form, "diuxXo", int(_number(item, scope)))


def _real(arguments: str, scope: Scope) -> str:
    item, form = _split_format(arguments, "%.16G")
    return _printf(form, "fFeEgG", float(_number(item, scope, "a number")))


def _string(arguments: str, scope: Scope) -> str:
    item, form = _split_format(arguments, "%s")
    text = _macro_or_text(item, scope)
    value = evaluate(text)
    return _printf(form, "s", value if isinstance(value, str) else text)


def _eval(arguments: str, scope: Scope) -> str:
    text = _macro_or_text(arguments, scope)
    value = evaluate(text)
    if value is None:
        raise BadArgumentsError(f"{excerpt(text)} is not an expression")
    return value if isinstance(value, str) else _literal(value)


def _literal(value: object) -> str:
    if isinstance(value, list | tuple):
        return "{ " + ",".join(map(_literal, value)) + " }"
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return str(value).lower()


def _env(arguments: str, scope: Scope) -> str:
    name, colon, default = arguments.partition(":")
    return scope.environment.get(name, default if colon else "UNDEFINED")


def _is_defined(name: str, scope: Scope) -> str:
    return "1" if scope.lookup(name) else "0"


def _items(listed: str, scope: Scope) -> list[str]:
    """A list that is written out, or that one macro holds."""
    if not (text := _macro_or_text(listed, scope)):
        raise BadArgumentsError("there is nothing to choose from")
    return [item.strip() for item in text.split(",")]


def _choice(arguments: str, scope: Scope) -> str:
    position, _, listed = arguments.partition(",")
    index, items = int(_number(position, scope)), _items(listed, scope)
    if not 0 <= index < len(items):
        raise BadArgumentsError(f"the index is {index}, but the choices are numbered 0 to {len(items) - 1}")
    return items[index]


def _random_choice(arguments: str, scope: Scope) -> str:
    return random.choice(_items(arguments, scope))


def _random_integer(arguments: str, scope: Scope) -> str:
    pieces = _split(arguments, 2, 3, "$RANDOM_INTEGER(min,max[,step])")
    low, high, step = (int(_number(piece, scope)) for piece in [*pieces, "1"][:3])
    if low > high or step < 1:
        raise BadArgumentsError("min must not be above max, and the step must be at least 1")
    return str(random.randrange(low, high + 1, step))


def _substr(arguments: str, scope: Scope) -> str:
    name, start, *length = _split(arguments, 2, 3, "$SUBSTR(name,start[,length])")
    if (text := scope.lookup(name)) is None:
        scope.note_undefined(name)
    rest = (text or "")[int(_number(start, scope)) :]
    return rest[: int(_number(length[0], scope))] if length else rest


def _basename(arguments: str, scope: Scope) -> str:
    name, *suffix = _split(arguments, 1, 2, "$BASENAME(name[,suffix])")
    return _file_name("nx", _macro(name, scope), scope).removesuffix("".join(suffix))


def _dirname(arguments: str, scope: Scope) -> str:
    return _file_name("p", _macro(arguments, scope), scope)


def _file_name(options: str, path: str, scope: Scope) -> str:
    if len(path) > 1 and path[0] == path[-1] and path[0] in "\"'":
        path = path[1:-1]
    if "f" in options:
        path = os.path.join(scope.folder or Path.cwd(), path)
    if "u" in options:
        path = path.replace("\\", "/")
    elif "w" in options:
        path = path.replace("/", "\\")
    if any(option in options for option in "pdnx"):
        path = _file_name_parts(options, path)
    quote = "" if "q" not in options else "'" if "a" in options else '"'
    return f"{quote}{path}{quote}"


def _file_name_parts(options: str, path: str) -> str:
    *folders, name = re.split(r"(?<=[/\\])", path)
    stem, dot, extension = name.rpartition(".") if "." in name[1:] else (name, "", "")
    if "x" in options and ("d" in options or "p" in options):
        options += "n"
    if "d" in options:
        folders = folders[-options.count("d") :]
    folder = "".join(folders) if "d" in options or "p" in options else ""
    if "b" in options and "n" not in options:
        dot = ""
        if "x" not in options:
            folder = folder[:-1]
    return folder + (stem if "n" in options else "") + (dot + extension if "x" in options else "")


_FUNCTIONS: dict[str, Callable[[str, Scope], str]] = {
    "?": _is_defined,
    "BASENAME": _basename,
    "CHOICE": _choice,
    "DIRNAME": _dirname,
    "ENV": _env,
    "EVAL": _eval,
    "INT": _int,
    "RANDOM_CHOICE": _random_choice,
    "RANDOM_INTEGER": _random_integer,
    "REAL": _real,
    "STRING": _string,
    "SUBSTR": _substr,
}
