"""JSON that someone else wrote."""

from functools import lru_cache
from typing import Any, TypeVar, cast

import msgspec

T = TypeVar("T")

_decoder: Any = lru_cache(256)(msgspec.json.Decoder)
"""For a union of messages, making one takes far longer than using it."""


def decode(content: bytes | str, shape: type[T]) -> T:
    """Raises only DecodeError. msgspec has other exceptions for deep nesting and, in some releases, for bad UTF-8."""
    try:
        return cast(T, _decoder(shape).decode(content))
    except (RecursionError, UnicodeError) as failure:
        raise msgspec.DecodeError(f"JSON is nested too deeply, or is not UTF-8: {failure}") from None
