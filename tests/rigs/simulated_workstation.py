"""The real startd, in a shell that behaves as the agent does, on a machine with an owner and bad luck."""

from collections import deque
from functools import cache

from idlepool.protocol.grants import Grants
from idlepool.protocol.resources import Resources
from idlepool.workstation.conditions.reading import Conditions
from idlepool.workstation.pause import Pause
from idlepool.workstation.presence.reading import Reading
from idlepool.workstation.sandbox.interface import Level
from idlepool.workstation.slots.machine import Identity, Machine
from idlepool.workstation.slots.policy_file import parse_policy
from idlepool.workstation.startd import events
from idlepool.workstation.startd.core import Startd
from idlepool.workstation.startd.instructions import Direct, Send, Stage, Wipe
from rigs.simulated_host import Host
from rigs.simulated_network import Connection
from rigs.simulated_starter import SimulatedStarter
from rigs.simulated_world import LEASE_SECONDS

QUIET_SECONDS = 8
"""How long after the owner's last input every desktop policy here lets a job run."""
VACATE_SECONDS = 5
LONGEST_FOR_THE_PICKY = 12
TICK_SECONDS = 4
"""Slower than the real sensor, since most of a simulation's cost is in readings."""
_OWNERS_RESERVE_MIB = 512
_SLEEP_NOTICE_SECONDS = 5
_DESKTOP = f"""
StartIdleTime = {QUIET_SECONDS}
ContinueIdleTime = {QUIET_SECONDS}
MaxSuspendTime = 14
MachineMaxVacateTime = {VACATE_SECONDS}
"""
_DEDICATED = f"START = True\nSUSPEND = False\nVACATE = False\nMachineMaxVacateTime = {VACATE_SECONDS}\n"
POLICIES = (_DESKTOP, _DESKTOP, _DESKTOP + "WANT_SUSPEND = False\n", _DEDICATED)
PICKY_POLICY = _DESKTOP + f"START = $(START) && TARGET.Seconds <= {LONGEST_FOR_THE_PICKY}\n"
_parsed = cache(parse_policy)


