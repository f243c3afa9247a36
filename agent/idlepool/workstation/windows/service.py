"""Running as a Windows service, which hears of stops, shutdown and sleep through controls."""

import logging
import os
import sys
from collections.abc import Callable

assert sys.platform == "win32"

import servicemanager
import win32con
import win32service
import win32serviceutil

from idlepool.daemon import request_stop
from idlepool.errors import UserError
from idlepool.workstation.windows.conditions import announce

_log = logging.getLogger(__name__)

_STOPPING_MILLISECONDS = 20_000


def serve(name: str, work: Callable[[], None]) -> None:
    """`work` must return after `request_stop`. If it raises, Windows starts the service again."""

    class Service(win32serviceutil.ServiceFramework):
        _svc_name_ = name

        def GetAcceptedControls(self) -> int:
            # By the ordinary shutdown notice, the network may be gone and jobs could not be handed back.
            stops = win32service.SERVICE_ACCEPT_STOP | win32service.SERVICE_ACCEPT_PRESHUTDOWN
            return stops | win32service.SERVICE_ACCEPT_POWEREVENT

        def ServiceCtrlHandlerEx(self, control: int, event_type: int, data: object) -> None:
            if control in (win32service.SERVICE_CONTROL_STOP, win32service.SERVICE_CONTROL_PRESHUTDOWN):
                self.ReportServiceStatus(win32service.SERVICE_STOP_PENDING, _STOPPING_MILLISECONDS)
            obey(control, event_type)

        def SvcDoRun(self) -> None:
            try:
                work()
            except BaseException as failure:
                _log.error("Stopping: %s", failure, exc_info=not isinstance(failure, UserError))
                servicemanager.LogErrorMsg(f"{name} stopped: {failure}")
                # Only a service that dies without reporting that it has stopped counts as failed.
                os._exit(1)

    servicemanager.Initialize(name, None)
    servicemanager.PrepareToHostSingle(Service)
    servicemanager.StartServiceCtrlDispatcher()  # type: ignore[no-untyped-call]


def obey(control: int, event: int) -> None:
    match control, event:
        case win32service.SERVICE_CONTROL_STOP | win32service.SERVICE_CONTROL_PRESHUTDOWN, _:
            request_stop()
        case win32service.SERVICE_CONTROL_POWEREVENT, win32con.PBT_APMSUSPEND:
            announce("sleep")
        case win32service.SERVICE_CONTROL_POWEREVENT, win32con.PBT_APMRESUMEAUTOMATIC:
            announce("")
