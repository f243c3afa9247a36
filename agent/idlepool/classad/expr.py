"""Expressions as callers see them: parsed once, evaluated to Python values."""

from typing import TYPE_CHECKING, Any

from idlepool.classad.limits import CHARACTERS_PER_STEP, MAX_NESTING, MAX_TEXT, OverLimit
from idlepool.classad.parser import parse_tree
from idlepool.classad.printer import text_of
from idlepool.classad.scope import Members, Run, Scope, code_of
from idlepool.classad.table import Table, check_length, definition_of, tree_of
from idlepool.classad.tree import TOO_DEEP, Node
from idlepool.classad.values import ERROR, SCALARS, UNDEFINED, ClassAdSyntaxError

if TYPE_CHECKING:
    from idlepool.classad.ad import ClassAd

# RecursionError is for a caller that has already used up much of the stack.
ABANDONED = (OverLimit, ClassAdSyntaxError, RecursionError)

_NO_AD = Table()


class Expr:
    """An immutable expression, made by parse(). Equal to any other with the same str()."""

    __slots__ = ("_tree",)

    def __init__(self, tree: Node) -> None:
        self._tree = tree

    def evaluate(
        self, my: "ClassAd | None" = None, target: "ClassAd | None" = None, *, now: float | None = None
    ) -> Any:
        """The value, which is ERROR rather than an exception. `now` stands in for the clock."""
        tree, own = self._tree, _NO_AD if my is None else my
        if meter := own._meter or (None if target is None else target._meter):
            return meter._pay_for(tree, None, own, target, now)
        try:
            value = (tree.code or code_of(tree))(Scope(own, target, None, Run(now)))
            return value if type(value) in SCALARS else to_python(value)
        except ABANDONED:
            return ERROR

    def __str__(self) -> str:
        return text_of(self._tree)

    def __repr__(self) -> str:
        return f"parse({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return text_of(self._tree) == text_of(other._tree) if isinstance(other, Expr) else NotImplemented

    def __hash__(self) -> int:
        return hash(text_of(self._tree))

    def __reduce__(self) -> tuple[Any, ...]:
        return parse, (str(self),)


def to_python(value: Any, enclosing: tuple[tuple[int, int], ...] = ()) -> Any:
    """A value that no longer needs its evaluation: list members worked out, ads copied."""
    if type(value) is Members:
        mark = (id(value.definitions), id(value.scope.ad))
        if mark in enclosing:
            return UNDEFINED
        if len(enclosing) >= MAX_NESTING:
            raise OverLimit
        members = [to_python(member, (*enclosing, mark)) for member in value]
        value.scope.run.spend(sum(len(member) for member in members if type(member) is str) // CHARACTERS_PER_STEP)
        return members
    if isinstance(value, Scope):
        from idlepool.classad.ad import ClassAd  # ads hold expressions, and expressions yield ads

        tree = tree_of(value.ad)
        value.run.spend(4 * tree.cost)
        return definition_of(tree, ClassAd)
    return value


class _Cache(dict[str, Expr]):
    """Bounded by the length of the texts, which is what the trees' memory follows. Emptied when full."""

    room = 0

    def __missing__(self, text: str) -> Expr:
        check_length(text)
        try:
            expr = Expr(parse_tree(text))
            check_length(str(expr))
        except RecursionError:
            raise ClassAdSyntaxError(TOO_DEEP) from None
        if self.room <= 0:
            self.clear()
            self.room = MAX_TEXT // 4
        self.room -= len(text) + 16
        self[text] = expr
        return expr


_PARSED = _Cache()


def parse(text: str) -> Expr:
    """The expression that `text` spells. Raises ClassAdSyntaxError."""
    return _PARSED[text]
