"""Memory pressure, thermal pressure and the cost of the network."""

from ctypes import byref, c_bool, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p, sizeof
from functools import cache

from idlepool.workstation.macos.native.binding import SYSTEM, check, check_errno, function


def memory_pressure() -> int:
    """1 is normal, 2 a warning and 4 critical."""
    level = c_int()
    read = function(SYSTEM, "sysctlbyname", c_int, c_char_p, c_void_p, c_void_p, c_void_p, c_size_t)
    check_errno(read(b"kern.memorystatus_vm_pressure_level", byref(level), byref(c_size_t(sizeof(level))), None, 0))
    return level.value


def thermal_pressure() -> int:
    """0 is nominal, 1 moderate, 2 heavy, and more is worse: OSThermalNotification.h."""
    level = c_uint64()
    check(function(SYSTEM, "notify_get_state", c_uint32, c_int, c_void_p)(_thermal_token(), byref(level)), "notifyd")
    return level.value


@cache
def _thermal_token() -> int:
    token, register = c_int(), function(SYSTEM, "notify_register_check", c_uint32, c_char_p, c_void_p)
    check(register(b"com.apple.system.thermalpressurelevel", byref(token)), "notifyd")
    return token.value


def network_is_costly() -> bool:
    """A phone's hotspot, or Low Data Mode. The evaluator is private: the public monitor needs a compiler's blocks."""
    release = function("Network", "nw_release", None, c_void_p)
    copy_path = function("Network", "nw_path_evaluator_copy_path", c_void_p, c_void_p)
    questions = [function("Network", f"nw_path_is_{each}", c_bool, c_void_p) for each in ("expensive", "constrained")]
    if not (evaluator := function("Network", "nw_path_create_default_evaluator", c_void_p)()):
        raise OSError("the network's path cannot be read")
    path = copy_path(evaluator)
    answer = bool(path) and any(question(path) for question in questions)
    for each in filter(None, (path, evaluator)):
        release(each)
    return answer
