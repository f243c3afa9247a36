"""The real startd, in a shell that behaves as the agent does, on a machine with an owner and bad luck."""

from collections import deque
from functools import cache

from idlepool.protocol.grants import Grants
from idlepool.protocol.resources import Resources
from idlepool.workstation.pause import Pause
from idlepool.workstation.presence.reading import Reading
from idlepool.workstation.sandbox.interface import Level
from idlepool.workstation.slots.machine import Identity, Machine
from idlepool.workstation.slots.policy_file import parse_policy
from idlepool.workstation.startd import events
from idlepool.workstation.startd.core import Startd
from idlepool.workstation.startd.instructions import Direct, Send, Stage, Wipe
from rigs.simulated_starter import SimulatedStarter
from rigs.simulated_world import LEASE_SECONDS, STORM_SECONDS, Connection, HostClock

QUIET_SECONDS = 8
"""How long after the owner's last input every desktop policy here lets a job run."""
TICK_SECONDS = 4
"""Slower than the real sensor, since most of a simulation's cost is in readings."""
_OWNERS_RESERVE_MIB = 512
_DESKTOP = f"""
StartIdleTime = {QUIET_SECONDS}
ContinueIdleTime = {QUIET_SECONDS}
MaxSuspendTime = 14
MachineMaxVacateTime = 5
"""
_DEDICATED = "START = True\nSUSPEND = False\nVACATE = False\n"
POLICIES = (_DESKTOP, _DESKTOP, _DESKTOP + "WANT_SUSPEND = False\n", _DEDICATED)
PICKY_POLICY = _DESKTOP + "START = $(START) && TARGET.Seconds < 12\n"
_parsed = cache(parse_policy)