class SimulatedWorkstation:
    def __init__(self, world, manager, runs, name, policy, cores):
        """Every starter is added to `runs`."""
        self._world, self.manager, self._runs, self.name = world, manager, runs, name
        self._policy = _parsed(policy)
        self.is_dedicated, self.is_picky = policy == _DEDICATED, policy == PICKY_POLICY
        self.total = Resources(cores, 1024, 1 << 20)
        self.host = host = Host(world, name)
        self.folders = {}
        self.pause = self.startd = self._connection = None
        self.has_just_woken = False
        """Until the startd next has a word."""
        self.last_reading, self.last_reading_at = None, 0.0
        self._owner_leaves_at = -1000.0
        self._sensor_dead_until = self._sensor_silent_until = 0.0
        self._events = deque()
        host.later(0, self._start)
        host.later(world.span(1), self._tick)
        self._troubles = {
            "sensors fail": self._sensor_fails,
            "partitions": host.partition,
            "laptops sleep": self._close_lid,
            "workstation's disk": self._fill_disk,
            "agent crashes": self._crash,
            "owners pause": self._owner_pauses,
            None: self._owner_returns,
        }
        for fault, trouble in self._troubles.items():
            world.now_and_then(50 if fault else 30, lambda trouble=trouble: host.later(0, trouble), fault)

    @property
    def reaches_manager(self):
        return self.manager.is_answering and not self.host.is_cut_off

    @property
    def can_upload(self):
        return self.reaches_manager and not self.manager.host.is_full

    @property
    def is_on_offer(self):
        is_free = self.is_dedicated or self._world.now >= self._owner_leaves_at + QUIET_SECONDS
        return is_free and not self.pause and not self.host.is_asleep

    def tell(self, event):
        if self.startd is None:
            return
        if self.pause and self.pause.until is not None and self.pause.until <= self.host.now().wall:
            self.pause = None
        self._events.append(event)
        if len(self._events) > 1:
            return
        self.has_just_woken = False
        while self._events:
            self._world.trace(self.name, type(self._events[0]).__name__)
            for instruction in self.startd.handle(self._events[0], self.host.now()):
                self._carry_out(instruction)
            self._events.popleft()
        if isinstance(event, events.Concluded) and self._world.mishap("agent crashes", "crash as a job ended", 0.15):
            self._crash()

    def receive(self, connection, message):
        if connection is self._connection:
            self.tell(message)

    def notice_break(self, connection):
        if connection is self._connection:
            self._connection = None
            self.tell(events.Disconnected(""))
            self.host.later(self._world.span(2), self._dial, self.startd)

    def _carry_out(self, instruction):
        match instruction:
            case Send(message):
                self._world.trace(self.name, f"  sends {getattr(message, 'news', type(message).__name__)}")
                self._connection.send_to_manager(message)
            case Stage(offer):
                self._world.trace(self.name, f"  stages {offer.attempt}")
                assert offer.attempt not in self._runs, f"{offer.attempt} was staged twice"
                of_the_round = (run.peers for run in self._runs.values() if _same_round(run.offer, offer))
                starter = SimulatedStarter(self._world, offer, self, next(of_the_round, {}))
                self.folders[offer.attempt] = self._runs[offer.attempt] = starter
                starter.stage()
                self._tempt_fate()
            case Direct(attempt, act):
                self._world.count(act.name, f"{self.name}   {attempt}")
                self.folders[attempt].direct(act)
            case Wipe(attempt) if starter := self.folders.get(attempt):
                assert starter.processes is None, f"{attempt} was wiped while {starter.processes}"
                starter.stop()
                self.host.later(self._world.span(1), self._forget, attempt)

    def _forget(self, attempt):
        self.folders.pop(attempt, None)

    def _tempt_fate(self):
        """Trouble on an empty machine proves little, so some is aimed at a job's first seconds."""
        if self._world.is_stormy and self._world.random.random() < 0.35:
            troubles = [each for fault, each in self._troubles.items() if fault in (None, *self._world.plan.faults)]
            self.host.later(self._world.span(3, 10), self._world.random.choice(troubles))

    def _start(self):
        now = self.host.now()
        identity = Identity(self.name, f"home-of-{self.name}", {"OpSys": "LINUX"}, Level.FULL, "", "policy.conf")
        self.startd = Startd(Machine(identity, self._hardware(), self.pause, now.steady), now)
        self.tell(events.PolicyLoaded(self._policy))
        self.tell(events.Granted(Grants(network=True), ""))
        self.folders = {attempt: starter for attempt, starter in self.folders.items() if starter.result}
        for starter in self.folders.values():
            self._world.count("result recovered", self.name)
            self.tell(events.Recovered(starter.offer))
            starter.recover()
        self.host.later(self._world.span(1), self._dial, self.startd)

    def _hardware(self):
        hardware = self.total.plus(Resources(memory_mib=_OWNERS_RESERVE_MIB))
        return hardware._replace(disk_kib=0) if self.host.is_full else hardware

    def _crash(self):
        if self.startd is not None:
            self._world.count("agent crashed", self.name)
            for starter in self.folders.values():
                starter.stop()
            if self._connection:
                self._connection.sever()
            self.startd = self._connection = None
            self.host.later(1 + self._world.span(2, 2, 1.5 * LEASE_SECONDS), self._start)

    def _dial(self, startd):
        if startd is not self.startd:
            return
        connection = Connection(self._world, self, self.manager)
        if self.reaches_manager and self.manager.accept(connection):
            self._connection = connection
            self.tell(events.Connected())
        else:
            self.host.later(1 + self._world.span(3), self._dial, startd)

    def _fill_disk(self):
        self.host.fill_disk("workstation")
        for seconds in (self._world.span(5), self.host.full_until - self._world.now + 0.1):
            self.host.later(seconds, lambda: self.tell(events.Measured(self._hardware())))

    def _close_lid(self):
        if self._world.random.random() < 0.6:
            self._sleep()
            return
        self._world.count("sleep announced", self.name)
        self.tell(events.Surveyed(Conditions(celsius=40, going_down="sleep"), {}))
        self.host.later(_SLEEP_NOTICE_SECONDS, self._sleep)
        self.host.later(_SLEEP_NOTICE_SECONDS + 0.1, self.tell, events.Surveyed(Conditions(celsius=40), {}))

    def _sleep(self):
        self.host.sleep("laptop")
        self.has_just_woken = True
        for starter in self.folders.values():
            starter.has_slept = True
            is_past_lease = starter.processes and self.host.asleep_until > self._world.now + LEASE_SECONDS
            self._world.happened["job slept past its lease"] += bool(is_past_lease)

    def _tick(self):
        self._sense()
        self.host.later(TICK_SECONDS, self._tick)

    def _sense(self):
        now = self._world.now
        if now < self._sensor_silent_until:
            self.tell(events.Ticked())
            return
        fault = "The display does not answer." if now < self._sensor_dead_until else ""
        idle = 0 if fault else max(now - self._owner_leaves_at, 0)
        self.last_reading, self.last_reading_at = Reading(idle, idle, 0, 0, fault), self.host.awake()
        self.tell(events.Sensed(self.last_reading))

    def _sensor_fails(self):
        self._world.count("sensor failed", self.name)
        until = self._world.now + self._world.random.uniform(5, 20)
        self._sensor_dead_until, self._sensor_silent_until = self._world.random.choice(((until, 0), (0, until)))

    def _owner_returns(self):
        self._world.count("owner returned", self.name)
        self._owner_leaves_at = self._world.now + self._world.random.choice((0, 0, 12))
        self._sense()

    def _owner_pauses(self):
        self._world.count("owner paused", self.name)
        self._change_pause(Pause.lasting(self._world.random.choice((None, 5)), self.host.now().wall))
        self.host.later(self._world.span(15), self._change_pause, None)

    def _change_pause(self, pause):
        self.pause = pause
        self.tell(events.PauseChanged(pause))


def _same_round(one, other):
    return one.gang and other.gang and one.gang.secret == other.gang.secret
