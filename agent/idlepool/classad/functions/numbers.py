"""Functions that test types, convert to numbers and do arithmetic."""

import math
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from idlepool.classad.functions.registry import ERROR_FIRST, WrongArgument, built_in
from idlepool.classad.scope import Members, Scope
from idlepool.classad.values import ERROR, MAX_INT, MIN_INT, NUMBERS, UNDEFINED, fold_case, truth, wrap

# What C's strtod reads from the start of a string.
_LEADING_NUMBER = r"(?ia)\s*+([-+]?(?:(0x[\da-f]++(?:\.[\da-f]*+)?)|(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?|inf|nan))"


def _type_test(name: str, test: Callable[[Any], bool]) -> None:
    built_in(name)(lambda scope, value: test(value))


_type_test("isUndefined", lambda value: value is UNDEFINED)
_type_test("isError", lambda value: value is ERROR)
_type_test("isString", lambda value: type(value) is str)
_type_test("isInteger", lambda value: type(value) is int)
_type_test("isReal", lambda value: type(value) is float)
_type_test("isBoolean", lambda value: type(value) is bool)
_type_test("isList", lambda value: type(value) is Members)
_type_test("isClassAd", lambda value: isinstance(value, Scope))
_type_test("isAbstime", lambda value: type(value) is datetime)
_type_test("isReltime", lambda value: type(value) is timedelta)


def as_real(value: Any) -> float:
    if type(value) in NUMBERS:
        return float(value)
    if type(value) is str and (match := re.match(_LEADING_NUMBER, value)):
        return float.fromhex(match[1]) if match[2] else float(match[1])
    if type(value) is datetime:
        return value.timestamp()
    if type(value) is timedelta:
        return value.total_seconds()
    raise WrongArgument


def _as_integer(value: Any, rounding: Callable[[float], int]) -> int:
    if type(value) is int:
        return value
    number = rounding(as_real(value))
    if not MIN_INT <= number <= MAX_INT:
        raise WrongArgument
    return number


built_in("real", ERROR_FIRST)(lambda scope, value: as_real(value))
built_in("int", ERROR_FIRST)(lambda scope, value: _as_integer(value, math.trunc))
built_in("floor")(lambda scope, value: _as_integer(value, math.floor))
built_in("ceiling")(lambda scope, value: _as_integer(value, math.ceil))
built_in("ceil")(lambda scope, value: _as_integer(value, math.ceil))
built_in("round")(lambda scope, value: _as_integer(value, round))


@built_in("bool")
def _bool(scope: Scope, value: Any) -> Any:
    if type(value) is str:
        return {"true": True, "false": False}.get(fold_case(value), UNDEFINED)
    return bool(value) if type(value) is timedelta else truth(value)


@built_in("pow")
def _pow(scope: Scope, base: Any, exponent: Any) -> Any:
    power = math.pow(as_real(base), as_real(exponent))
    if type(base) is int and type(exponent) is int and exponent >= 0:
        # HTCondor's rounding, which makes pow(-2, 3) -7; an expression must mean the same in both systems.
        return _as_integer(power + 0.5, math.trunc)
    return power


@built_in("quantize")
def _quantize(scope: Scope, value: Any, step: Any) -> Any:
    number = as_real(value)
    if type(step) is Members:
        sizes, step = step, 0
        for step in sizes:
            if as_real(step) >= number:
                return step
    if abs(as_real(step)) <= 1e-8:
        return value
    if type(value) is int and type(step) is int:
        return wrap(-(-value // step) * step)
    return math.ceil(number / as_real(step)) * as_real(step)


@built_in("random")
def _random(scope: Scope, bound: Any = 1.0) -> Any:
    import random

    if type(bound) not in (int, float) or not 0 < bound < math.inf:
        return ERROR
    scope.run.random_draws += 1
    return random.randrange(bound) if type(bound) is int else random.random() * bound
