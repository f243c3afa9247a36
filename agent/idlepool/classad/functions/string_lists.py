"""Functions on lists that are written as one string, such as "R, python"."""

import re
from collections.abc import Callable
from typing import Any

from idlepool.classad.functions.lists import summarise
from idlepool.classad.functions.numbers import as_real
from idlepool.classad.functions.registry import ERROR_FIRST, built_in, require
from idlepool.classad.operators import BINARY
from idlepool.classad.scope import Scope
from idlepool.classad.values import UNDEFINED, fold_case

SEPARATORS = ", "
_WHITE_SPACE = " \t\n\r\f\v"


def items(scope: Scope, text: Any, separators: Any) -> list[str]:
    require(str, text, separators)
    distinct = set(separators)
    scope.run.spend(len(distinct) * (1 + len(text) // 256))
    for separator in distinct:
        text = text.replace(separator, "\0")  # no ClassAd string has a NUL of its own
    fields = text.split("\0")
    scope.run.spend(len(fields) // 2)
    return [item for field in fields if (item := field.strip(_WHITE_SPACE))]


def _numbers(scope: Scope, text: Any, separators: Any) -> list[Any]:
    words = items(scope, text, separators)
    scope.run.spend(8 * len(words))
    return [int(word) if re.fullmatch(r"[-+]?[0-9]{1,18}", word) else as_real(word) for word in words]


def _summary(name: str, summary: Callable[[list[Any]], Any], if_empty: Any) -> None:
    @built_in(name)
    def summarised(scope: Scope, text: Any, separators: Any = SEPARATORS) -> Any:
        numbers = _numbers(scope, text, separators)
        return summarise(numbers, summary) if numbers else if_empty


_summary("stringListSum", sum, 0.0)
_summary("stringListAvg", lambda numbers: BINARY["/"](sum(numbers), len(numbers)), 0.0)
_summary("stringListMin", min, UNDEFINED)
_summary("stringListMax", max, UNDEFINED)


@built_in("stringListSize")
def _size(scope: Scope, text: Any, separators: Any = SEPARATORS) -> int:
    return len(items(scope, text, separators))


def _containment(name: str, fold: Callable[[str], str], *, of_a_list: bool) -> None:
    @built_in(name)
    def contained(scope: Scope, part: Any, whole: Any, separators: Any = SEPARATORS) -> Any:
        separators = SEPARATORS if separators is UNDEFINED else separators
        require(str, separators)
        if part is UNDEFINED and whole is UNDEFINED:
            return UNDEFINED
        part = "" if part is UNDEFINED else part
        require(str, part)
        available = set(map(fold, items(scope, "" if whole is UNDEFINED else whole, separators)))
        return available.issuperset(map(fold, items(scope, part, separators) if of_a_list else [part]))


_containment("stringListMember", str, of_a_list=False)
_containment("stringListIMember", fold_case, of_a_list=False)
_containment("stringListSubsetMatch", str, of_a_list=True)
_containment("stringListISubsetMatch", fold_case, of_a_list=True)


@built_in("stringListsIntersect", ERROR_FIRST)
def _intersect(scope: Scope, a: Any, b: Any, separators: Any = SEPARATORS) -> bool:
    return not set(items(scope, a, separators)).isdisjoint(items(scope, b, separators))
