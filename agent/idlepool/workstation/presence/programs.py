"""Whether a program that the owner named is running. Reading every process is dear, so mostly new ones are read."""

import os
import re
import time
from contextlib import suppress

import psutil

# A launcher script becomes the real program some moments after it starts.
_YOUNG_SECONDS = 20
_FULL_LOOK_SECONDS = 300
_ENDINGS = re.compile(r"(\.(exe|app|appimage|bin|sh|py|jar|x86_64)|-(bin|esr|stable))+$")
_INTERPRETERS = re.compile(r"(python|perl|ruby|node|java|mono|wine|(ba|da|z)?sh)[\d.]*")


def plain_name(name: str) -> str:
    """Without folder, ending, capitals and separators, so that "Google Earth" is /opt/google-earth-bin."""
    last_part = re.split(r"[/\\]", name.strip().strip("\"'"))[-1]
    return re.sub(r"[\s_-]", "", _ENDINGS.sub("", last_part.casefold()))


class Programs:
    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names
        self._wanted = {plain_name(name): name for name in names if plain_name(name)}
        self._first_seen: dict[int, float] = {}
        self._found: set[int] = set()
        self._full_look_at = 0.0

    def running(self) -> str:
        """One of the names as the owner wrote it, or nothing."""
        if not self._wanted:
            return ""
        now = time.monotonic()
        first_seen = now if self._first_seen else now - _YOUNG_SECONDS
        self._first_seen = {pid: self._first_seen.get(pid, first_seen) for pid in psutil.pids()}
        everything = now >= self._full_look_at
        if everything:
            self._full_look_at = now + _FULL_LOOK_SECONDS
        found = {
            pid: name
            for pid, seen_at in self._first_seen.items()
            if (everything or now - seen_at < _YOUNG_SECONDS or pid in self._found) and (name := self._name_of(pid))
        }
        self._found = set(found)
        return min(found.values(), default="")

    def _name_of(self, pid: int) -> str:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            words = process.cmdline()
            names = [process.name(), *words[:1]]
            if words and _INTERPRETERS.fullmatch(plain_name(words[0])):
                names += [word for word in words[1:] if not word.startswith("-")][:1]
            for name in map(plain_name, names):
                if name in self._wanted and process.status() != psutil.STATUS_ZOMBIE and not _is_a_job(process):
                    return self._wanted[name]
        return ""


def _is_a_job(process: psutil.Process) -> bool:
    """Jobs stay beneath their agent, however they fork. A service's jobs are another account's, at idle priority."""
    if process.uids().real != os.getuid() and os.sched_getscheduler(process.pid) == os.SCHED_IDLE:
        return True
    return any(parent.pid == os.getpid() for parent in process.parents())
