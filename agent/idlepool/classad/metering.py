"""Evaluation that says what it cost, and stops at a limit, for callers that must not be held up by a stranger's ad."""

import sys
from typing import Any

from idlepool.classad.ad import ClassAd
from idlepool.classad.expr import ABANDONED, Expr, to_python
from idlepool.classad.limits import MAX_REGEX_SECONDS, MAX_STEPS
from idlepool.classad.scope import Run, Scope
from idlepool.classad.table import Table
from idlepool.classad.tree import Node
from idlepool.classad.values import ERROR, SCALARS

_STEPS_PER_REGEX_SECOND = MAX_STEPS / MAX_REGEX_SECONDS
_LEAST_REGEX_SECONDS = 0.05
"""A search's deadline also counts the process's other threads, so a short one could fail an innocent pattern."""


class Meter:
    def __init__(self, now: float, most: int = sys.maxsize) -> None:
        """Past `most` steps in all, every evaluation is error at once."""
        self.now, self.most = now, most
        self.steps = 0
        self.gave_up = False
        """Some evaluation ran past this limit, or the language's."""
        self.is_fickle = False
        """Some evaluation might come out otherwise another time: it read the clock, drew lots or was given up."""

    @property
    def is_spent(self) -> bool:
        return self.steps > self.most

    def watching(self, ad: ClassAd) -> ClassAd:
        """From now on this pays for all that is evaluated in the ad or against it, or in a child made later."""
        ad._meter = self
        return ad

    def evaluate(self, expr: object, my: ClassAd, target: ClassAd | None = None) -> Any:
        """Anything but an expression is its own value."""
        return self._pay_for(expr._tree, None, my, target, self.now) if isinstance(expr, Expr) else expr

    def try_out(self, ad: ClassAd, target: ClassAd, *, but: tuple[str, ...] = ()) -> str | None:
        """Evaluates each expression of the ad. Returns the name of the one at which the limit was passed."""
        for name, definition in ad._definitions().items():
            if isinstance(definition, Node) and name.lower() not in but:
                self._pay_for(definition, None, ad, target, self.now)
                if self.is_spent:
                    return name
        return None

    def _pay_for(self, definition: Any, key: str | None, my: Table, target: Table | None, now: float | None) -> Any:
        run = Run(now)
        if (left := self.most - self.steps) < MAX_STEPS:
            if left < 0:
                return ERROR
            run.steps, run.regex_seconds = left, max(left / _STEPS_PER_REGEX_SECOND, _LEAST_REGEX_SECONDS)
        steps, seconds = run.steps, run.regex_seconds
        try:
            value = Scope(my, target, None, run).value(definition, key)
            return value if type(value) in SCALARS else to_python(value)
        except ABANDONED:
            self.gave_up = self.is_fickle = True
            return ERROR
        finally:
            if run.has_read_the_clock or run.random_draws:
                self.is_fickle = True
            self.steps += steps - run.steps + int((seconds - run.regex_seconds) * _STEPS_PER_REGEX_SECOND)
