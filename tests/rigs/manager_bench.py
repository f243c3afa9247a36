"""The real manager core and store on a clock that the test winds, with machines that say what the test tells them."""

import itertools

from idlepool.classad import ClassAd
from idlepool.clock import Instant
from idlepool.database import open_database
from idlepool.formats.userlog import RunUsage
from idlepool.manager import reasons
from idlepool.manager.events import AgentSpoke, BurstEnded, JobsSubmitted, SharesAdjusted, Ticked, UserActed
from idlepool.manager.hub import load_core
from idlepool.manager.instructions import HangUp, Send
from idlepool.manager.schedd.store import QueueStore
from idlepool.manager.schema import MIGRATIONS
from idlepool.protocol import channel
from idlepool.protocol.api import ClusterSubmission, ProcSubmission, Submission
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import JobId
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.resources import Resources

LEASE_SECONDS = 600
FINISHED = channel.Finished(0, None, RunUsage(), Outputs())
_OPEN = ClassAd.parse("[Available = true; Start = true; StartWhenOwnerAway = true; AcceptsOthersJobs = true]")


def advert(attributes="", *, cpus=1, memory=1000, **fields):
    total = Resources(cpus, memory, 1_000_000)
    return channel.Advert({**total.attributes(), **_OPEN.to_json(), **_json(attributes)}, total, **fields)


class ManagerBench:
    """Ads are given as the inside of a ClassAd: `RequestCpus = 2; Rank = Memory`."""

    def __init__(self):
        self.now = Instant(1000.0, 1_800_000_000.0)
        self.database = open_database(":memory:", MIGRATIONS)
        self.store = QueueStore(self.database)
        self.store.remember("epoch", 7)
        self.store.remember("lease_seconds", LEASE_SECONDS)
        self.sent, self.hung_up = [], []
        self._ends = {}
        self._numbers, self._clusters = itertools.count(1), itertools.count(1)
        self.restart()

    def restart(self, lease_seconds=LEASE_SECONDS):
        self.core = load_core(self.store, lease_seconds, self.now)

    def tell(self, event):
        instructions = self.core.handle(event, self.now) + self.core.handle(BurstEnded(), self.now)
        self.store.commit([each for each in instructions if not isinstance(each, Send | HangUp)])
        self.sent += [each for each in instructions if isinstance(each, Send)]
        self.hung_up += [each.machine for each in instructions if isinstance(each, HangUp)]

    def wait(self, seconds, *, asleep=False):
        while seconds > 0:
            step = seconds if asleep else min(seconds, 10)
            seconds -= step
            self.now = Instant(self.now.steady + step, self.now.wall + step)
            self.tell(Ticked())

    def say(self, machine, message):
        self.tell(AgentSpoke(machine, f"home-of-{machine}", message))

    def connect(self, machine, shown=None, *, attempts=()):
        self.say(machine, channel.Hello(machine, shown or advert(), attempts, 0.0))

    def report(self, machine, attempt, news):
        number = channel.OUTCOME_NUMBER if isinstance(news, channel.Outcome) else next(self._numbers)
        self.say(machine, channel.Report(attempt, number, self.now.wall, news))

    def submit(self, shared="", procs=("",), *, owner="alice", home=None, inputs=()):
        """The jobs take the sets of `inputs` in turn."""
        number, inputs = next(self._clusters), list(inputs) or [Inputs()]
        jobs = [ProcSubmission(_json(proc), at % len(inputs)) for at, proc in enumerate(procs)]
        cluster = ClusterSubmission.of(number, _json(shared), inputs, jobs)
        self.tell(JobsSubmitted(owner, home or f"home-of-{owner}", Submission("laptop", [cluster])))
        return [JobId(number, proc) for proc in range(len(procs))]

    def act(self, verb, job):
        self.tell(UserActed(verb, [job], "alice"))

    def start(self, machine="desk"):
        """One job, running on a machine of its own."""
        self.connect(machine)
        (job,) = self.submit()
        attempt = self.attempt_of(job)
        self.report(machine, attempt, channel.Started())
        return job, attempt

    def messages(self, kind):
        return [each.message for each in self.sent if isinstance(each.message, kind)]

    def attempt_of(self, job):
        return self.core.queue.find(job).placement.attempt

    def where(self, job):
        placement = self.core.queue.find(job).placement
        return placement and placement.machine

    def ad_of(self, job):
        return self.core.queue.clusters[job.cluster].ad_of(self.core.queue.find(job))

    def why(self, job):
        return reasons.idle_reason(self.core, self.core.queue.find(job), self.now)

    def explain(self, job):
        return reasons.explain(self.core, self.core.queue.find(job), self.now)

    def adjust(self, *changes):
        self.tell(SharesAdjusted(list(changes)))

    def work(self, seconds, run_of, *, step=1):
        """The machines run what they are offered. `run_of(machine, job)` gives the time it takes, and its outcome."""
        for _ in range(int(seconds / step)):
            for machine, runs in list(self.core.queue.placed.items()):
                for run in list(runs.values()):
                    if run.attempt not in self._ends:
                        takes, outcome = run_of(machine, run.attempt.job)
                        self._ends[run.attempt] = self.now.steady + takes, machine, outcome
                        self.report(machine, run.attempt, channel.Started())
            self.wait(step)
            for machine in list(self.core.collector.machines) if self.now.steady % 100 < step else ():
                self.say(machine, channel.Heartbeat(0.0))
            for attempt, (end, machine, outcome) in list(self._ends.items()):
                if end <= self.now.steady:
                    del self._ends[attempt]
                    self.report(machine, attempt, outcome)

    def story(self, job):
        home = self.core.queue.clusters[job.cluster].record.home
        deliveries = self.store.deliveries(home, 0, self.core.queue)
        return [type(each.event).__name__ for each in deliveries if each.job == job]


def _json(attributes):
    return ClassAd.parse(f"[{attributes}]").to_json()
