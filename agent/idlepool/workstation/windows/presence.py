"""Is the owner there, on Windows?"""

import sys
import time

assert sys.platform == "win32"

from idlepool.workstation.findings import Finding, Verdict
from idlepool.workstation.presence.monitor import Monitor
from idlepool.workstation.presence.reading import Presence
from idlepool.workstation.presence.screen import ScreenFault
from idlepool.workstation.windows.gamepads import Gamepads
from idlepool.workstation.windows.power import display_is_required
from idlepool.workstation.windows.screen import LastInput, NoScreen
from idlepool.workstation.windows.sessions import own_session_id, session_details
from idlepool.workstation.windows.signs import LoginSigns, MachineSigns


def system_presence() -> Presence:
    return Monitor(LastInput(), LoginSigns(), hooks=True)


def screenless_presence() -> Presence:
    return Monitor(NoScreen(), MachineSigns())


def examine() -> list[Finding]:
    remote = "Remote desktop counts like the screen. Typing over ssh is not seen."
    return [_input(), _videos(), _lock(), _controllers(), Finding("Remote logins", Verdict.HOLDS, remote)]


def _input() -> Finding:
    topic, screen = "Keyboard and mouse", LastInput()
    try:
        screen.connect()
        screen.idle_seconds()
    except ScreenFault as fault:
        cause, _, fix = str(fault).partition(". ")
        return Finding(topic, Verdict.FAILS, f"{cause}.", fix)
    return Finding(topic, Verdict.HOLDS, f"Input is seen through {screen.source}.")


def _videos() -> Finding:
    topic = "Videos and calls"
    if display_is_required() is None:
        sentence = "Windows does not tell when a program keeps the display on, so a film is not seen."
        return Finding(topic, Verdict.WEAK, sentence, "Name your video programs in the policy's OwnerPrograms.")
    return Finding(topic, Verdict.HOLDS, "They are seen when a program keeps the display on, or is recording.")


def _lock() -> Finding:
    if session_details(own_session_id()):
        return Finding("Lock screen", Verdict.HOLDS, "It is read from the state of this session.")
    return Finding("Lock screen", Verdict.ABSENT, "Windows does not tell when it is locked, so the full wait applies.")


def _controllers() -> Finding:
    gamepads = Gamepads()
    gamepads.find(time.monotonic())
    if gamepads.resting:
        return Finding("Game controllers", Verdict.HOLDS, "Play is seen through XInput.")
    return Finding("Game controllers", Verdict.ABSENT, "No XInput controller is plugged in.")
