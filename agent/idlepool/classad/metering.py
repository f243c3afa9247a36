"""Evaluation that says what it cost, for callers that put one stranger's expression to very many ads."""

from typing import Any

from idlepool.classad.ad import ClassAd
from idlepool.classad.expr import ABANDONED, Expr, to_python
from idlepool.classad.limits import MAX_REGEX_SECONDS, MAX_STEPS
from idlepool.classad.scope import Run, Scope
from idlepool.classad.values import ERROR, SCALARS

_STEPS_PER_REGEX_SECOND = MAX_STEPS / MAX_REGEX_SECONDS


class Meter:
    def __init__(self, now: float) -> None:
        self.now = now
        self.steps = 0
        self.gave_up = False
        """Some evaluation ran past the language's limits."""

    def evaluate(self, expr: object, my: ClassAd, target: ClassAd | None = None) -> Any:
        """Anything but an expression is its own value."""
        if not isinstance(expr, Expr):
            return expr
        run = Run(self.now)
        try:
            value = Scope(my, target, None, run).value(expr._tree, None)
            return value if type(value) in SCALARS else to_python(value)
        except ABANDONED:
            self.gave_up = True
            return ERROR
        finally:
            self.steps += MAX_STEPS - run.steps + int((MAX_REGEX_SECONDS - run.regex_seconds) * _STEPS_PER_REGEX_SECOND)
