"""Questions that the rest of idlepool asks about expressions. Not part of the public API."""

from collections.abc import Iterable
from typing import Final

from idlepool.classad import tree
from idlepool.classad.ad import ClassAd
from idlepool.classad.expr import Expr
from idlepool.classad.functions import BUILT_INS
from idlepool.classad.names import names_in, reachable, walk
from idlepool.classad.printer import quote
from idlepool.classad.settling import settle
from idlepool.classad.table import Table
from idlepool.classad.values import is_true

__all__ = [
    "FUNCTION_NAMES",
    "clauses",
    "compared",
    "compound_names",
    "functions_called",
    "is_true",
    "quote",
    "reachable_names",
    "references",
    "settle",
]

FUNCTION_NAMES: Final = frozenset(entry.name for entry in BUILT_INS.values())
_BY_SIZE: Final = ("<", "<=", ">", ">=")


def references(expr: Expr) -> frozenset[tuple[str, str]]:
    """(scope, name as written) for each attribute read, where scope is "", "my" or "target"."""
    return names_in(expr._tree)


def reachable_names(exprs: Iterable[Expr], ad: ClassAd) -> frozenset[str]:
    """The lower-cased names, of any scope, that the expressions read, directly or through `ad`'s attributes.

    A name that is only computed during evaluation, as in `eval(strcat("Slot", n))`, cannot be among them.
    """
    return reachable((expr._tree for expr in exprs), ad)


def compound_names(ad: ClassAd) -> list[str]:
    """Of the attributes that are expressions or ads, which alone can read others."""
    return [name for name, each in ad._definitions().items() if isinstance(each, (tree.Node, Table))]


def functions_called(expr: Expr) -> frozenset[str]:
    return frozenset(node.name for node, _ in walk(expr._tree) if isinstance(node, tree.Call))


def clauses(expr: Expr) -> list[Expr]:
    """The operands of the outermost `&&`s, without their parentheses."""
    node = tree.unwrapped(expr._tree)
    if not (isinstance(node, tree.Chain) and node.operators[0] == "&&"):
        return [expr]
    return [clause for operand in node.children for clause in clauses(Expr(tree.unwrapped(operand)))]


def compared(expr: Expr) -> list[Expr]:
    """The two sides of a comparison by size. Empty for any other expression."""
    node = tree.unwrapped(expr._tree)
    is_comparison = isinstance(node, tree.Chain) and len(node.operators) == 1 and node.operators[0] in _BY_SIZE
    return [Expr(side) for side in node.children] if is_comparison else []
