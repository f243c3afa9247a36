"""Power assertions, batteries and sleep: IOPMLib.h, IOPowerSources.h and IOMessage.h."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import CFUNCTYPE, byref, c_bool, c_double, c_int, c_ssize_t, c_uint32, c_void_p
from typing import Any

from idlepool.workstation.macos.native import binding
from idlepool.workstation.macos.native.binding import CORE, check, function, owned, string

_LEVEL_ON = 255
_CAN_SLEEP, _WILL_SLEEP, _WILL_NOT_SLEEP, _HAS_WOKEN = (0xE0000000 | each for each in (0x270, 0x280, 0x290, 0x300))
_Callback = CFUNCTYPE(None, c_void_p, c_uint32, c_uint32, c_void_p)


def assertions() -> dict[int, list[dict[str, Any]]]:
    """By process."""
    found = c_void_p()
    check(function("IOKit", "IOPMCopyAssertionsByProcess", c_int, c_void_p)(byref(found)), "listing power assertions")
    return binding.taken(found.value) or {}


def sources() -> list[dict[str, Any]]:
    describe = function("IOKit", "IOPSGetPowerSourceDescription", c_void_p, c_void_p, c_void_p)
    with owned(function("IOKit", "IOPSCopyPowerSourcesInfo", c_void_p)()) as snapshot:
        if not snapshot:
            raise OSError("the power sources cannot be read")
        with owned(function("IOKit", "IOPSCopyPowerSourcesList", c_void_p, c_void_p)(snapshot)) as listed:
            handles = binding.items_of(listed) if listed else []
            return [binding.value_of(describe(snapshot, each)) or {} for each in handles]


@contextmanager
def idle_sleep_prevented() -> Iterator[None]:
    """The display still sleeps, and the lid and the menu still work. macOS lets go if the process dies."""
    create = function("IOKit", "IOPMAssertionCreateWithName", c_int, c_void_p, c_uint32, c_void_p, c_void_p)
    assertion = c_uint32()
    with string("PreventUserIdleSystemSleep") as kind, string("idlepool has work") as name:
        check(create(kind, _LEVEL_ON, name, byref(assertion)), "making a power assertion")
    try:
        yield
    finally:
        function("IOKit", "IOPMAssertionRelease", c_int, c_uint32)(assertion)


@contextmanager
def sleep_announcements(
    will_sleep: Callable[[], None], is_awake: Callable[[], None]
) -> Iterator[Callable[[float], object]]:
    """Yields a function that listens for so many seconds, on this thread. Sleep waits until `will_sleep` returns."""

    def hear(_context: int | None, _service: int, message: int, ticket: int | None) -> None:
        try:
            if message == _WILL_SLEEP:
                will_sleep()
            elif message in (_WILL_NOT_SLEEP, _HAS_WOKEN):
                is_awake()
        finally:
            if message in (_CAN_SLEEP, _WILL_SLEEP):  # Unanswered, each holds up sleep for 30 seconds.
                function("IOKit", "IOAllowPowerChange", c_int, c_uint32, c_ssize_t)(connection, ticket or 0)

    callback, port, notifier = _Callback(hear), c_void_p(), c_uint32()
    register = function("IOKit", "IORegisterForSystemPower", c_uint32, c_void_p, c_void_p, _Callback, c_void_p)
    if not (connection := register(None, byref(port), callback, byref(notifier))):
        raise OSError("IORegisterForSystemPower failed")
    try:
        mode = c_void_p.in_dll(binding.library(CORE), "kCFRunLoopDefaultMode")
        source = function("IOKit", "IONotificationPortGetRunLoopSource", c_void_p, c_void_p)(port)
        loop = function(CORE, "CFRunLoopGetCurrent", c_void_p)()
        function(CORE, "CFRunLoopAddSource", None, c_void_p, c_void_p, c_void_p)(loop, source, mode)
        run = function(CORE, "CFRunLoopRunInMode", c_int, c_void_p, c_double, c_bool)
        yield lambda seconds: run(mode, seconds, False)
    finally:
        function("IOKit", "IODeregisterForSystemPower", c_int, c_void_p)(byref(notifier))
        function("IOKit", "IOServiceClose", c_int, c_uint32)(connection)
        function("IOKit", "IONotificationPortDestroy", None, c_void_p)(port)
