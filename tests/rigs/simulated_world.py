"""Time, chance and the network of a simulated pool. Everything that varies comes from one seed."""

import hashlib
import heapq
import itertools
import random
from collections import Counter, defaultdict, deque

import msgspec

from idlepool.clock import Instant
from idlepool.protocol import channel

STORM_SECONDS = 150
"""Faults occur only this long. After that the pool is left in peace to drain."""
LEASE_SECONDS = 30


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.now = 0.0
        self.happened = Counter()
        self.rounds = defaultdict(dict)
        """The starters of each round of a parallel job, by its secret and then by node."""
        self.recent = deque(maxlen=60)
        self.fingerprint = hashlib.sha256()
        self._due = []
        self._order = itertools.count()

    @property
    def is_stormy(self):
        return self.now < STORM_SECONDS

    def at(self, when, action, *arguments):
        heapq.heappush(self._due, (when, next(self._order), action, arguments))

    def within(self, least, most, action, *arguments):
        self.at(self.now + self.random.uniform(least, most), action, *arguments)

    def now_and_then(self, mean_seconds, action):
        """Repeats at random for as long as the storm lasts."""

        def strike():
            if self.is_stormy:
                action()
                self.now_and_then(mean_seconds, action)

        self.at(self.now + self.random.expovariate(1 / mean_seconds), strike)

    def mishap(self, name, chance):
        strikes = self.is_stormy and self.random.random() < chance
        if strikes:
            self.count(name)
        return strikes

    def count(self, name, where=""):
        self.happened[name] += 1
        self.trace(where, name)

    def trace(self, who, what):
        line = f"{self.now:8.3f} {who} {what}"
        self.recent.append(line[:200])
        self.fingerprint.update(line.encode())

    def step(self):
        self.now, _, action, arguments = heapq.heappop(self._due)
        action(*arguments)


class HostClock:
    """No two hosts agree on either clock, and the wall clock is sometimes set."""

    def __init__(self, world):
        self._world = world
        self._booted = world.random.uniform(0, 1e5)
        self._wall = 1.8e9 + world.random.uniform(-100, 100)
        world.now_and_then(200, self._step)

    def now(self):
        return Instant(self._booted + self._world.now, self._wall + self._world.now)

    def _step(self):
        self._wall += self._world.random.choice((-1, 1)) * self._world.random.choice((3600, 30 * 86400))
        self._world.count("wall clock set")


class Connection:
    """Like TCP: in order or not at all, stalled by a partition, and each end learns of a break in its own time."""

    def __init__(self, world, workstation, manager):
        self._world, self.workstation, self._manager = world, workstation, manager
        self._to_manager, self._to_agent = deque(), deque()
        self._is_open = True

    def send_to_manager(self, message):
        self._send(self._to_manager, self._manager, _carried(message, channel.FromAgent))

    def send_to_agent(self, message):
        self._send(self._to_agent, self.workstation, _carried(message, channel.FromManager))

    def hang_up(self):
        self._send(self._to_agent, self.workstation, None)

    def sever(self):
        if self._is_open:
            self._is_open = False
            if self._to_manager or self._to_agent:
                self._world.count("messages lost in flight")
            for end in (self.workstation, self._manager):
                self._world.within(0, self._world.random.choice((0.1, 0.1, 15)), end.notice_break, self)

    def _send(self, pipe, receiver, message):
        if self._is_open:
            pipe.append(message)
            longest = 4 if self._world.mishap("slow message", 0.05) else 0.05
            self._world.within(0, longest, self._deliver, pipe, receiver)

    def _deliver(self, pipe, receiver):
        if not self._is_open:
            return
        stalled_until = max(self.workstation.cut_off_until, self._manager.asleep_until)
        if stalled_until > self._world.now:
            self._world.at(stalled_until, self._deliver, pipe, receiver)
        elif pipe[0] is None or self._world.mishap("connection broken", 0.02):
            self.sever()
        else:
            receiver.receive(self, pipe.popleft())


def _carried(message, kind):
    return msgspec.json.decode(msgspec.json.encode(message), type=kind)
