"""The built-in functions. Importing a module of this package enters its functions in the registry."""

from idlepool.classad.functions import (  # noqa: F401
    arguments,
    lists,
    numbers,
    patterns,
    reflection,
    string_lists,
    strings,
    times,
)
from idlepool.classad.functions.registry import BUILT_INS, compile_call

__all__ = ["BUILT_INS", "compile_call"]
