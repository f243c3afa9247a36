"""Sends long jobs to machines that expect to stay free for long enough, and leaves the rest to short ones.

A job passes over a machine only while the pool has a better place for it, and only until its patience runs out.
That lasts a day, in which a night must come. It begins again whenever the job's user is given a machine that would have
done, since the job is then only waiting its turn, and whenever its batch has tried a machine and lost the work. But a
batch that has been given no machine for a week may try any, once. Age alone does not end patience: in an overloaded
pool most jobs grow old, and they would lose their work day after day and finish hardly any sooner.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

from idlepool.clock import Instant
from idlepool.manager.collector import Machine
from idlepool.manager.fit import Applicant, suits_with_owner_away
from idlepool.manager.lengths import Lengths
from idlepool.manager.schedd.kin import Kin
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job
from idlepool.text import rough_duration

_DAY = 86400
_SHORT_SECONDS = 1200
"""So little is at stake that any machine will do."""
_LONGEST_WAIT_SECONDS = 7 * _DAY
_AMPLE = 2
_FAIR_CHANCE = 2 / 3
"""Machines promise little and round down, so a job that has waited a day makes do with this share of its length."""


class _Stretches:
    """For each name, when it last saw a free stretch of at least a given length. A day's worth is kept."""

    def __init__(self) -> None:
        self._seen: dict[str, dict[float, float]] = {}

    def note(self, name: str, seconds: float | None, now: float) -> None:
        if seconds is not None:
            longer = {each: at for each, at in self._seen.get(name, {}).items() if each > seconds and now - at < _DAY}
            self._seen[name] = {**longer, seconds: now}

    def last(self, name: str, seconds: float) -> float:
        return max((at for each, at in self._seen.get(name, {}).items() if each >= seconds), default=-math.inf)

    def tidy(self, now: float) -> None:
        self._seen = {name: seen for name, seen in self._seen.items() if now - max(seen.values()) < _DAY}


class Outlook:
    def __init__(self, queue: JobQueue, machines: Mapping[str, Machine]) -> None:
        self.lengths = Lengths(queue)
        self._queue, self._machines = queue, machines
        self._offered_by, self._given_to = _Stretches(), _Stretches()
        self._batch_matched_at: WeakKeyDictionary[Kin, float] = WeakKeyDictionary()

    def note_offer(self, machine: Machine, now: Instant) -> None:
        """As an advert lapses, since one may stand for days."""
        self._offered_by.note(machine.id, machine.expected_free_seconds, now.wall)

    def note_match(self, job: Job, machine: Machine, now: Instant) -> None:
        self._given_to.note(self._queue.cluster_of(job).record.owner, machine.expected_free_seconds, now.wall)
        self._batch_matched_at[self._queue.cluster_of(job).kin] = now.wall

    def tidy(self, now: Instant) -> None:
        self._offered_by.tidy(now.wall)
        self._given_to.tidy(now.wall)

    def need_of(self, job: Applicant, now: Instant) -> "Need":
        record, kin = job.cluster.record, job.cluster.kin
        length = self.lengths.at_stake(kin, job.ad)
        served = max(record.queued_at, self._given_to.last(record.owner, length or 0))
        matched = max(self._batch_matched_at.get(kin, 0), record.queued_at)
        until = min(max(served, self.lengths.last_cut_at(kin)) + _DAY, matched + _LONGEST_WAIT_SECONDS)
        return Need(self, job, length, until - now.wall, now)

    def has_place_for(self, job: Applicant, length: float, now: Instant) -> bool:
        """Whether a machine that suits the job has offered so long a stretch in the last day."""
        return any(
            suits_with_owner_away(job, machine, now.wall)
            for machine in self._machines.values()
            if (machine.expected_free_seconds or 0) >= length
            or now.wall - self._offered_by.last(machine.id, length) < _DAY
        )


@dataclass
class Need:
    """One job's need to be left alone, at one instant."""

    outlook: Outlook
    job: Applicant
    length: float | None
    patience: float
    now: Instant

    def passes_over(self, machine: Machine) -> bool:
        free_for = machine.expected_free_seconds
        share = _FAIR_CHANCE if self.now.wall - self.job.cluster.record.queued_at >= _DAY else 1
        return free_for is not None and free_for < (self.length or 0) * share and self._is_worth_waiting

    def liking(self, machine: Machine) -> tuple[bool, float]:
        """The shortest stretch that is ample, which spares the long ones for long jobs. Failing that, the longest."""
        free_for = machine.expected_free_seconds
        if self.length is None:
            return False, free_for or 0
        if free_for is None:
            return False, self.length - 1
        return (True, -free_for) if free_for >= self.length * _AMPLE else (False, free_for)

    def is_safest_on(self, machine: Machine) -> bool:
        """Whether the job has much to lose, and the machine's stretch is ample for it."""
        return (self.length or 0) > _SHORT_SECONDS and self.liking(machine)[0]

    @property
    def obstacle(self) -> str:
        return (
            f"not expected to stay free for the {rough_duration(self.length or 0)} that the job needs"
            f" (it waits up to {rough_duration(self.patience)} more for a machine that will stay free)"
        )

    @cached_property
    def _is_worth_waiting(self) -> bool:
        length = self.length or 0
        return length > _SHORT_SECONDS and self.patience > 0 and self.outlook.has_place_for(self.job, length, self.now)
