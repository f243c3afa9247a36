"""Is the owner at this Mac?"""

import math
import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

assert sys.platform != "win32"  # Before the imports that have the same guard.

from idlepool import clock
from idlepool.workstation.findings import Finding, Verdict
from idlepool.workstation.macos.native import desktop, power
from idlepool.workstation.macos.screen import MacScreen
from idlepool.workstation.macos.signs import MacSigns, terminal_access_times
from idlepool.workstation.macos.trying import tried
from idlepool.workstation.presence.monitor import Monitor
from idlepool.workstation.presence.reading import Presence, Reading, Watching
from idlepool.workstation.presence.screen import ScreenFault
from idlepool.workstation.presence.terminals import TerminalUse
from idlepool.workstation.presence.tripwire import Tripwire


def system_presence() -> Presence:
    return MacPresence(in_desktop=True)


def screenless_presence() -> Presence:
    return MacPresence(in_desktop=False)


class MacPresence:
    """The shared monitor, with the Mac's own terminals and tripwire."""

    def __init__(self, *, in_desktop: bool) -> None:
        self._monitor = Monitor(MacScreen(in_desktop=in_desktop), MacSigns())
        self._tripwire = _PointerTripwire(self._monitor.input_arrived)
        self._in_desktop = in_desktop
        self._terminals: TerminalUse | None = TerminalUse()

    def start(self, report: Callable[[Reading], None], job_cpu_seconds: Callable[[], float]) -> None:
        self._monitor.start(lambda reading: report(self._with_terminals(reading)), job_cpu_seconds)
        if self._in_desktop:
            self._tripwire.start()

    def configure(self, watching: Watching) -> None:
        self._terminals = (self._terminals or TerminalUse()) if watching.terminals else None
        self._monitor.configure(watching._replace(terminals=False))
        self._tripwire.set_armed(watching.jobs_running and watching.tripwire)

    def close(self) -> None:
        self._monitor.close()
        self._tripwire.close()

    def _with_terminals(self, reading: Reading) -> Reading:
        now, terminals = clock.steady(), self._terminals
        used_at = terminals.last_used(terminal_access_times(), now, time.time()) if terminals else -math.inf
        return replace(reading, keyboard_idle=min(reading.keyboard_idle, now - used_at))


class _PointerTripwire(Tripwire):
    """pynput's keyboard listener calls Text Input Sources off the main thread, which can abort a menu-bar program."""

    def _set_hooks(self, hooks: ExitStack) -> None:
        if not desktop.may_listen_to_input():
            return
        from pynput import mouse

        def tripped(*_where: object) -> None:
            self._trip()

        listener = mouse.Listener(on_move=tripped, on_click=tripped, on_scroll=tripped)
        listener.start()
        hooks.callback(listener.stop)


def examine() -> list[Finding]:
    return [
        tried("Keyboard and mouse", _try_screen, Verdict.FAILS, "If this lasts, log out and in again."),
        tried("Videos and calls", _try_assertions, Verdict.FAILS, "If this lasts, restart the Mac."),
        tried("Lock screen", _try_lock, Verdict.ABSENT),
        tried("Remote logins", _try_terminal, Verdict.WEAK, "Run `idlepool pause` when you log in over ssh."),
    ]


def _try_screen() -> str:
    screen = MacScreen(in_desktop=True)
    try:
        screen.connect()
    except ScreenFault as fault:
        raise OSError(str(fault).rstrip(".")) from None
    screen.idle_seconds()
    return f"Input is seen through {screen.source}, with no permission needed."


def _try_assertions() -> str:
    power.assertions()
    return "They are seen while they keep the display awake."


def _try_lock() -> str:
    desktop.console_sessions()
    return "It is read from the I/O Registry."


def _try_terminal() -> str:
    with ExitStack() as opened:
        keyboard, line = (opened.enter_context(open(end, "r+b", buffering=0)) for end in os.openpty())
        name = os.path.basename(os.ttyname(line.fileno()))
        before = terminal_access_times().get(name)
        time.sleep(1.1)  # The times may be in whole seconds.
        keyboard.write(b"\n")
        line.read(1)
        if terminal_access_times().get(name) == before:
            raise OSError("typing leaves no trace on a terminal")
    return "Typing in a terminal or over ssh is seen."
