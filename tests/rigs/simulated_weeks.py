"""Weeks in the life of a pool: the real manager and the real model of habits, with made-up owners and jobs.

Run it for the figures: `python -m rigs.simulated_weeks LOAD SEED...`, in the tests folder.
"""

import math
import random
import sys
from dataclasses import dataclass, field
from statistics import fmean

from idlepool.clock import Instant
from idlepool.formats.userlog import RunUsage
from idlepool.manager.events import AgentLeft
from idlepool.protocol import channel
from idlepool.workstation.habits import Habits
from rigs.manager_bench import FINISHED, ManagerBench, advert

STEP, HOUR, DAY, WEEK = 300, 3600, 86400, 7 * 86400
MONDAY = 1_799_625_600
LEARNING_WEEKS, DRAINING_WEEKS = 3, 2
_EVICTED = channel.Evicted("its owner came back", 0, RunUsage())


def office(chance, day, shift):
    """The hours of one day, from and to, in which the machine is not free."""
    if day >= 5 or chance.random() < 0.08:
        start = chance.uniform(9, 18)
        return [(start, start + 2)] if chance.random() < 0.1 else []
    lunch, meeting = chance.gauss(12.3, 0.3), chance.uniform(14, 16)
    back = meeting + (1 if chance.random() < 0.4 else 0)
    return [(chance.gauss(8.7 + shift, 0.4), lunch), (lunch + 0.9, meeting), (back, chance.gauss(17.5 + shift, 0.8))]


def lab(chance, day, shift):
    starts = [chance.uniform(8, 20.5) for _ in range(chance.randint(3, 8) if day < 5 else chance.randint(0, 2))]
    return [(start, start + chance.uniform(0.3, 2)) for start in starts]


def laptop(chance, day, shift):
    """Free in breaks at the desk, and on some evenings on the charger. For the rest it is in use or asleep."""
    breaks = [(chance.gauss(12.3, 0.3), 1), (chance.uniform(14, 16), chance.uniform(0.5, 2))] if day < 5 else []
    if chance.random() < 0.5:
        breaks.append((chance.gauss(19.5 + shift, 0.7), chance.uniform(1, 4)))
    edges = [0, *(edge for start, hours in breaks for edge in (start, start + hours)), 24]
    return list(zip(edges[::2], edges[1::2], strict=True))


class Desk:
    def __init__(self, owner, chance, weeks):
        self.name, self.sleeps = f"{owner.__name__}-{chance.getrandbits(32)}", owner is laptop
        self.habits, self.shown, self.taken = Habits(None, _instant(0)), None, set()
        shift = chance.uniform(-1, 1)
        for day in range(7 * weeks):
            for start, end in owner(chance, day % 7, shift):
                # A job may start only a quarter of an hour after the owner has left.
                self.taken.update(range(*(int((day * DAY + hour * HOUR) / STEP) for hour in (start, end + 0.25))))

    def live(self, at):
        free = at // STEP not in self.taken
        if free or not self.sleeps:
            self.habits.observe(_instant(at), free=free)
        return free


@dataclass
class Figures:
    submitted: int = 0
    hours_lost: float = 0
    hours_done_in_time: float = 0
    """By jobs that finished before the last week of submitting was over."""
    adverts_a_day: float = 0
    turnarounds: list = field(default_factory=list)
    """For each finished job, its length and the time from submit to finish, in hours."""


