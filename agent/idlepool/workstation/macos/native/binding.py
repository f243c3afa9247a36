"""C functions by name, and Core Foundation's values as Python's."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_bool, c_char_p, c_int64, c_long, c_uint32, c_ulong, c_void_p
from functools import cache
from typing import Any

SYSTEM, CORE = "System", "CoreFoundation"
_UTF_8 = 0x08000100
_SIGNED_64_BITS = 4


@cache
def library(name: str) -> ctypes.CDLL:
    path = "/usr/lib/libSystem.B.dylib" if name == SYSTEM else f"/System/Library/Frameworks/{name}.framework/{name}"
    return ctypes.CDLL(path, use_errno=True)


@cache
def function(home: str, name: str, result: Any, *parameters: Any) -> Any:
    try:
        found = library(home)[name]
    except AttributeError:
        raise OSError(f"this macOS has no {name}") from None
    found.restype, found.argtypes = result, parameters
    return found


def check(status: int, name: str) -> None:
    """For calls that return their own error code."""
    if status:
        raise OSError(f"{name} failed with {status & 0xFFFFFFFF:#x}")


def check_errno(status: int) -> None:
    if status < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def owned(reference: int | None) -> Iterator[int | None]:
    """For what a Create or Copy function returned."""
    try:
        yield reference
    finally:
        if reference:
            function(CORE, "CFRelease", None, c_void_p)(reference)


@contextmanager
def string(text: str) -> Iterator[int | None]:
    create = function(CORE, "CFStringCreateWithCString", c_void_p, c_void_p, c_char_p, c_uint32)
    with owned(create(None, text.encode(), _UTF_8)) as reference:
        yield reference


def taken(reference: int | None) -> Any:
    with owned(reference):
        return value_of(reference)


def items_of(array: int) -> list[int]:
    item = function(CORE, "CFArrayGetValueAtIndex", c_void_p, c_void_p, c_long)
    return [item(array, index) for index in range(function(CORE, "CFArrayGetCount", c_long, c_void_p)(array))]


def value_of(reference: int | None) -> Any:
    """Numbers become whole. Dates, data and other kinds become None."""
    if not reference:
        return None
    match _kinds().get(function(CORE, "CFGetTypeID", c_ulong, c_void_p)(reference)):
        case "Boolean":
            return function(CORE, "CFBooleanGetValue", c_bool, c_void_p)(reference)
        case "Number":
            number = c_int64()
            get = function(CORE, "CFNumberGetValue", c_bool, c_void_p, c_long, c_void_p)
            get(reference, _SIGNED_64_BITS, byref(number))
            return number.value
        case "String":
            text = ctypes.create_string_buffer(3 * function(CORE, "CFStringGetLength", c_long, c_void_p)(reference) + 1)
            get = function(CORE, "CFStringGetCString", c_bool, c_void_p, c_char_p, c_long, c_uint32)
            return text.value.decode() if get(reference, text, len(text), _UTF_8) else None
        case "Array":
            return [value_of(item) for item in items_of(reference)]
        case "Dictionary":
            count = function(CORE, "CFDictionaryGetCount", c_long, c_void_p)(reference)
            keys, values = (c_void_p * count)(), (c_void_p * count)()
            function(CORE, "CFDictionaryGetKeysAndValues", None, c_void_p, c_void_p, c_void_p)(reference, keys, values)
            return {value_of(key): value_of(value) for key, value in zip(keys, values, strict=True)}
    return None


@cache
def _kinds() -> dict[int, str]:
    kinds = ("Boolean", "Number", "String", "Array", "Dictionary")
    return {function(CORE, f"CF{kind}GetTypeID", c_ulong)(): kind for kind in kinds}
