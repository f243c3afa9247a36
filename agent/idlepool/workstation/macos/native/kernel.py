"""What only Darwin's kernel can say of a process, or do to a file."""

import os
import struct
from ctypes import c_char_p, c_int, c_size_t, c_uint32, c_void_p, create_string_buffer
from functools import cache
from typing import NamedTuple

from idlepool.workstation.macos.native.binding import SYSTEM, check_errno, function, library

_RUSAGE_VERSION = 2
# Of rusage_info_v2 in sys/resource.h: two times, the footprint, the children's two times, and bytes written.
_RUSAGE = struct.Struct("=16x2Q40xQ16x2Q40xQ")
_FILTERS = {"file-read-data": 1, "mach-lookup": 2}
_FLAGS_ATTRIBUTE = struct.pack("=HH5I", 5, 0, 0x00040000, 0, 0, 0, 0)
_NO_FOLLOW = 1


class Meter(NamedTuple):
    user: float
    system: float
    childrens_user: float
    """Of the children that it has waited for."""
    childrens_system: float
    memory_kib: int
    written_kib: int


def meter(pid: int) -> Meter:
    """psutil knows neither the children's times nor compressed memory here."""
    record = create_string_buffer(_RUSAGE.size)
    check_errno(function(SYSTEM, "proc_pid_rusage", c_int, c_int, c_int, c_void_p)(pid, _RUSAGE_VERSION, record))
    user, system, footprint, childrens_user, childrens_system, written = _RUSAGE.unpack(record.raw)
    tick = _tick_seconds()
    return Meter(
        user * tick, system * tick, childrens_user * tick, childrens_system * tick, footprint >> 10, written >> 10
    )


@cache
def _tick_seconds() -> float:
    ratio = (c_uint32 * 2)()
    function(SYSTEM, "mach_timebase_info", c_int, c_void_p)(ratio)
    return float(ratio[0] / ratio[1] / 1e9)


def sandbox_allows(pid: int, operation: str, target: str) -> bool:
    """The target is a variadic argument. On Apple silicon ctypes passes it rightly only if it is left undeclared."""
    ask = function(SYSTEM, "sandbox_check", c_int, c_int, c_char_p, c_int)
    quietly = c_int.in_dll(library(SYSTEM), "SANDBOX_CHECK_NO_REPORT").value
    answer: int = ask(pid, operation.encode(), _FILTERS[operation] | quietly, c_char_p(os.fsencode(target)))
    check_errno(answer)
    return answer == 0


def set_flags(folder: int, name: str, flags: int) -> None:
    """chflags(2), at any depth and without following a link."""
    put = function(SYSTEM, "setattrlistat", c_int, c_int, c_char_p, c_char_p, c_char_p, c_size_t, c_uint32)
    check_errno(put(folder, os.fsencode(name), _FLAGS_ATTRIBUTE, struct.pack("=I", flags), 4, _NO_FOLLOW))
