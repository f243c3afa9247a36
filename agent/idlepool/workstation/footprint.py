"""Keeps the C library from holding on to memory that the agent has freed."""

import ctypes
import sys

_M_TRIM_THRESHOLD, _M_ARENA_MAX = -1, -8


def keep_heap_small() -> None:
    """Call it before threads start. glibc gives each an arena of its own, which gains nothing under the GIL.

    Setting the threshold, even to its default, stops glibc from raising it after each large transfer.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_TRIM_THRESHOLD, 128 << 10)
