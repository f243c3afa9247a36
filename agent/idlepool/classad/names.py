"""Finds the attribute names that an expression reads, without evaluating it."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from idlepool.classad import tree
from idlepool.classad.expr import parse
from idlepool.classad.table import Table, tree_of
from idlepool.classad.tree import Node
from idlepool.classad.values import SCALARS, ClassAdSyntaxError


def walk(root: Node, *, into_eval: bool = False) -> Iterator[tuple[Node, tuple[frozenset[str], ...]]]:
    """Each node, with the names that the ad literals around it define."""
    pending: list[tuple[Node, tuple[frozenset[str], ...]]] = [(root, ())]
    while pending:
        node, bound = pending.pop()
        yield node, bound
        if isinstance(node, tree.AdLiteral):
            bound = (*bound, frozenset(name.lower() for name in node.names))
        pending += [(child, bound) for child in node.children]
        match node:
            case tree.Call(key="eval", children=(argument,)) if into_eval:
                pending += [(inner, bound) for inner in _parsed(tree.unwrapped(argument))]


def _parsed(argument: Node) -> list[Node]:
    if isinstance(argument, tree.Literal) and type(argument.value) is str:
        try:
            return [parse(argument.value)._tree]
        except ClassAdSyntaxError:
            pass
    return []


@functools.lru_cache(maxsize=512)
def names_in(root: Node, *, into_eval: bool = False) -> frozenset[tuple[str, str]]:
    """(side, name as written) for every attribute read from outside the expression."""
    found = set()
    for node, bound in walk(root, into_eval=into_eval):
        match node:
            case tree.Reference(side=side, name=name) if side or node.key not in tree.SCOPE_NAMES:
                pass
            case tree.Subscript(children=(tree.Reference(side="", key=key), tree.Literal(value=str(name)))) if (
                key in tree.SIDES
            ):
                side = tree.SIDES[key]
            case tree.Select(children=(base,), name=name) if _is_scope(base) and name.lower() not in tree.SCOPE_NAMES:
                side, bound = "", ()
            case tree.RootReference(name=name):
                side, bound = "my", ()
            case _:
                continue
        if side == "target" or not any(name.lower() in names for names in bound):
            found.add((side, name))
    return frozenset(found)


def _is_scope(node: Node) -> bool:
    """Whether a node is one of the roundabout ways to an ad of the match, such as `TARGET.MY` or `parent`."""
    node = tree.unwrapped(node)
    return isinstance(node, tree.Reference | tree.Select) and node.name.lower() in tree.SCOPE_NAMES


def reachable(roots: Iterable[Node], ad: Table, sides: tuple[str, ...] = ("", "my", "target")) -> frozenset[str]:
    seen: set[str] = set()
    pending: list[Any] = list(roots)
    while pending:
        for side, name in names_in(pending.pop(), into_eval=True):
            key = name.lower()
            if side in sides and key not in seen:
                seen.add(key)
                definition = ad._find(key)
                if definition is not None and type(definition) not in SCALARS:
                    pending.append(tree_of(definition))
    return frozenset(seen)
