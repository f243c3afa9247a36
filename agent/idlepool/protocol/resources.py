"""Cores, memory and disk: what a job asks for, and what a machine is carved into."""

import math
from typing import NamedTuple

from idlepool.classad import UNDEFINED, ClassAd

_LARGEST_REQUEST = 1 << 53


class Resources(NamedTuple):
    cpus: int = 0
    memory_mib: int = 0
    disk_kib: int = 0
    gpus: int = 0

    def plus(self, other: "Resources") -> "Resources":
        return Resources(self[0] + other[0], self[1] + other[1], self[2] + other[2], self[3] + other[3])

    def minus(self, other: "Resources") -> "Resources":
        return Resources(self[0] - other[0], self[1] - other[1], self[2] - other[2], self[3] - other[3])

    def lacks(self, request: "Resources") -> str | None:
        """The first resource of which there is too little, in words."""
        if request.cpus > self.cpus:
            return "cores"
        if request.memory_mib > self.memory_mib:
            return "memory"
        if request.disk_kib > self.disk_kib:
            return "disk"
        return "GPUs" if request.gpus > self.gpus else None

    def attributes(self, prefix: str = "") -> dict[str, int]:
        return {prefix + name: amount for name, amount in zip(_NAMES, self, strict=True)}


_NAMES = ("Cpus", "Memory", "Disk", "Gpus")
_LEAST = Resources(cpus=1, memory_mib=1)
REQUEST_NAMES = tuple(f"Request{name}" for name in _NAMES)


def requested(job: ClassAd, machine: ClassAd, now: float) -> Resources | None:
    """What the job would take of this machine; None if one of its requests is not a number there."""
    amounts = []
    for name, least in zip(REQUEST_NAMES, _LEAST, strict=True):
        amount = job.evaluate(name, machine, now=now)
        if amount is UNDEFINED and name not in job:
            amount = least
        if not isinstance(amount, int | float) or not 0 <= amount < _LARGEST_REQUEST:
            return None
        amounts.append(max(math.ceil(amount), least))
    return Resources(*amounts)
