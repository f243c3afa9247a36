"""How an ad keeps its attributes.

A definition is a scalar, a Table, a list of those, or the tree of any other expression.
"""

import functools
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Final

from idlepool.classad import tree
from idlepool.classad.limits import MAX_NESTING, MAX_TERMS, MAX_TEXT
from idlepool.classad.tokens import check_name
from idlepool.classad.tree import Node
from idlepool.classad.values import ClassAdSyntaxError, excerpt

if TYPE_CHECKING:
    from idlepool.classad.metering import Meter

_DELETED: Final = object()  # hides the parent's attribute


@functools.lru_cache(maxsize=4096)
def _key_and_spelling(name: str) -> tuple[str, str]:
    """Cached so that a million ads share one copy of each name."""
    check_name(name)
    return name.lower(), name


class Table:
    """`_names` holds the spelling of each key of `_own`, in the same order: half the memory of a second dict."""

    __slots__ = ("_meter", "_names", "_own", "_parent")

    def __init__(self, parent: "Table | None" = None) -> None:
        self._own: dict[str, Any] = {}
        self._names: list[str] = []
        self._parent = parent
        self._meter: Meter | None = None if parent is None else parent._meter

    def _find(self, key: str) -> Any:
        """The definition of a lower-cased name, or None."""
        table: Table | None = self
        while table is not None:
            found = table._own.get(key)
            if found is not None:
                return None if found is _DELETED else found
            table = table._parent
        return None

    def _define(self, name: str, definition: Any) -> None:
        key, name = _key_and_spelling(name)
        if key not in self._own:
            self._names.append(name)
        self._own[key] = definition

    def _delete(self, key: str) -> None:
        if self._parent is not None and self._parent._find(key) is not None:
            self._define(next(name for name in self._parent._definitions() if name.lower() == key), _DELETED)
        else:
            del self._names[list(self._own).index(key)]
            del self._own[key]

    def _definitions(self) -> dict[str, Any]:
        """Every attribute by the name as first spelled, the parents' first."""
        lineage, root = list[Table](), self
        while root._parent is not None:
            lineage.append(root)
            root = root._parent
        definitions = dict(zip(root._names, root._own.values(), strict=True))
        spellings = dict(zip(root._own, root._names, strict=True)) if lineage else {}
        for table in reversed(lineage):
            for name, (key, definition) in zip(table._names, table._own.items(), strict=True):
                if definition is _DELETED:
                    definitions.pop(spellings.get(key, name), None)
                else:
                    definitions[spellings.setdefault(key, name)] = definition
        return definitions


def definition_of(node: Node, kind: type[Table] = Table) -> Any:
    """The constant that a tree spells, or else the tree."""
    inner = tree.unwrapped(node)
    if isinstance(inner, tree.Literal):
        return inner.value
    if isinstance(inner, tree.AdLiteral):
        table = kind()
        for name, child in zip(inner.names, inner.children, strict=True):
            table._define(name, definition_of(child, kind))
        return table
    if isinstance(inner, tree.ListLiteral):
        members = [definition_of(child, kind) for child in inner.children]
        return node if any(isinstance(member, Node) for member in members) else members
    return node


def tree_of(definition: Any, depth: int = 1) -> Node:
    if depth > MAX_NESTING:
        raise ClassAdSyntaxError(tree.TOO_DEEP)
    match definition:
        case Node():
            return definition
        case list() if len(definition) >= MAX_TERMS:
            raise ClassAdSyntaxError(tree.TOO_MANY_TERMS)
        case list():
            return tree.ListLiteral(*[tree_of(member, depth + 1) for member in definition])
        case Table():
            definitions = definition._definitions()
            return tree.AdLiteral(list(definitions), [tree_of(each, depth + 1) for each in definitions.values()])
        case datetime():
            return tree.Call("absTime", [tree.Literal(definition.isoformat(timespec="seconds"))])
        case timedelta():
            return tree.Call("relTime", [tree.Literal(definition.total_seconds())])
    return tree.Literal(definition)


def check_length(text: str) -> None:
    if len(text) > MAX_TEXT:
        raise ClassAdSyntaxError(f"{excerpt(text)} is longer than {MAX_TEXT:,} characters.")
