"""A simulated computer: its clocks, sleep, network and disk, and processes whose threads take turns."""

import random

from greenlet import getcurrent, greenlet

from idlepool.clock import Instant
from rigs.simulated_world import LEASE_SECONDS

_ROUNDING = 1e-9


class Host:
    """No two hosts agree on either clock. Timers stand still during sleep, but both clocks run on."""

    def __init__(self, world, name):
        self.world, self.name = world, name
        self.asleep_until = self.cut_off_until = self.full_until = 0.0
        self._slept = 0.0
        self._booted = world.random.uniform(0, 1e5)
        self._wall = 1.8e9 + world.random.uniform(-100, 100)
        # With chance of their own, so that a seed with and without them can be compared.
        chance, when = random.Random(f"{world.seed} {name}"), 0
        while (
            "clock steps" in world.plan.faults
            and (when := when + chance.expovariate(1 / 15)) < world.plan.storm_seconds
        ):
            world.at(when, self._set_clock, chance.choice((-1, 1)) * chance.choice((3600, 30 * 86400)))

    @property
    def is_asleep(self):
        return self.world.now < self.asleep_until

    @property
    def is_cut_off(self):
        return self.world.now < self.cut_off_until

    @property
    def is_full(self):
        return self.world.now < self.full_until

    def now(self):
        return Instant(self._booted + self.world.now, self._wall + self.world.now)

    def awake(self):
        return max(self.world.now, self.asleep_until) - self._slept

    def later(self, seconds, action, *arguments):
        due = self.awake() + seconds
        self.world.at(max(due + self._slept, self.world.now), self._fire, due, action, arguments)

    def sleep(self, what):
        if not self.is_asleep:
            seconds = self.world.random.uniform(0.1, 2) * LEASE_SECONDS
            self.world.count(f"{what} slept", self.name)
            self.asleep_until, self._slept = self.world.now + seconds, self._slept + seconds
            if seconds > 1.5 * LEASE_SECONDS:  # To its own clocks, all night or all weekend.
                hours = self.world.random.choice((8, 60))
                self._booted, self._wall = self._booted + hours * 3600, self._wall + hours * 3600

    def partition(self):
        self.world.count("partition", self.name)
        self.cut_off_until = self.world.now + self.world.span(0.3, 2) * LEASE_SECONDS

    def fill_disk(self, what):
        self.world.count(f"{what}'s disk filled", self.name)
        self.full_until = self.world.now + self.world.span(3, 15, 40)

    def _set_clock(self, seconds):
        self._wall += seconds
        self.world.count("wall clock set", f"{self.name} {seconds:+}")

    def _fire(self, due, action, arguments):
        if due + self._slept > self.world.now + _ROUNDING:
            self.world.at(due + self._slept, self._fire, due, action, arguments)
        else:
            action(*arguments)


class Killed(BaseException):
    """Unwinds a dead process's thread, which can no longer reach its disk or the network."""


class Process:
    def __init__(self, host, on_crash=None):
        self.host, self.world, self._on_crash = host, host.world, on_crash
        self.is_alive = True
        self._threads = {}
        self.world.processes.append(self)

    def run(self, action, *arguments):
        """Now, as this process, if it lives."""
        outer, self.world.process = self.world.process, self
        try:
            return action(*arguments) if self.is_alive else None
        except Killed:
            return None
        finally:
            self.world.process = outer

    def later(self, seconds, action, *arguments):
        self.host.later(seconds, self.run, action, *arguments)

    def start_thread(self, work, *arguments, after=0):
        """Returns a flag that is set once it has ended."""
        ended = Flag(self.world)

        def live():
            self._threads[getcurrent()] = None
            try:
                work(*arguments)
            finally:
                del self._threads[getcurrent()]
            ended.set()

        self.later(after, lambda: greenlet(live).switch())
        return ended

    def check_alive(self):
        if not self.is_alive:
            raise Killed

    def pause(self, seconds):
        Flag(self.world).wait(seconds)

    def exit(self):
        self.is_alive = False
        self.world.at(self.world.now, self.bury)

    def crash(self, how):
        if self.is_alive:
            self.world.count(how, self.host.name)
            self.exit()
            if self._on_crash:
                self._on_crash()

    def bury(self):
        self.is_alive = False
        for thread in list(self._threads):
            self.world.process = self
            try:
                thread.throw(Killed)
            except Killed:
                pass
            finally:
                self.world.process = None


class Flag:
    """As `threading.Event`."""

    def __init__(self, world):
        self._world, self._is_set = world, False
        self._waiting = {}

    def is_set(self):
        return self._is_set

    def clear(self):
        self._is_set = False

    def set(self):
        self._is_set = True
        for wake, process in self._waiting.items():
            process.later(0, wake)

    def wait(self, timeout=None):
        process, thread = self._world.process, getcurrent()
        process.check_alive()

        def wake():
            if self._waiting.pop(wake, None):
                thread.switch()

        if not self._is_set:
            self._waiting[wake] = process
            if timeout is not None:
                process.later(max(timeout, 0), wake)
            thread.parent.switch()
        return self._is_set
