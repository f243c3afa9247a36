"""What the operators that evaluate all their operands do to values."""

import math
import operator
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, Final

from idlepool.classad.scope import Members, Scope
from idlepool.classad.values import ERROR, MAX_INT, MIN_INT, NUMBERS, UNDEFINED, fold_case, truth, wrap

Operator = Callable[[Any, Any], Any]

_TIMES = (datetime, timedelta)

ORDERINGS: Final[dict[str, Operator]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def _mismatch(a: Any, b: Any) -> Any:
    """The result for operands that an operator has no rule for."""
    if a is ERROR or b is ERROR:
        return ERROR
    return UNDEFINED if a is UNDEFINED or b is UNDEFINED else ERROR


def _comparison(compare: Operator) -> Operator:
    def apply(a: Any, b: Any) -> Any:
        kind = type(a)
        if kind is type(b):
            if kind is str:
                return compare(fold_case(a), fold_case(b))
            if kind in NUMBERS or kind in _TIMES:
                return compare(a, b)
        elif kind in NUMBERS and type(b) in NUMBERS:
            return compare(float(a), float(b))
        return _mismatch(a, b)

    return apply


def _identical(a: Any, b: Any) -> Any:
    kind = type(a)
    if kind is not type(b):
        return False
    if kind is Members or isinstance(a, Scope):
        return ERROR
    return a == b and (kind is not datetime or a.utcoffset() == b.utcoffset())


def _not_identical(a: Any, b: Any) -> Any:
    same = _identical(a, b)
    return ERROR if same is ERROR else not same


def _arithmetic(on_integers: Operator, on_reals: Operator, on_times: Operator | None = None) -> Operator:
    def apply(a: Any, b: Any) -> Any:
        left, right = type(a), type(b)
        if left in NUMBERS and right in NUMBERS:
            if left is float or right is float:
                result = on_reals(a, b)
                return ERROR if result == math.inf else result  # HTCondor lets only negative overflow through
            result = on_integers(a, b)
            return result if result is ERROR or MIN_INT <= result <= MAX_INT else wrap(result)
        if on_times and (left in _TIMES or right in _TIMES) and bool not in (left, right):
            try:
                return on_times(a, b)
            except (TypeError, ValueError, ArithmeticError):
                pass
        return _mismatch(a, b)

    return apply


def _divide_integers(a: int, b: int) -> Any:
    if b == 0:
        return ERROR
    quotient = abs(a) // abs(b)
    return min(quotient, MAX_INT) if (a < 0) == (b < 0) else -quotient


def _divide_reals(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _divide_time(a: Any, b: Any) -> Any:
    return a / b if type(b) in NUMBERS else _mismatch(a, b)


def _remainder(a: int, b: int) -> Any:
    if b == 0:
        return ERROR
    return abs(a) % abs(b) * (-1 if a < 0 else 1)


def _bitwise(combine: Operator) -> Operator:
    return lambda a, b: wrap(combine(a, b)) if type(a) is int and type(b) is int else _mismatch(a, b)


BINARY: Final[dict[str, Operator]] = {
    **{symbol: _comparison(compare) for symbol, compare in ORDERINGS.items()},
    "=?=": _identical,
    "is": _identical,
    "=!=": _not_identical,
    "isnt": _not_identical,
    "+": _arithmetic(operator.add, operator.add, operator.add),
    "-": _arithmetic(operator.sub, operator.sub, operator.sub),
    "*": _arithmetic(operator.mul, operator.mul, operator.mul),
    "/": _arithmetic(_divide_integers, _divide_reals, _divide_time),
    "%": _arithmetic(_remainder, lambda a, b: ERROR),
    "&": _bitwise(operator.and_),
    "|": _bitwise(operator.or_),
    "^": _bitwise(operator.xor),
    "<<": _bitwise(lambda a, b: a << b % 64),
    ">>": _bitwise(lambda a, b: a >> b % 64),
    ">>>": _bitwise(lambda a, b: a % 2**64 >> b % 64),
}


def _negate(a: Any) -> Any:
    if type(a) is int:
        return wrap(-a)
    if type(a) is timedelta:
        return BINARY["-"](timedelta(), a)  # the longest timedeltas have no negative
    return -a if type(a) is float else _mismatch(a, a)


def _not(a: Any) -> Any:
    value = a if type(a) is bool else truth(a)
    return not value if type(value) is bool else value


UNARY: Final[dict[str, Callable[[Any], Any]]] = {
    "-": _negate,
    "+": lambda a: a if type(a) in (int, float, timedelta) else _mismatch(a, a),
    "~": lambda a: ~a if type(a) is int else _mismatch(a, a),
    "!": _not,
}


def subscript(container: Any, index: Any) -> Any:
    if type(container) is Members and type(index) is int:
        return container[index] if 0 <= index < len(container) else ERROR
    if isinstance(container, Scope) and type(index) is str:
        container.run.spend(len(index) // 64)
        definition = container.ad._find(index.lower())
        return UNDEFINED if definition is None else container.value(definition, index.lower())
    return _mismatch(container, index)


def select(container: Any, key: str) -> Any:
    if isinstance(container, Scope):
        return container.select(key)
    if type(container) is Members:
        each = [ERROR if type(member) is Members else select(member, key) for member in container]
        return Members(each, container.scope)
    return _mismatch(container, container)
