"""Partial evaluation: works out what one ad already decides of an expression, and leaves what needs the other.

Whether a subexpression depends on TARGET is found by running it in a scope that raises at the first look at TARGET.
One that finishes would have finished the same way against every target.
"""

import enum
from typing import Any, Final

from idlepool.classad import tree
from idlepool.classad.expr import ABANDONED, Expr, parse
from idlepool.classad.functions import BUILT_INS
from idlepool.classad.names import reachable
from idlepool.classad.printer import text_of
from idlepool.classad.scope import Run, Scope, code_of
from idlepool.classad.table import Table
from idlepool.classad.tree import Node
from idlepool.classad.values import ERROR, UNDEFINED, Special, truth

_DECIDED: Final = {True: parse("true"), False: parse("false")}
"""Most policies settle to one of these, a dozen times at each reading of an idle agent's sensors."""

_OPEN: Final = object()  # the value of whatever depends on TARGET
_STEPS_PER_VISIT = 8


class _Need(enum.Enum):
    """How much of a subexpression's value its surroundings can tell."""

    VALUE = enum.auto()
    LOGIC = enum.auto()  # true, false, undefined or error
    TRUTH = enum.auto()  # true or not


class _TargetNeeded(Exception):
    pass


class _ScopeWithoutTarget(Scope):
    __slots__ = ()

    def __init__(self, ad: Table, run: Run) -> None:
        self.ad, self.outer, self.run = ad, None, run

    def __getattr__(self, name: str) -> Any:
        raise _TargetNeeded  # `target` is the one slot left unset


def settle(expr: Expr, my: Table, *, now: float | None) -> Expr:
    """An expression that is true of the same targets, with each condition that `my` decides replaced by its outcome.

    Numbers and strings stay references, so the result can be published without the values behind its conditions.
    An expression too costly to settle comes back as it is.
    """
    original = expr._tree
    try:
        settled = _Settler(my, now).settle(original, _Need.TRUTH)
        if isinstance(settled, tree.Literal) and type(settled.value) is bool:
            return _DECIDED[settled.value]
        return parse(text_of(settled if isinstance(original, tree.Parentheses) else tree.unwrapped(settled)))
    except ABANDONED:
        return expr


class _Settler:
    def __init__(self, my: Table, now: float | None) -> None:
        self.my = my
        self.run = Run(now)
        self.scope = _ScopeWithoutTarget(my, self.run)

    def value(self, node: Node) -> Any:
        run = self.run
        run.spend(_STEPS_PER_VISIT + node.cost // 4)
        run.in_progress.clear()
        run.depth = run.random_draws = 0
        try:
            value = code_of(node)(self.scope)
        except _TargetNeeded:
            return _OPEN
        return _OPEN if run.random_draws else value

    def settle(self, node: Node, need: _Need) -> Node:
        if isinstance(node, tree.Literal):
            return node
        value = self.value(node)
        if type(value) in (bool, Special):
            return tree.Literal(value)
        match node:
            case tree.Reference(side="" | "my") if value is _OPEN:
                return self.inline(node, need)
            case tree.Parentheses(children=(inner,)):
                inner = self.settle(inner, need)
                stands_alone = isinstance(inner, tree.Literal | tree.Parentheses)
                return inner if stands_alone else tree.Parentheses(inner)
            case tree.Chain(operators=("&&" | "||" as operator, *_)):
                return self.logical(operator, node.children, need)
            case tree.Conditional() | tree.Call(key="ifthenelse", children=(_, _, _)):
                return self.conditional(node, need)
            case tree.Fallback():
                return self.fallback(node.children)
            case tree.Unary(operator=operator, children=(operand,)):
                return tree.Unary(operator, self.settle(operand, _Need.LOGIC if operator == "!" else _Need.VALUE))
            case tree.Chain():
                return tree.Chain(node.operators, self.operands(node))
            case tree.Subscript():
                return tree.Subscript(*self.operands(node))
            case tree.Call() if node.key in BUILT_INS and not BUILT_INS[node.key].takes_trees:
                return tree.Call(node.name, self.operands(node))
        # Lists and ads stay as written, because string() can read their text.
        return node

    def operands(self, node: Node) -> list[Node]:
        return [self.settle(child, _Need.VALUE) for child in node.children]

    def inline(self, reference: tree.Reference, need: _Need) -> Node:
        definition = self.my._find(reference.key)
        if not isinstance(definition, Node):
            return reference
        # A circular attribute is undefined inside itself, which its text alone would not be.
        reached = reachable([definition], self.my, sides=("", "my"))
        self.run.spend(len(reached))
        return reference if reference.key in reached else self.settle(definition, need)

    def logical(self, operator: str, operands: tuple[Node, ...], need: _Need) -> Node:
        neutral = operator == "&&"
        kept: list[Node] = []
        for operand in operands:
            # An error before the last `||` hides a later true, so there it is not the same as false.
            only_truth = need is _Need.TRUTH and (neutral or operand is operands[-1])
            settled = self.settle(operand, _Need.TRUTH if only_truth else _Need.LOGIC)
            outcome = truth(settled.value) if isinstance(settled, tree.Literal) else _OPEN
            if outcome is neutral:
                continue
            if outcome is not _OPEN and need is _Need.TRUTH:
                if neutral:
                    return tree.Literal(outcome)
                if outcome is UNDEFINED:
                    continue
            kept.append(settled)
            if outcome is (not neutral) or outcome is ERROR:
                break
        if not kept:
            return tree.Literal(neutral)
        if len(kept) == 1:
            if need is not _Need.VALUE:
                return kept[0]
            kept.insert(0, tree.Literal(neutral))  # `true && 5` is true, not 5
        return tree.Chain([operator] * (len(kept) - 1), kept)

    def conditional(self, node: Node, need: _Need) -> Node:
        condition, then, otherwise = node.children
        value = self.value(condition)
        if value is not _OPEN:
            return self.settle(then if truth(value) else otherwise, need)
        parts = [self.settle(condition, _Need.LOGIC), self.settle(then, need), self.settle(otherwise, need)]
        return tree.Call(node.name, parts) if isinstance(node, tree.Call) else tree.Conditional(*parts)

    def fallback(self, choices: tuple[Node, ...]) -> Node:
        kept = []
        for choice in choices:
            value = self.value(choice)
            if value is not UNDEFINED:
                kept.append(self.settle(choice, _Need.VALUE))
                if value is not _OPEN:
                    break
        return kept[0] if len(kept) == 1 else tree.Fallback(*kept)
