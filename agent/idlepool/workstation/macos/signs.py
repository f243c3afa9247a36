"""The lock screen, named programs and terminals."""

import os
import re
import sys
import time
from contextlib import suppress

import psutil

from idlepool.workstation.macos.meanings import is_locked
from idlepool.workstation.macos.native import desktop
from idlepool.workstation.polled_signs import PolledSigns
from idlepool.workstation.presence.programs import plain_name
from idlepool.workstation.presence.sightings import Signs

assert sys.platform != "win32"

_YOUNG_SECONDS = 20  # A launcher becomes the real program some moments after it starts.
_JOBS_NICENESS = 19
_INTERPRETERS = re.compile(r"(python|perl|ruby|node|java|(ba|z)?sh)[\d.]*")


class MacSigns(PolledSigns):
    def __init__(self) -> None:
        super().__init__()
        self._programs = RunningPrograms()

    def look(self, programs: tuple[str, ...]) -> None:
        locked = False
        with suppress(OSError):  # Unlocked is the safe guess: the full wait applies.
            locked = is_locked(desktop.console_sessions(), os.getuid())
        self._signs = Signs(locked=locked, program=self._programs.first_of(programs))


class RunningPrograms:
    def __init__(self) -> None:
        self._known: dict[int, tuple[float, set[str]]] = {}
        """By pid: until when it may yet change, and its names."""

    def first_of(self, names: tuple[str, ...]) -> str:
        """One of the names as the owner wrote it, or nothing."""
        now, before, self._known = time.monotonic(), self._known, {}
        for pid in psutil.pids() if names else ():
            settled_at, own = before.get(pid) or (now + _YOUNG_SECONDS * bool(before), set())
            self._known[pid] = settled_at, _names_of(pid) if now <= settled_at else own
        running = {name for _, own in self._known.values() for name in own if name}
        return next((name for name in names if plain_name(name) in running), "")


def names_in(executable: str, command: list[str]) -> set[str]:
    """An application also goes by its bundle's name: /Applications/Visual Studio Code.app/Contents/MacOS/Electron."""
    names = {plain_name(each) for each in (executable, *command[:1])}
    if any(map(_INTERPRETERS.fullmatch, names)):
        names.update([plain_name(word) for word in command[1:] if not word.startswith("-")][:1])
    # Not the helpers deeper in a bundle, which run on after it has quit.
    if bundle := re.fullmatch(r"(.*?\.app)/Contents/MacOS/[^/]+", executable):
        names.add(plain_name(bundle[1]))
    return names


def _names_of(pid: int) -> set[str]:
    with suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        found = process.as_dict(["exe", "name", "cmdline", "nice", "status"])
        if found["nice"] != _JOBS_NICENESS and found["status"] != psutil.STATUS_ZOMBIE:
            return names_in(found["exe"] or found["name"] or "", found["cmdline"] or [])
    return set()


def terminal_access_times(devices: str = "/dev") -> dict[str, float]:
    """Reading input moves a terminal's access time, as `w` knows. A confined job cannot open a terminal."""
    times = {}
    for name in filter(re.compile(r"ttys\d{3,}").fullmatch, os.listdir(devices)):
        with suppress(OSError):
            times[name] = os.stat(f"{devices}/{name}").st_atime
    return times
