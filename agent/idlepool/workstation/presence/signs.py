"""Everything but the screen and the terminals that shows the owner. Nothing here waits for another program."""

import math
import select
import socket
import sys
import time
from collections.abc import Mapping

assert sys.platform == "linux"

from idlepool.workstation.presence.bus import Bus, session_bus_address, system_bus_address
from idlepool.workstation.presence.controllers import Controller, Controllers
from idlepool.workstation.presence.desktop_services import (
    KEPT_AWAKE,
    LOCKED,
    OF_THE_SESSION,
    OF_THE_SYSTEM,
    DesktopServices,
)
from idlepool.workstation.presence.programs import Programs
from idlepool.workstation.presence.sightings import Signs

_PLAYING_SECONDS = 0.5


class SignReader:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.services = (
            DesktopServices(session_bus_address(environment), OF_THE_SESSION),
            DesktopServices(system_bus_address(environment), OF_THE_SYSTEM),
        )
        self.controllers = Controllers()
        self._programs = Programs(())
        self._program = ""
        self._played_at = -math.inf

    @property
    def is_waiting(self) -> bool:
        return any(each.is_waiting for each in self.services)

    def look(self, programs: tuple[str, ...]) -> None:
        if programs != self._programs.names:
            self._programs = Programs(programs)
        self._program = self._programs.running()
        self.controllers.find()
        self._read_controllers()
        for each in self.services:
            each.look()

    def wait(self, bell: socket.socket, seconds: float, *, for_controllers: bool) -> bool:
        """Take in what comes first. Whether that was the bell."""
        buses = [each.bus for each in self.services if each.bus]
        controllers = self.controllers.open.values() if for_controllers else ()
        sources: list[socket.socket | Bus | Controller] = [bell, *buses, *controllers]
        ready = select.select(sources, [], [], max(0.0, seconds))[0]
        if any(controller in ready for controller in controllers):
            self._read_controllers()
        for each in self.services:
            if each.bus in ready:
                each.read()
            else:
                each.check_patience()
        return bell in ready

    def signs(self) -> Signs:
        session, system = self.services
        hung = session.hung or system.hung
        return Signs(
            locked=not hung and (session.say(LOCKED) or system.say(LOCKED)),
            kept_awake=session.say(KEPT_AWAKE) or system.say(KEPT_AWAKE),
            playing=time.monotonic() - self._played_at < _PLAYING_SECONDS,
            program=self._program,
            fault=hung and f"{hung} does not say whether a video or a call is on. If this lasts, log out and in again.",
        )

    def close(self) -> None:
        self.controllers.close()
        for each in self.services:
            each.close()

    def _read_controllers(self) -> None:
        if self.controllers.were_used():
            self._played_at = time.monotonic()
