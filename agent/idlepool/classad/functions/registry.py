"""Declares built-in functions, and calls them.

A function takes the calling Scope and then its ClassAd arguments; its Python signature says how many.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from idlepool.classad.limits import CHARACTERS_PER_STEP, MAX_TEXT, OverLimit
from idlepool.classad.scope import Code, Members, Scope
from idlepool.classad.tree import Call
from idlepool.classad.values import ERROR, UNDEFINED, Special

_Function = TypeVar("_Function", bound=Callable[..., Any])

_STEPS_PER_CALL = 4
_VARARGS = 0x04  # inspect.CO_VARARGS; that module takes longer to import than this whole package


class WrongArgument(Exception):
    """Makes the call's value error."""


class BuiltIn(NamedTuple):
    name: str
    function: Callable[..., Any]
    contagious: tuple[Special, ...]
    takes_trees: bool


BUILT_INS: dict[str, BuiltIn] = {}

ERROR_FIRST = (ERROR, UNDEFINED)
UNDEFINED_FIRST = (UNDEFINED, ERROR)


def built_in(
    name: str, contagious: tuple[Special, ...] = (), *, takes_trees: bool = False
) -> Callable[[_Function], _Function]:
    """The first of `contagious` found among the arguments is the result. HTCondor's functions differ in this."""

    def register(function: _Function) -> _Function:
        BUILT_INS[name.lower()] = BuiltIn(name, function, contagious, takes_trees)
        return function

    return register


def require(kind: type, *values: Any) -> None:
    for value in values:
        if type(value) is not kind:
            raise WrongArgument


def compile_call(call: Call, arguments: Sequence[Code]) -> Code:
    entry = BUILT_INS.get(call.key)
    if entry is None or not _accepts(entry.function, len(arguments)):
        return lambda scope: ERROR
    _, function, contagious, takes_trees = entry
    if takes_trees:
        trees = call.children
        return lambda scope: function(scope, *trees)

    def call_function(scope: Scope) -> Any:
        values = []
        characters = 0
        for argument in arguments:
            value = argument(scope)
            values.append(value)
            if type(value) is str:
                characters += len(value)
        scope.run.spend(_STEPS_PER_CALL + characters // CHARACTERS_PER_STEP)
        for special in contagious:
            if special in values:
                return special
        try:
            result = function(scope, *values)
        except (WrongArgument, ValueError, ArithmeticError):
            return ERROR
        if type(result) is list:
            scope.run.spend(len(result))
            return Members(result, scope)
        if type(result) is str and len(result) > MAX_TEXT:
            raise OverLimit
        return result

    return call_function


def _accepts(function: Callable[..., Any], count: int) -> bool:
    most = function.__code__.co_argcount - 1
    least = most - len(function.__defaults__ or ())
    return least <= count and (count <= most or bool(function.__code__.co_flags & _VARARGS))
