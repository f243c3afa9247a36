"""Idle counters, logins and permissions. None of these calls needs a permission, or asks for one."""

from ctypes import c_bool, c_char_p, c_double, c_int, c_int32, c_uint32, c_void_p
from typing import Any

from idlepool.workstation.macos.native.binding import function, string, taken

_MAIN_PORT = 0
_COMBINED_SESSION_STATE = 0  # Unlike the hardware's state, it has the input of Screen Sharing too.
_ANY_INPUT_EVENT = 0xFFFFFFFF


def hardware_idle_seconds() -> float:
    matching = function("IOKit", "IOServiceMatching", c_void_p, c_char_p)(b"IOHIDSystem")
    service = function("IOKit", "IOServiceGetMatchingService", c_uint32, c_uint32, c_void_p)(_MAIN_PORT, matching)
    nanoseconds = _take_property(service, "HIDIdleTime")
    if not isinstance(nanoseconds, int):
        raise OSError("IOHIDSystem has no HIDIdleTime")
    return nanoseconds / 1e9


def session_idle_seconds() -> float:
    since = function("CoreGraphics", "CGEventSourceSecondsSinceLastEventType", c_double, c_int32, c_uint32)
    return float(since(_COMBINED_SESSION_STATE, _ANY_INPUT_EVENT))


def own_session() -> dict[str, Any] | None:
    """None outside a desktop."""
    session = taken(function("CoreGraphics", "CGSessionCopyCurrentDictionary", c_void_p)())
    return session if isinstance(session, dict) else None


def console_sessions() -> list[dict[str, Any]]:
    root = function("IOKit", "IORegistryGetRootEntry", c_uint32, c_uint32)(_MAIN_PORT)
    sessions = _take_property(root, "IOConsoleUsers")
    if not isinstance(sessions, list):
        raise OSError("the I/O Registry has no IOConsoleUsers")
    return sessions


def may_listen_to_input() -> bool:
    """pynput wants Accessibility, and its event tap would prompt for Input Monitoring."""
    return bool(
        function("ApplicationServices", "AXIsProcessTrusted", c_bool)()
        and function("CoreGraphics", "CGPreflightListenEventAccess", c_bool)()
    )


def _take_property(entry: int, name: str) -> Any:
    if not entry:
        return None
    create = function("IOKit", "IORegistryEntryCreateCFProperty", c_void_p, c_uint32, c_void_p, c_void_p, c_uint32)
    try:
        with string(name) as key:
            return taken(create(entry, key, None, 0))
    finally:
        function("IOKit", "IOObjectRelease", c_int, c_uint32)(entry)