def simulate(seed, *, with_outlook, each=4, weeks=2, load=0.7, declared=0.5):
    """`each` machines of each kind. The work submitted is `load` of all their free time."""
    chance = random.Random(seed)
    begin, end = LEARNING_WEEKS * WEEK, (LEARNING_WEEKS + weeks) * WEEK
    desks = [Desk(kind, chance, LEARNING_WEEKS + weeks + DRAINING_WEEKS) for kind in (office, lab, laptop) * each]
    capacity = sum(STEP for desk in desks for at in range(begin, end, STEP) if at // STEP not in desk.taken)
    batches = _batches(chance, capacity * load, begin, end, declared)
    for desk in desks:
        for at in range(0, begin, STEP):
            desk.live(at)
    pool = _Pool(begin, end)
    for at in range(begin, end + DRAINING_WEEKS * WEEK, STEP):
        pool.finish_what_is_due(at)
        for desk in desks:
            free = desk.live(at)
            pool.show(desk, at, free, desk.habits.expected_free_seconds(_instant(at)) if with_outlook else None)
        while batches and batches[-1][0] <= at:
            pool.submit(*batches.pop())
        pool.start_what_is_offered(at)
        if at >= end and not pool.jobs:
            break
    pool.figures.adverts_a_day = pool.adverts / len(desks) / ((at - begin) / DAY)
    return pool.figures


def _instant(at):
    return Instant(float(at), float(MONDAY + at))


def _batches(chance, work, begin, end, declared):
    """Latest first. Lengths are spread evenly in proportion, and the jobs of a batch differ by a fifth either way."""
    batches = []
    while work > 0:
        usual = math.exp(chance.uniform(math.log(600), math.log(10 * HOUR)))
        lengths = [min(max(usual * chance.uniform(0.8, 1.2), 600), 10 * HOUR) for _ in range(chance.randint(4, 24))]
        shared = f"ExpectedRunTime = {int(usual)}" if chance.random() < declared else ""
        batches.append((chance.randrange(begin, end - DAY), f"user{chance.randrange(4)}", shared, lengths))
        work -= sum(lengths)
    return sorted(batches, reverse=True)


class _Pool:
    def __init__(self, begin, end):
        self.bench, self.figures, self._end = ManagerBench(), Figures(), end
        self.bench.now = _instant(begin)
        self.bench.restart(lease_seconds=100 * WEEK)
        self.jobs, self._runs, self.adverts = {}, {}, 0

    def submit(self, at, user, shared, lengths):
        jobs = self.bench.submit(shared, [""] * len(lengths), owner=user)
        self.jobs.update({job: (at, length) for job, length in zip(jobs, lengths, strict=True)})
        self.figures.submitted += len(jobs)

    def finish_what_is_due(self, at):
        self.bench.wait(STEP if at > self.bench.now.steady else 0, asleep=True)
        for name, (attempt, started) in list(self._runs.items()):
            queued, length = self.jobs[attempt.job]
            if at - started >= length:
                del self._runs[name], self.jobs[attempt.job]
                self.bench.report(name, attempt, FINISHED)
                self.figures.turnarounds.append((length / HOUR, (at - queued) / HOUR))
                self.figures.hours_done_in_time += length / HOUR * (at <= self._end)

    def show(self, desk, at, free, seconds):
        outlook = "" if seconds is None else f"ExpectedFreeSeconds = {seconds}"
        shown = outlook if free else 'Available = false; Reason = "its owner is using it"'
        if shown == desk.shown:
            return
        desk.shown, self.adverts = shown, self.adverts + 1
        if desk.name in self.bench.core.collector.machines:
            self.bench.say(desk.name, advert(shown))
        else:
            self.bench.connect(desk.name, advert(shown))
        if not free:
            for run in list(self.bench.core.queue.placed.get(desk.name, {}).values()):
                self.figures.hours_lost += (at - self._runs.pop(desk.name, (None, at))[1]) / HOUR
                self.bench.report(desk.name, run.attempt, _EVICTED)
            if desk.sleeps:
                self.bench.tell(AgentLeft(desk.name))

    def start_what_is_offered(self, at):
        for name, runs in list(self.bench.core.queue.placed.items()):
            if name not in self._runs:
                (run,) = runs.values()
                self._runs[name] = run.attempt, at
                self.bench.report(name, run.attempt, channel.Started())


def _report(load, seeds):
    for on in (False, True):
        runs = [simulate(seed, with_outlook=on, load=load) for seed in seeds]
        jobs = [job for run in runs for job in run.turnarounds]
        short, long = [took for hours, took in jobs if hours < 1], [took for hours, took in jobs if hours > 5]
        lines = (
            "With the outlook" if on else "Without it",
            f"hours lost: {sum(run.hours_lost for run in runs):.0f} {[round(run.hours_lost) for run in runs]}",
            f"hours done in time: {sum(run.hours_done_in_time for run in runs):.0f} of {sum(h for h, _ in jobs):.0f}",
            f"jobs finished: {len(jobs)} of {sum(run.submitted for run in runs)}",
            f"mean hours to finish: {fmean(short):.1f} if under an hour, {fmean(long):.1f} if over five",
            f"most hours to finish: {max(took for _, took in jobs):.0f}",
            f"adverts a day from each machine: {fmean(run.adverts_a_day for run in runs):.1f}",
        )
        sys.stdout.write("\n  ".join(lines) + "\n")


if __name__ == "__main__":
    _report(float(sys.argv[1]), [int(seed) for seed in sys.argv[2:]])
