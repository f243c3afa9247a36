"""Registering, starting, stopping and removing a Windows service."""

import hashlib
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

assert sys.platform == "win32"

import psutil
import pywintypes
import win32service
import winerror

from idlepool.app.install import processes
from idlepool.errors import UserError

_RESTART_MILLISECONDS = (5_000, 30_000, 120_000)
"""The last of them repeats."""
_FAILURES_FORGOTTEN_SECONDS = 3600
_PATIENCE_SECONDS = 30


def sid_of(name: str) -> str:
    """Windows derives it from the name, so folders can be given to a service that does not exist yet."""
    parts = struct.unpack("<5I", hashlib.sha1(name.upper().encode("utf-16-le")).digest())
    return "-".join(("S-1-5-80", *map(str, parts)))


def command_of(name: str) -> str:
    with _opened(name, win32service.SERVICE_QUERY_CONFIG) as service:
        return str(win32service.QueryServiceConfig(service)[3]) if service else ""


def register(name: str, title: str, description: str, command: list[str]) -> None:
    """It runs as a virtual account, which has no password and is no other program's."""
    kind = (win32service.SERVICE_WIN32_OWN_PROCESS, win32service.SERVICE_AUTO_START, win32service.SERVICE_ERROR_NORMAL)
    how = (*kind, subprocess.list2cmdline(command), None, False, None, f"NT SERVICE\\{name}", None)
    if not command_of(name):
        with _manager(win32service.SC_MANAGER_CREATE_SERVICE) as manager:
            win32service.CloseServiceHandle(win32service.CreateService(manager, name, title, 0, *how))
    restarts = [(win32service.SC_ACTION_RESTART, delay) for delay in _RESTART_MILLISECONDS]
    on_failure = {"ResetPeriod": _FAILURES_FORGOTTEN_SECONDS, "RebootMsg": None, "Command": None, "Actions": restarts}
    with _opened(name, win32service.SERVICE_ALL_ACCESS) as service:
        win32service.ChangeServiceConfig(service, *how, title)
        win32service.ChangeServiceConfig2(service, win32service.SERVICE_CONFIG_DESCRIPTION, description)
        win32service.ChangeServiceConfig2(service, win32service.SERVICE_CONFIG_FAILURE_ACTIONS, on_failure)
        win32service.ChangeServiceConfig2(
            service, win32service.SERVICE_CONFIG_PRESHUTDOWN_INFO, _PATIENCE_SECONDS * 1000
        )


def is_outdated(name: str) -> bool:
    with _opened(name, win32service.SERVICE_QUERY_STATUS) as service, suppress(psutil.Error):
        if service and (pid := _pid_of(service)):
            return processes.is_outdated(psutil.Process(pid))
    return False


def start(name: str) -> None:
    with _opened(name, win32service.SERVICE_START) as service:
        try:
            win32service.StartService(service, None)
        except pywintypes.error as failure:
            if failure.winerror != winerror.ERROR_SERVICE_ALREADY_RUNNING:
                raise UserError(f"the service {name} did not start: {failure.strerror}") from None


def stop(name: str) -> None:
    """Returns once its process has gone."""
    with _opened(name, win32service.SERVICE_STOP | win32service.SERVICE_QUERY_STATUS) as service:
        if not service or not (pid := _pid_of(service)):
            return
        deadline = time.monotonic() + _PATIENCE_SECONDS
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            while process.is_running():
                with suppress(pywintypes.error):  # It is still starting, or stopping already.
                    win32service.ControlService(service, win32service.SERVICE_CONTROL_STOP)
                if time.monotonic() > deadline:
                    raise UserError(f"the service {name} does not stop", fix="End it in Task Manager, and try again.")
                time.sleep(0.1)


def remove(name: str) -> None:
    stop(name)
    with _opened(name, win32service.SERVICE_ALL_ACCESS) as service:
        if service:
            win32service.DeleteService(service)


def _pid_of(service: Any) -> int:
    status: Any = win32service.QueryServiceStatusEx(service)
    return int(status["ProcessId"])


@contextmanager
def _manager(access: int) -> Iterator[Any]:
    manager = win32service.OpenSCManager(None, None, access)
    try:
        yield manager
    finally:
        win32service.CloseServiceHandle(manager)


@contextmanager
def _opened(name: str, access: int) -> Iterator[Any]:
    """None if there is no such service."""
    with _manager(win32service.SC_MANAGER_CONNECT) as manager:
        try:
            service = win32service.OpenService(manager, name, access)
        except pywintypes.error as failure:
            if failure.winerror != winerror.ERROR_SERVICE_DOES_NOT_EXIST:
                raise
            service = None
    try:
        yield service
    finally:
        if service:
            win32service.CloseServiceHandle(service)
