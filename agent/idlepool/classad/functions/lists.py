"""Functions that search and summarise lists."""

from collections.abc import Callable, Iterator
from typing import Any

from idlepool.classad.functions.registry import ERROR_FIRST, UNDEFINED_FIRST, WrongArgument, built_in, require
from idlepool.classad.limits import CHARACTERS_PER_STEP
from idlepool.classad.operators import BINARY, ORDERINGS
from idlepool.classad.scope import Members, Scope
from idlepool.classad.values import ERROR, NUMBERS, UNDEFINED, wrap


def _comparisons(scope: Scope, operator: str, members: Any, wanted: Any) -> Iterator[Any]:
    require(Members, members)
    compare = BINARY[operator]
    for member in members:
        if type(member) is str and type(wanted) is str:
            scope.run.spend((len(member) + len(wanted)) // CHARACTERS_PER_STEP)
        yield compare(member, wanted)


def _contains(scope: Scope, operator: str, members: Any, wanted: Any) -> Any:
    if isinstance(wanted, Members | Scope):
        return ERROR
    return True in _comparisons(scope, operator, members, wanted)


@built_in("member", UNDEFINED_FIRST)
def _member(scope: Scope, wanted: Any, members: Any) -> Any:
    return _contains(scope, "==", members, wanted)


@built_in("identicalMember")
def _identical_member(scope: Scope, wanted: Any, members: Any) -> Any:
    return UNDEFINED if members is UNDEFINED else _contains(scope, "is", members, wanted)


def _quantified(scope: Scope, operator: Any, members: Any, wanted: Any, *, decisive: bool) -> Any:
    if operator is UNDEFINED:
        return UNDEFINED
    if operator not in (*ORDERINGS, "is", "isnt"):
        return ERROR
    if members is UNDEFINED:
        return UNDEFINED
    for outcome in _comparisons(scope, operator, members, wanted):
        if outcome is ERROR:
            return ERROR
        if (outcome is True) is decisive:
            return decisive
    return not decisive


built_in("anyCompare")(lambda scope, op, members, wanted: _quantified(scope, op, members, wanted, decisive=True))
built_in("allCompare")(lambda scope, op, members, wanted: _quantified(scope, op, members, wanted, decisive=False))


def _numbers(members: Any) -> list[Any]:
    require(Members, members)
    numbers = [member for member in members if member is not UNDEFINED]
    if any(type(number) not in NUMBERS for number in numbers):
        raise WrongArgument
    return numbers


def summarise(numbers: list[Any], summary: Callable[[list[Any]], Any]) -> Any:
    """The summary is a real if any of the numbers is."""
    if len(numbers) == 1:
        return numbers[0]
    if any(type(number) is float for number in numbers):
        return float(summary(numbers))
    return wrap(int(summary(numbers)))


@built_in("sum", ERROR_FIRST)
def _sum(scope: Scope, members: Any) -> Any:
    return summarise(_numbers(members), sum)


@built_in("avg", ERROR_FIRST)
def _avg(scope: Scope, members: Any) -> Any:
    numbers = _numbers(members)
    return sum(numbers) / len(numbers) if numbers else 0


@built_in("min", ERROR_FIRST)
def _min(scope: Scope, members: Any) -> Any:
    numbers = _numbers(members)
    return summarise(numbers, min) if numbers else UNDEFINED


@built_in("max", ERROR_FIRST)
def _max(scope: Scope, members: Any) -> Any:
    numbers = _numbers(members)
    return summarise(numbers, max) if numbers else UNDEFINED
