"""The calls and structures that pywin32 lacks."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, Structure, c_int, c_long, c_size_t, c_void_p
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPWSTR, WORD
from typing import Any

assert sys.platform == "win32"

import pywintypes


class StartupInfo(Structure):
    """STARTUPINFOEXW"""

    _fields_ = (
        ("size", DWORD),
        ("reserved", LPWSTR),
        ("desktop", LPWSTR),
        ("title", LPWSTR),
        ("geometry", DWORD * 7),
        ("flags", DWORD),
        ("show", WORD),
        ("reserved_size", WORD),
        ("reserved_bytes", c_void_p),
        ("streams", HANDLE * 3),
        ("attributes", c_void_p),
    )


class ProcessInformation(Structure):
    _fields_ = (("process", HANDLE), ("thread", HANDLE), ("pid", DWORD), ("thread_id", DWORD))


class SidAndAttributes(Structure):
    _fields_ = (("sid", c_void_p), ("attributes", DWORD))


class SecurityCapabilities(Structure):
    _fields_ = (("sid", c_void_p), ("capabilities", POINTER(SidAndAttributes)), ("count", DWORD), ("reserved", DWORD))


class ProcessEntry(Structure):
    """PROCESSENTRY32W"""

    _fields_ = (
        ("size", DWORD),
        ("usage", DWORD),
        ("pid", DWORD),
        ("heap", c_size_t),
        ("module", DWORD),
        ("threads", DWORD),
        ("parent_priority_and_flags", DWORD * 3),
        ("name", ctypes.c_wchar * 260),
    )


class _CountedText(Structure):
    """UNICODE_STRING"""

    _fields_ = (("size", WORD), ("room", WORD), ("text", LPCWSTR))


class _ObjectAttributes(Structure):
    _fields_ = (
        ("size", DWORD),
        ("root", HANDLE),
        ("name", POINTER(_CountedText)),
        ("flags", DWORD),
        ("security", c_void_p * 2),
    )


def _declare(library: str, name: str, result: type | None, *parameters: type) -> Any:
    function = getattr(ctypes.WinDLL(f"{library}.dll", use_last_error=True), name)
    function.restype, function.argtypes = result, parameters
    return function


_P = c_void_p
_CREATION = (LPCWSTR, LPWSTR, _P, _P, BOOL, DWORD, _P, LPCWSTR, _P, _P)
CreateProcess = _declare("kernel32", "CreateProcessW", BOOL, *_CREATION)
CreateProcessAsUser = _declare("advapi32", "CreateProcessAsUserW", BOOL, HANDLE, *_CREATION)
InitializeAttributes = _declare("kernel32", "InitializeProcThreadAttributeList", BOOL, _P, DWORD, DWORD, _P)
UpdateAttribute = _declare("kernel32", "UpdateProcThreadAttribute", BOOL, _P, DWORD, c_size_t, _P, c_size_t, _P, _P)
DeleteAttributes = _declare("kernel32", "DeleteProcThreadAttributeList", None, _P)
SetErrorMode = _declare("kernel32", "SetErrorMode", DWORD, DWORD)
TerminateJob = _declare("kernel32", "TerminateJobObject", BOOL, HANDLE, DWORD)
SetConsoleCtrlHandler = _declare("kernel32", "SetConsoleCtrlHandler", BOOL, _P, BOOL)
QueryJob = _declare("kernel32", "QueryInformationJobObject", BOOL, HANDLE, c_int, _P, DWORD, _P)
NextCompletion = _declare("kernel32", "GetQueuedCompletionStatus", BOOL, HANDLE, _P, _P, _P, DWORD)
SetJob = _declare("kernel32", "SetInformationJobObject", BOOL, HANDLE, c_int, _P, DWORD)
CreateSnapshot = _declare("kernel32", "CreateToolhelp32Snapshot", HANDLE, DWORD, DWORD)
NextProcess = _declare("kernel32", "Process32NextW", BOOL, HANDLE, _P)
FirstProcess = _declare("kernel32", "Process32FirstW", BOOL, HANDLE, _P)
CloseHandle = _declare("kernel32", "CloseHandle", BOOL, HANDLE)
TerminateProcess = _declare("kernel32", "TerminateProcess", BOOL, HANDLE, DWORD)
SetFileInformation = _declare("kernel32", "SetFileInformationByHandle", BOOL, HANDLE, c_int, _P, DWORD)
GetThreadDesktop = _declare("user32", "GetThreadDesktop", HANDLE, DWORD)
SetThreadDesktop = _declare("user32", "SetThreadDesktop", BOOL, HANDLE)
CloseDesktop = _declare("user32", "CloseDesktop", BOOL, HANDLE)
SuspendProcess = _declare("ntdll", "NtSuspendProcess", c_long, HANDLE)
ResumeProcess = _declare("ntdll", "NtResumeProcess", c_long, HANDLE)
SetProcessInformation = _declare("ntdll", "NtSetInformationProcess", c_long, HANDLE, c_int, _P, DWORD)
SetJobInformation = _declare("ntdll", "NtSetInformationJobObject", c_long, HANDLE, c_int, _P, DWORD)
_OpenFile = _declare("ntdll", "NtOpenFile", c_long, _P, DWORD, _P, _P, DWORD, DWORD)
_ErrorOfStatus = _declare("ntdll", "RtlNtStatusToDosError", DWORD, c_long)
_IGNORE_CASE, _LINK_ITSELF, SHARE_ALL = 0x40, 0x200000, 0x7


@contextmanager
def opened_with_only(rights: int, verbatim_path: str) -> Iterator[int]:
    """CreateFile also asks for SYNCHRONIZE, which a file's permissions can refuse even to its owner."""
    path = "\\??\\" + verbatim_path.removeprefix("\\\\?\\")
    size = len(path.encode("utf-16-le", "surrogatepass"))
    name = ctypes.pointer(_CountedText(size, size, path))
    what = _ObjectAttributes(ctypes.sizeof(_ObjectAttributes), None, name, _IGNORE_CASE)
    handle, outcome = HANDLE(), (c_size_t * 2)()
    if (status := _OpenFile(ctypes.byref(handle), rights, ctypes.byref(what), outcome, SHARE_ALL, _LINK_ITSELF)) < 0:
        raise ctypes.WinError(_ErrorOfStatus(status))
    try:
        yield handle.value or 0
    finally:
        CloseHandle(handle)


def check(succeeded: int) -> None:
    if not succeeded:
        raise ctypes.WinError(ctypes.get_last_error())


@contextmanager
def os_errors() -> Iterator[None]:
    """pywin32's errors are no kind of OSError."""
    try:
        yield
    except pywintypes.error as error:
        raise OSError(None, f"{error.strerror.rstrip('.')} ({error.funcname})", None, error.winerror) from error
