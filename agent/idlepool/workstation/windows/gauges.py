"""Free memory, and the cost of the network."""

import ctypes
import struct
import sys
from ctypes import wintypes
from functools import cache

assert sys.platform == "win32"

import psutil

_LOW_MEMORY = 0
_CONNECTIVITY_HINT = struct.Struct("<4xi2x?x")
_FIXED_ALLOWANCE, _PAID_BY_THE_BYTE = 2, 3


def available_mib() -> int:
    return psutil.virtual_memory().available >> 20


def memory_is_low() -> bool:
    """Windows' own verdict, on which it asks programs to give memory back."""
    low = wintypes.BOOL()
    ctypes.windll.kernel32.QueryMemoryResourceNotification(_low_memory_notice(), ctypes.byref(low))
    return bool(low)


def is_metered() -> bool | None:
    """None if Windows does not tell, as before version 2004 of Windows 10."""
    hint = ctypes.create_string_buffer(_CONNECTIVITY_HINT.size)
    ask = getattr(ctypes.windll.iphlpapi, "GetNetworkConnectivityHint", None)
    if ask is None or ask(hint):
        return None
    cost, roaming = _CONNECTIVITY_HINT.unpack(hint.raw)
    return bool(roaming or cost in (_FIXED_ALLOWANCE, _PAID_BY_THE_BYTE))


@cache
def _low_memory_notice() -> wintypes.HANDLE:
    create = ctypes.WinDLL("kernel32").CreateMemoryResourceNotification
    create.restype = wintypes.HANDLE
    return wintypes.HANDLE(create(_LOW_MEMORY))