class SimulatedWorkstation:
    def __init__(self, world, manager, name, policy, cores):
        self._world, self._manager, self.name, self.home = world, manager, name, f"home-of-{name}"
        self._policy = _parsed(policy)
        self.is_dedicated = policy == _DEDICATED
        self.total = Resources(cores, 1024, 1 << 20)
        self.clock = HostClock(world)
        self.folders = {}
        self.ran_to_the_end = set()
        self.cut_off_until = 0.0
        self.pause = None
        self.last_reading, self.last_reading_at = None, 0.0
        self._owner_leaves_at = -1000.0
        self._sensor_dead_until = self._sensor_silent_until = 0.0
        self._connection = None
        self._events = deque()
        self._start()
        world.within(0, TICK_SECONDS, self._tick)
        world.now_and_then(70, self._owner_returns)
        world.now_and_then(300, self._owner_pauses)
        world.now_and_then(400, self._sensor_fails)
        world.now_and_then(500, self._partition)
        world.now_and_then(400, self._crash)
        world.at(STORM_SECONDS, self._change_pause, None)

    @property
    def reaches_manager(self):
        return self._manager.is_answering and self.cut_off_until <= self._world.now

    def tell(self, event):
        if self.startd is None:
            return
        if self.pause and self.pause.until is not None and self.pause.until <= self.clock.now().wall:
            self.pause = None
        self._events.append(event)
        if len(self._events) > 1:
            return
        while self._events:
            self._world.trace(self.name, type(self._events[0]).__name__)
            for instruction in self.startd.handle(self._events[0], self.clock.now()):
                self._world.trace(self.name, f"  {instruction}")
                self._carry_out(instruction)
            self._events.popleft()
        if isinstance(event, events.Concluded) and self._world.mishap("agent crashed as a job ended", 0.05):
            self._crash()

    def receive(self, connection, message):
        if connection is self._connection:
            self.tell(message)

    def notice_break(self, connection):
        if connection is self._connection:
            self._connection = None
            self.tell(events.Disconnected(""))
            self._world.within(0, 2, self._dial, self.startd)

    def _carry_out(self, instruction):
        match instruction:
            case Stage(offer):
                assert offer.attempt not in self.folders, f"{offer.attempt} was staged twice"
                self.folders[offer.attempt] = SimulatedStarter(self._world, offer, self)
                self.folders[offer.attempt].stage()
                self._tempt_fate()
            case Direct(attempt, act):
                self._world.happened[act.name] += 1
                self.folders[attempt].direct(act)
            case Wipe(attempt) if starter := self.folders.get(attempt):
                assert starter.processes is None, f"{attempt} was wiped while {starter.processes}"
                starter.stop()
                self._world.within(0, 1, self.folders.pop, attempt, None)
            case Send(message):
                self._connection.send_to_manager(message)

    def _tempt_fate(self):
        """Trouble on an empty machine proves little, so some is aimed at the moments around a job's start."""
        for trouble, chance in ((self._owner_returns, 0.2), (self._sensor_fails, 0.12), (self._partition, 0.12)):
            if self._world.mishap("trouble as a job started", chance):
                self._world.within(0, 6, trouble)

    def _start(self):
        now = self.clock.now()
        identity = Identity(self.name, self.home, {"OpSys": "LINUX"}, Level.FULL, "", "policy.conf")
        hardware = self.total.plus(Resources(memory_mib=_OWNERS_RESERVE_MIB))
        self.startd = Startd(Machine(identity, hardware, self.pause, now.steady), now)
        self.tell(events.PolicyLoaded(self._policy))
        self.tell(events.Granted(Grants(network=True), ""))
        self.folders = {attempt: starter for attempt, starter in self.folders.items() if starter.result}
        for starter in self.folders.values():
            self._world.count("result recovered", self.name)
            self.tell(events.Recovered(starter.offer))
            starter.recover()
        self._world.within(0, 1, self._dial, self.startd)

    def _crash(self):
        if self.startd is not None:
            self._world.count("agent crashed", self.name)
            for starter in self.folders.values():
                starter.stop()
            if self._connection:
                self._connection.sever()
            self.startd = self._connection = None
            self._world.within(1, self._world.random.choice((3, 3, 1.5 * LEASE_SECONDS)), self._start)

    def _dial(self, startd):
        if startd is not self.startd:
            return
        connection = Connection(self._world, self, self._manager)
        if self.reaches_manager and self._manager.accept(connection):
            self._connection = connection
            self.tell(events.Connected())
        else:
            self._world.within(1, 4, self._dial, startd)

    def _partition(self):
        self._world.count("partition", self.name)
        self.cut_off_until = self._world.now + self._world.random.uniform(0.2, 2.5) * LEASE_SECONDS

    def _tick(self):
        self._sense()
        self._world.within(TICK_SECONDS, TICK_SECONDS, self._tick)

    def _sense(self):
        now = self._world.now
        if now < self._sensor_silent_until:
            self.tell(events.Ticked())
            return
        fault = "The display does not answer." if now < self._sensor_dead_until else ""
        idle = 0 if fault else max(now - self._owner_leaves_at, 0)
        self.last_reading, self.last_reading_at = Reading(idle, idle, 0, 0, fault), now
        self.tell(events.Sensed(self.last_reading))

    def _sensor_fails(self):
        self._world.count("sensor failed", self.name)
        until = self._world.now + self._world.random.uniform(5, 30)
        self._sensor_dead_until, self._sensor_silent_until = self._world.random.choice(((until, 0), (0, until)))

    def _owner_returns(self):
        self._world.count("owner returned", self.name)
        self._owner_leaves_at = self._world.now + self._world.random.choice((0, 0, 0, 15))
        self._sense()

    def _owner_pauses(self):
        self._world.count("owner paused", self.name)
        seconds = self._world.random.choice((None, 10))
        self._change_pause(Pause.lasting(seconds, self.clock.now().wall))
        if seconds is None:
            self._world.within(0, 20, self._change_pause, None)

    def _change_pause(self, pause):
        self.pause = pause
        self.tell(events.PauseChanged(pause))
