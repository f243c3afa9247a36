"""Time and chance in a simulated pool. Everything that varies comes from one seed."""

import hashlib
import heapq
import itertools
import random
from collections import Counter, deque
from typing import NamedTuple

LEASE_SECONDS = 30
FAULTS = (
    *("manager crashes", "manager sleeps", "manager's disk", "lost uploads"),
    *("agent crashes", "laptops sleep", "workstation's disk", "failed runs", "sensors fail", "owners pause"),
    *("shadow crashes", "submitters sleep", "submitter's disk", "users meddle"),
    *("broken connections", "late messages", "partitions", "clock steps"),
)
WORK = ("jobs", "checkpointing jobs", "gangs", "DAGs")
_SIZES = {(15, 2, 1): 75, (30, 2, 2): 20, (60, 3, 2): 4, (150, 5, 2): 1}
"""The storm's seconds, and the most machines and users: how many seeds in a hundred have them."""


class Plan(NamedTuple):
    storm_seconds: float
    """Work arrives and faults strike only this long. After that the pool is left in peace to drain."""
    machines: int
    users: int
    work: tuple[str, ...]
    faults: tuple[str, ...]

    @classmethod
    def of(cls, seed):
        """Each seed leaves some faults out, since one that is always on hides what the others would do."""
        chance = random.Random(f"plan {seed}")
        [(seconds, machines, users)] = chance.choices(list(_SIZES), _SIZES.values())
        share = chance.choice((0.2, 0.4, 0.7))
        faults = tuple(fault for fault in FAULTS if chance.random() < share)
        work = tuple(chance.sample(WORK, chance.choice((1, 1, 2, 4))))
        return cls(seconds, chance.randint(machines // 2, machines), users, work, faults)


class World:
    def __init__(self, seed, plan, folder, echo=None):
        self.seed, self.plan, self.folder = seed, plan, folder
        self.random = random.Random(seed)
        self.now = 0.0
        self.process = None
        """The one whose code is running."""
        self.processes = []
        self.happened = Counter()
        self.recent = deque(maxlen=60)
        self.fingerprint = hashlib.sha256()
        self._echo, self._hidden = echo, str(folder)
        self._due = []
        self._order = itertools.count()

    @property
    def is_stormy(self):
        return self.now < self.plan.storm_seconds

    def at(self, when, action, *arguments):
        heapq.heappush(self._due, (when, next(self._order), action, arguments))

    def now_and_then(self, mean_seconds, action, fault=None):
        """Repeats at random for as long as the storm lasts. A long storm is gentler."""

        def strike():
            if self.is_stormy:
                action()
                self.now_and_then(mean_seconds, action, fault)

        if fault is None or fault in self.plan.faults:
            gentleness = (self.plan.storm_seconds / 15) ** 0.5
            self.at(self.now + self.random.expovariate(1 / mean_seconds) * gentleness, strike)

    def mishap(self, fault, name, chance):
        strikes = self.is_stormy and fault in self.plan.faults and self.random.random() < chance
        if strikes:
            self.count(name)
        return strikes

    def span(self, *longest):
        """Some seconds, up to one of these limits."""
        return self.random.uniform(0, self.random.choice(longest))

    def count(self, name, where=""):
        self.happened[name] += 1
        self.trace(where, name)

    def trace(self, who, what):
        line = f"{self.now:8.3f} {who} {what}".replace(self._hidden, "")
        self.recent.append(line[:200])
        self.fingerprint.update(line.encode())
        if self._echo:
            self._echo(line)

    def step(self):
        self.now, _, action, arguments = heapq.heappop(self._due)
        action(*arguments)
