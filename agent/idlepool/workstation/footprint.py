"""Keeps the agent from holding memory that it has no use for."""

import ctypes
import sys
from importlib import import_module
from types import ModuleType

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_METADATA = "importlib.metadata"


def import_network_lightly() -> None:
    """Call it before threads start. websockets loads `importlib.metadata`, some 700 KiB, for what we never use."""
    if _METADATA in sys.modules:
        return
    sys.modules[_METADATA] = ModuleType(_METADATA)
    try:
        import_module("websockets")
    except (ImportError, AttributeError):
        pass  # A release that wants more of it is imported as usual, when it is needed.
    finally:
        del sys.modules[_METADATA]


def keep_heap_small() -> None:
    """Call it before threads start. glibc gives each an arena of its own, which gains nothing under the GIL.

    Setting the thresholds stops glibc from raising them after each large transfer. They leave room for the two
    buffers of 256 KiB that asyncio takes for each read of TLS, which would otherwise be mapped and unmapped each time.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 272 << 10)
        mallopt(_M_TRIM_THRESHOLD, 768 << 10)
