"""JSON that someone else wrote."""

from typing import TypeVar

import msgspec

T = TypeVar("T")


def decode(content: bytes | str, shape: type[T]) -> T:
    """Raises only DecodeError. msgspec has other exceptions for deep nesting and, in some releases, for bad UTF-8."""
    try:
        return msgspec.json.decode(content, type=shape)
    except (RecursionError, UnicodeError) as failure:
        raise msgspec.DecodeError(f"JSON is nested too deeply, or is not UTF-8: {failure}") from None
