"""Which modules a piece of code imports, without running it."""

import ast
import dis
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType
from typing import NamedTuple

_JUMPS = frozenset((*dis.hasjrel, *dis.hasjabs))


class Import(NamedTuple):
    module: str
    """After `from a import b`, a.b is listed too, though it may be no module."""
    is_certain: bool
    """No condition or `try` guards it."""


def imports_of_code(code: CodeType, package: str, *, is_certain: bool = True) -> Iterator[Import]:
    guarded_from = min((each.start for each in dis.Bytecode(code).exception_entries), default=len(code.co_code))  # type: ignore[attr-defined]
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for at, step in enumerate(steps):
        is_certain = is_certain and step.opcode not in _JUMPS and step.offset < guarded_from
        if step.opname == "IMPORT_NAME":
            level, names = steps[at - 2].argval, steps[at - 1].argval
            yield from (Import(each, is_certain) for each in _named(step.argval, level, names or (), package))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from imports_of_code(constant, package, is_certain=False)


def imports_of_file(path: Path, package: str) -> Iterator[Import]:
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (Import(alias.name, node in tree.body) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            modules = _named(node.module or "", node.level, [alias.name for alias in node.names], package)
            yield from (Import(each, node in tree.body) for each in modules)


def _named(module: str, level: int, names: Iterable[str], package: str) -> Iterator[str]:
    with suppress(ImportError):
        module = resolve_name("." * level + module, package)
        yield from (module, *(f"{module}.{name}" for name in names))
