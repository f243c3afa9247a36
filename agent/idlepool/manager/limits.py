"""Concurrency limits: how much of something scarce, such as a licence, the pool's jobs may hold at once."""

import re
from collections import defaultdict

from idlepool.classad import ClassAd
from idlepool.protocol.ids import JobId

_WANTED = re.compile(r"([\w.@-]+)(?:\s*:\s*([0-9]{1,15}(?:\.[0-9]*)?|\.[0-9]+))?")


def wanted_by(ad: ClassAd) -> dict[str, float]:
    """From a list such as `matlab, database:2`."""
    text = ad.evaluate("ConcurrencyLimits", now=0) if "ConcurrencyLimits" in ad else ""
    wanted: defaultdict[str, float] = defaultdict(float)
    for name, amount in _WANTED.findall(text.lower()) if isinstance(text, str) else ():
        wanted[name] += float(amount or 1)
    return wanted


class Limits:
    def __init__(self, most: dict[str, int]) -> None:
        self.most = most
        self._held: dict[JobId, dict[str, float]] = {}
        self._in_use: defaultdict[str, float] = defaultdict(float)

    def in_use(self, name: str) -> float:
        return round(self._in_use.get(name, 0), 6)

    def take(self, job: JobId, ad: ClassAd) -> None:
        self._held[job] = wanted_by(ad)
        for name, amount in self._held[job].items():
            self._in_use[name] += amount

    def give_back(self, job: JobId) -> None:
        for name, amount in self._held.pop(job, {}).items():
            self._in_use[name] -= amount

    def obstacle(self, *ads: ClassAd) -> str | None:
        """To starting all these jobs at once."""
        if not self.most:
            return None
        wanted: defaultdict[str, float] = defaultdict(float)
        for ad in ads:
            for name, amount in wanted_by(ad).items():
                wanted[name] = round(wanted[name] + amount, 6)
        for name, amount in wanted.items():
            if name not in self.most:
                continue
            most, used = self.most[name], self.in_use(name)
            if amount > most:
                return f"it needs {amount:g} of the concurrency limit {name}, and the pool allows only {most}"
            if round(used + amount, 6) > most:
                return f"the concurrency limit {name} is reached: {used:g} of {most} in use, and it needs {amount:g}"
        return None
