"""The state of one evaluation: where names are looked up, what is in progress, and what it may still spend.

While an expression runs, an ad value is a Scope and a list value is a Members. Both evaluate their contents only on
demand, which is what lets `l = {1, l[0]}` mean something.
"""

import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from idlepool.classad.limits import MAX_DEPTH, MAX_REGEX_SECONDS, MAX_STEPS, OverLimit
from idlepool.classad.table import Table
from idlepool.classad.tree import ROOT_NAMES, SIDES, Node
from idlepool.classad.values import SCALARS, UNDEFINED

Code = Callable[["Scope"], Any]


def code_of(node: Node) -> Code:
    if node.code is None:
        # Commands that only read and print ads never load the compiler.
        from idlepool.classad.compiler import compile_tree

        return compile_tree(node)
    return node.code


class Run:
    """One evaluation's clock and allowances. The class attributes are the starting values."""

    steps = MAX_STEPS
    depth = 0
    regex_seconds = MAX_REGEX_SECONDS
    random_draws = 0
    has_read_the_clock = False

    def __init__(self, now: float | None) -> None:
        self._now = now
        self.in_progress: set[Hashable] = set()

    def now(self) -> int:
        self.has_read_the_clock = True
        if self._now is None:
            self._now = time.time()
        return int(self._now)

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise OverLimit


class Scope:
    """An ad in its surroundings: facing a `target`, or nested in an `outer` ad."""

    __slots__ = ("ad", "outer", "run", "target")

    def __init__(self, ad: Table, target: Table | None, outer: "Scope | None", run: Run) -> None:
        self.ad = ad
        self.target = target
        self.outer = outer
        self.run = run

    def value(self, definition: Any, key: Hashable) -> Any:
        """What a definition in this ad comes to. `key` tells it from the ad's other definitions."""
        if isinstance(definition, Node):
            run = self.run
            mark = (id(self.ad), key)
            if mark in run.in_progress:
                return UNDEFINED
            run.steps -= definition.cost + 2
            run.depth += definition.height + 1
            if run.steps < 0 or run.depth > MAX_DEPTH:
                raise OverLimit
            run.in_progress.add(mark)
            result = (definition.code or code_of(definition))(self)
            run.in_progress.remove(mark)
            run.depth -= definition.height + 1
            return result
        if type(definition) is list:
            return Members(definition, self)
        if isinstance(definition, Table):
            return Scope(definition, None, self, self.run)
        return definition

    def holder(self, key: str) -> "tuple[Scope, Any] | None":
        """The nearest ad, from this one outwards, that defines a name, and the definition."""
        scope: Scope | None = self
        while scope is not None:
            definition = scope.ad._find(key)
            if definition is not None:
                return scope, definition
            scope = scope.outer
            self.run.spend(1)
        return None

    def select(self, key: str) -> Any:
        """`ad.key`: an attribute, or else one of the names that every ad knows."""
        if found := self.holder(key):
            return found[0].value(found[1], key)
        if key == "currenttime":
            return self.run.now()
        if key in SIDES:
            return self if SIDES[key] == "my" else self.facing() or UNDEFINED
        if key in ROOT_NAMES:
            return self.root()
        return (self.outer or UNDEFINED) if key == "parent" else UNDEFINED

    def outermost(self) -> "Scope":
        scope = self
        while scope.outer is not None:
            scope = scope.outer
        return scope

    def root(self) -> "Scope":
        """In a match, the root is above both ads and holds none of their attributes."""
        top = self.outermost()
        return top if top.target is None else Scope(Table(), None, None, self.run)

    def facing(self) -> "Scope | None":
        """The other ad of the match, from where this one is TARGET."""
        top = self if self.outer is None else self.outermost()
        return None if top.target is None else Scope(top.target, top.ad, None, self.run)


class Members:
    """A list value: definitions, or values already worked out, and the scope in which they are read."""

    __slots__ = ("definitions", "scope")

    def __init__(self, definitions: Sequence[Any], scope: Scope) -> None:
        self.definitions = definitions
        self.scope = scope

    def __len__(self) -> int:
        return len(self.definitions)

    def __iter__(self) -> Iterator[Any]:
        scope = self.scope
        scope.run.spend(len(self.definitions))
        for definition in self.definitions:
            yield definition if type(definition) in SCALARS else scope.value(definition, id(definition))

    def __getitem__(self, index: int) -> Any:
        definition = self.definitions[index]
        return self.scope.value(definition, id(definition))
