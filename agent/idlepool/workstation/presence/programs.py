"""Whether a program that the owner named is running. Reading every process is dear, so mostly new ones are read."""

import os
import re
import sys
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
        self._listed: set[str] = set()
        self._young: dict[str, float] = {}
        self._commands: dict[str, int] = {}
        self._found: dict[str, str] = {}
        self._full_look_at = 0.0

    def running(self) -> str:
        """One of the names as the owner wrote it, or nothing."""
        if not self._wanted:
            return ""
        now, listed = time.monotonic(), set(os.listdir("/proc"))
        self._young = {pid: until for pid, until in self._young.items() if until > now}
        if self._listed:
            self._young |= dict.fromkeys(listed - self._listed, now + _YOUNG_SECONDS)
        for pid in self._listed - listed:
            self._commands.pop(pid, None)
            self._found.pop(pid, None)
        self._listed = listed
        due = listed & {*self._young, *self._found}
        if now >= self._full_look_at:
            due, self._full_look_at = listed, now + _FULL_LOOK_SECONDS
        for pid in filter(str.isdigit, due):
            command = _read(pid, "cmdline")
            if self._commands.get(pid) != hash(command):
                self._commands[pid] = hash(command)
                self._found.pop(pid, None)
                if name := self._name_of(pid, command):
                    self._found[pid] = name
        return min(self._found.values(), default="")

    def _name_of(self, pid: str, command: str) -> str:
        # Kernel threads and zombies have no command.
        if not command:
            return ""
        program, *arguments = command.split("\0")
        names = [plain_name(program), plain_name(_read(pid, "comm"))]
        if _INTERPRETERS.fullmatch(names[0]):
            names.append(plain_name(next((word for word in arguments if not word.startswith("-")), "")))
        for name in self._wanted.keys() & names:
            with suppress(psutil.Error, OSError):
                return "" if _is_a_job(psutil.Process(int(pid))) else self._wanted[name]
        return ""


def _read(pid: str, entry: str) -> str:
    """psutil takes several times as long, which an idle agent cannot afford."""
    try:
        with open(f"/proc/{pid}/{entry}", "rb", buffering=0) as file:
            return os.fsdecode(file.read(1024))
    except OSError:
        return ""


def _is_a_job(process: psutil.Process) -> bool:
    """Jobs stay beneath their agent, however they fork. A service's jobs are another account's, at idle priority."""
    if sys.platform != "linux":
        return False
    if process.uids().real != os.getuid() and os.sched_getscheduler(process.pid) == os.SCHED_IDLE:
        return True
    return any(parent.pid == os.getpid() for parent in process.parents())
