"""Joins the agent's status to the icon, and the menu's clicks to the agent.

Whatever can block has a thread of its own and rings a bell, so the menu answers even when the agent does not.
"""

import logging
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Protocol

import msgspec

from idlepool.errors import UserError
from idlepool.home import Home, system_is_installed
from idlepool.workstation.control.client import AgentNotRunning, ControlClient
from idlepool.workstation.control.messages import MachineStatus
from idlepool.workstation.tray.commands import carry_out
from idlepool.workstation.tray.view import Click, Command, View, view_of
from idlepool.workstation.window.opening import is_first_run, join_application_menu
from idlepool.workstation.window.policy_choice import PolicyChoice, read_choice

_log = logging.getLogger(__name__)

_RECONNECT_SECONDS = 1


class _Icon(Protocol):
    def show(self, view: View) -> None: ...

    def notify(self, sentence: str) -> None: ...

    def serve_until(self, bell: socket.socket) -> None: ...


def run_tray(client: ControlClient, stop: threading.Event) -> None:
    """Show the icon until `stop` is set or the owner picks Quit. On macOS, call it from the main thread.

    On Linux, raises UserError if there is no session bus, or when it goes away.
    """
    try:
        _Tray(client).run(stop)
    except ConnectionError:
        raise UserError("the desktop's session bus has gone", fix="The icon returns at your next login.") from None


class _Tray:
    def __init__(self, client: ControlClient) -> None:
        self._client = client
        self._status: MachineStatus | None = None
        self._mishap: UserError | None = None
        self._finished = threading.Event()
        self._has_welcomed = False
        self._button, self._bell = socket.socketpair()
        self._button.setblocking(False)

    def run(self, stop: threading.Event) -> None:
        at_first = view_of(None, PolicyChoice())
        with self._button, self._bell:
            if sys.platform == "linux":
                from idlepool.workstation.tray.status_notifier import StatusNotifier

                with closing(StatusNotifier(at_first, self._clicked, self._ring, self._welcome)) as icon:
                    self._serve(icon, stop)
            else:
                from idlepool.workstation.tray.pystray_tray import PystrayTray

                tray = PystrayTray(at_first, self._clicked)
                tray.run(lambda: self._serve(tray, stop))

    def _serve(self, icon: _Icon, stop: threading.Event) -> None:
        _in_background(_join_application_menu)
        if not Home.current().apart and not system_is_installed():
            self._welcome()
        _in_background(self._follow_agent)
        _in_background(lambda: self._finish_after(stop))
        try:
            self._keep_up_to_date(icon)
        finally:
            self._finished.set()

    def _keep_up_to_date(self, icon: _Icon) -> None:
        announced = None
        while not self._finished.is_set():
            status, mishap = self._status, self._mishap
            policy = read_choice(Path(status.policy_file)) if status else PolicyChoice()
            icon.show(view_of(status, policy, str(mishap or "")))
            if mishap and mishap is not announced:
                icon.notify(str(mishap))
                announced = mishap
            icon.serve_until(self._bell)
            self._bell.recv(4096)

    def _follow_agent(self) -> None:
        while not self._finished.is_set():
            with suppress(UserError, msgspec.DecodeError):
                for status in self._client.watch():
                    if self._finished.is_set():
                        return
                    self._set_status(status)
            self._set_status(None)
            self._finished.wait(_RECONNECT_SECONDS)

    def _set_status(self, status: MachineStatus | None) -> None:
        if status != self._status:
            self._status = status
            self._ring()

    def _welcome(self) -> None:
        """For an owner who has just installed it, or who has no icon to see that anything has started."""
        if is_first_run(Home.current()) and not self._has_welcomed:
            self._has_welcomed = True
            self._clicked(Command.OPEN_WINDOW)

    def _clicked(self, command: Click) -> None:
        _in_background(lambda: self._carry_out(command))

    def _carry_out(self, command: Click) -> None:
        self._mishap = None
        self._ring()
        try:
            carry_out(command, self._client)
        except AgentNotRunning:
            pass  # The menu says so already.
        except UserError as error:
            _log.warning("%s", error)
            self._mishap = error
        if command is Command.QUIT:
            self._finished.set()
        self._ring()

    def _finish_after(self, stop: threading.Event) -> None:
        stop.wait()
        self._finished.set()
        self._ring()

    def _ring(self) -> None:
        with suppress(OSError):
            self._button.send(b"!")


def _join_application_menu() -> None:
    if system_is_installed():  # That has one entry for everyone.
        return
    try:
        join_application_menu()
    except OSError as failure:
        _log.warning("idlepool is missing from the application menu: %s", failure)


def _in_background(work: Callable[[], None]) -> None:
    threading.Thread(target=work, name="tray", daemon=True).start()
