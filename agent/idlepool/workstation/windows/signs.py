"""Everything but keyboard and mouse that shows the owner."""

import math
import socket
import sys
import time

assert sys.platform == "win32"

from idlepool.workstation.polled_signs import PolledSigns
from idlepool.workstation.presence.sightings import Signs
from idlepool.workstation.windows import media
from idlepool.workstation.windows.gamepads import Gamepads
from idlepool.workstation.windows.programs import Programs
from idlepool.workstation.windows.sessions import own_session_id, session_details

_PLAYING_SECONDS = 0.5
_GAMEPAD_SECONDS = 0.05


class MachineSigns(PolledSigns):
    """What a service can see. The rest is left to the logins, which know whether their screens are locked."""

    def __init__(self) -> None:
        super().__init__()
        self._named = Programs()

    def look(self, programs: tuple[str, ...]) -> None:
        self._signs = Signs(program=self._named.running(programs))


class LoginSigns(MachineSigns):
    def __init__(self) -> None:
        super().__init__()
        self._recorders, self._gamepads = Programs(), Gamepads()
        self._played_at = -math.inf

    def look(self, programs: tuple[str, ...]) -> None:
        super().look(programs)
        session = session_details(own_session_id())
        watched = media.is_showing() or media.recording_apps() or self._recorders.running(media.recording_programs())
        self._signs = self._signs._replace(locked=bool(session and session.is_hidden), kept_awake=bool(watched))
        self._gamepads.find(time.monotonic())
        self._read_gamepads()

    def wait(self, bell: socket.socket, seconds: float, *, for_controllers: bool) -> bool:
        if for_controllers and self._gamepads.resting:
            seconds = min(seconds, _GAMEPAD_SECONDS)
        rang = super().wait(bell, seconds, for_controllers=for_controllers)
        self._read_gamepads()
        return rang

    def signs(self) -> Signs:
        return self._signs._replace(playing=time.monotonic() - self._played_at < _PLAYING_SECONDS)

    def _read_gamepads(self) -> None:
        if self._gamepads.were_used():
            self._played_at = time.monotonic()
