"""How much memory programs could still take, and whether they are waiting for it.

https://docs.kernel.org/accounting/psi.html
"""

import re
from collections import deque
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from idlepool.workstation.conditions.kernel_files import number_in, text_of

_MIB = 1 << 20
_SEARCH_SECONDS = 300
_STALL_WINDOW_SECONDS = 1.0
_STALLS_BEGIN, _STALLS_END = 0.3, 0.1


class _Controller(NamedTuple):
    membership: str
    mount: str
    limits: tuple[str, ...]
    usage: str
    cache: str


_CONTROLLERS = (
    _Controller(
        r"(?m)^0::/(.*)", "", ("memory.max", "memory.high"), "memory.current", r"(?m)^(?:in)?active_file (\d+)"
    ),
    _Controller(
        r"(?m)^\d+:memory:/(.*)",
        "/memory",
        ("memory.limit_in_bytes",),
        "memory.usage_in_bytes",
        r"(?m)^total_(?:in)?active_file (\d+)",
    ),
)


class _Limit(NamedTuple):
    folder: str
    controller: _Controller
    size: int

    def headroom(self) -> int:
        """The file cache counts as used, but gives way."""
        cache = sum(map(int, re.findall(self.controller.cache, text_of(f"{self.folder}/memory.stat"))))
        used = (number_in(f"{self.folder}/{self.controller.usage}") or 0) - cache
        return max(self.size - max(used, 0), 0)


class MemoryGauge:
    def __init__(self, root: Path) -> None:
        self._root = str(root)
        self._limits: list[_Limit] = []
        self._search_at = 0.0
        self._waits: deque[tuple[float, int]] = deque()
        self._stalls = False

    def available_mib(self, now: float) -> int | None:
        """On the machine, or within the limit of a cgroup that the agent is in, whichever is less."""
        available = self._meminfo("MemAvailable")
        if available is None:
            return None
        if now >= self._search_at:
            self._limits, self._search_at = self._find_limits(), now + _SEARCH_SECONDS
        return min([available, *(limit.headroom() for limit in self._limits)]) // _MIB

    def limit_mib(self) -> int | None:
        """The tightest cgroup limit on the agent, if that is less than the machine's memory."""
        return min((limit.size // _MIB for limit in self._find_limits()), default=None)

    def microseconds_waited(self) -> int | None:
        """None if the kernel does not count. `some`, not `full`: while a job computes, never are all tasks waiting."""
        found = re.match(r"some .*total=(\d+)", text_of(f"{self._root}/proc/pressure/memory"))
        return int(found[1]) if found else None

    def stalls(self, now: float) -> bool:
        """Judged over the last second, because the kernel's own shortest average takes ten to move."""
        waited = self.microseconds_waited()
        if waited is None:
            return False
        self._waits.append((now, waited))
        while len(self._waits) > 1 and now - self._waits[1][0] >= _STALL_WINDOW_SECONDS:
            self._waits.popleft()
        then, waited_then = self._waits[0]
        if now - then >= _STALL_WINDOW_SECONDS:
            share = (waited - waited_then) / 1e6 / (now - then)
            self._stalls = share >= (_STALLS_END if self._stalls else _STALLS_BEGIN)
        return self._stalls

    def _meminfo(self, field: str) -> int | None:
        found = re.search(rf"{field}: *(\d+) kB", text_of(f"{self._root}/proc/meminfo"))
        return int(found[1]) << 10 if found else None

    def _find_limits(self) -> list[_Limit]:
        total, memberships = self._meminfo("MemTotal") or 0, text_of(f"{self._root}/proc/self/cgroup")
        limits = []
        for controller in _CONTROLLERS:
            for own in map(PurePosixPath, re.findall(controller.membership, memberships)):
                for group in (own, *own.parents):
                    folder = f"{self._root}/sys/fs/cgroup{controller.mount}/{group}"
                    size = min(number_in(f"{folder}/{name}") or total for name in controller.limits)
                    if size < total:
                        limits.append(_Limit(folder, controller, size))
        return limits
