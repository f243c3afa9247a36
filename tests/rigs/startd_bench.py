"""One real startd on a clock that the test winds, with a manager and a starter that answer at once."""

from dataclasses import replace

from idlepool.classad import ClassAd, parse
from idlepool.clock import Instant
from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel
from idlepool.protocol.ids import AttemptId
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.resources import Resources
from idlepool.workstation.conditions.reading import Conditions
from idlepool.workstation.presence.reading import Reading
from idlepool.workstation.sandbox.interface import Level
from idlepool.workstation.slots.machine import Identity, Machine
from idlepool.workstation.slots.policy_file import parse_policy
from idlepool.workstation.slots.states import Act
from idlepool.workstation.startd import events
from idlepool.workstation.startd.core import Startd
from idlepool.workstation.startd.instructions import Direct, Record, Send, Stage, Wipe

DEDICATED = "START = True\nSUSPEND = False\nVACATE = False\n"
TOTAL = Resources(cpus=10, memory_mib=8000, disk_kib=1_000_000)
LEASE_SECONDS = 600


class StartdBench:
    """The owner has been away for an hour, unless `idle` says otherwise. With None the sensor says nothing."""

    def __init__(self, policy="", *, idle=3600, sandbox=Level.FULL, pause=None):
        self.now = Instant(1000.0, 1_800_000_000.0)
        self.idle, self.owner_cores, self.fault = idle, 0.0, ""
        self.manager_answers = True
        self.acts, self.sent, self.wiped = [], [], []
        self.visits, self.staged = [], []
        self.locked, self.logins, self.sign, self.other_agent = False, 1, "", False
        self.conditions = Conditions(available_memory_mib=6000, celsius=40)
        self._offers = 0
        identity = Identity("desk", "own-home", {"OpSys": "LINUX"}, sandbox, "", "policy.conf")
        self.startd = Startd(Machine(identity, TOTAL, pause, self.now.steady), self.now)
        if policy is not None:
            self.load(policy)
        self.sense()
        self.tell(events.Connected())

    @property
    def status(self):
        return self.startd.status

    @property
    def adverts(self):
        spoken = (each.advert if isinstance(each, channel.Hello) else each for each in self.sent)
        return [each for each in spoken if isinstance(each, channel.Advert)]

    @property
    def ad(self):
        return ClassAd.from_json(self.adverts[-1].ad)

    @property
    def news(self):
        return [each.news for each in self.sent if isinstance(each, channel.Report)]

    def load(self, policy):
        loaded = parse_policy(policy)
        self.tell(events.PolicyLoaded(loaded))
        self.tell(events.Granted(loaded.settings.grants, ""))

    def sense(self, **changes):
        vars(self).update(changes)
        if self.idle is None:
            self.tell(events.Ticked())
        else:
            others = (self.fault, self.sign, self.locked, self.logins, self.other_agent)
            self.tell(events.Sensed(Reading(self.idle, self.idle, self.owner_cores, 0.0, *others)))

    def survey(self, held_mib=(), **changes):
        self.conditions = replace(self.conditions, **changes)
        self.tell(events.Surveyed(self.conditions, dict(held_mib)))

    def wait(self, seconds, *, typing=False):
        while seconds > 0:
            step = min(seconds, 4)
            seconds -= step
            self.now = Instant(self.now.steady + step, self.now.wall + step)
            self.sense(idle=None if self.idle is None else 0 if typing else self.idle + step)

    def set_wall_clock(self, *, by):
        self.now = self.now._replace(wall=self.now.wall + by)
        self.sense()

    def offer(self, *, cpus=1, memory=100, staged=True, **job):
        self._offers += 1
        attempt = AttemptId(1, self._offers, 7, 1)
        ad = {"Owner": "alice", "SubmitHome": "another-home", "JobUniverse": 5, **job}
        self.tell(channel.Offer(attempt, ad, Inputs(), Resources(cpus, memory, 100)))
        if staged:
            self.tell(events.Staged(attempt))
        return attempt

    def run(self, **job):
        """A running job, with the record of acts wiped clean."""
        attempt = self.offer(**job)
        assert self.take_acts() == [Act.LAUNCH], self.news
        return attempt

    def exit(self, attempt):
        self.tell(events.Exited(attempt, RunUsage()))

    def take_acts(self):
        taken, self.acts = self.acts, []
        return taken

    def evaluate(self, expression, **job):
        return parse(expression).evaluate(self.ad, ClassAd(job))

    def tell(self, event):
        due = [event]
        while due:
            for instruction in self.startd.handle(due.pop(0), self.now):
                due += self._answers(instruction)

    def _answers(self, instruction):
        match instruction:
            case Direct(attempt, act):
                self.acts.append(act)
                return {Act.LAUNCH: [events.Launched(attempt)], Act.FREEZE: [events.Frozen(attempt, 3)]}.get(act, [])
            case Record(visit):
                self.visits.append(visit)
            case Stage():
                self.staged.append(instruction)
            case Wipe(attempt):
                self.wiped.append(attempt)
            case Send(message):
                self.sent.append(message)
                if self.manager_answers and isinstance(message, channel.Hello | channel.Heartbeat):
                    return [channel.LeaseGranted(message.sent_at, LEASE_SECONDS)]
                if self.manager_answers and isinstance(message, channel.Report):
                    return [channel.Acknowledged(message.attempt, message.number)]
        return []
