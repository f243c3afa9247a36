"""Running totals of each user's work, and counts of jobs, kept up as jobs change so that nobody need scan the queue.

A total is written in the same transaction as the change to the job that raised it, so a crash counts nothing twice.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from idlepool.manager.accountant import account_of
from idlepool.manager.instructions import Keep
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job
from idlepool.protocol.ids import JobId, JobStatus

LONGEST_BLINK_SECONDS = 120
"""A manager that has seen nothing for longer was asleep, and cannot say what happened meanwhile."""
MOST_CORES = 1 << 16
"""A machine says what it likes, and one absurd number would flatten a year's chart."""


class Totals(NamedTuple):
    """Whole numbers, so that sums are exact. The first three are in core-milliseconds."""

    given: int = 0
    kept: int = 0
    lost: int = 0
    finished: int = 0
    evictions: int = 0

    def plus(self, other: "Totals") -> "Totals":
        return Totals(*map(int.__add__, self, other))

    def beyond(self, earlier: "Totals") -> "Totals":
        """What is kept falls when a checkpoint proves bad. That is made up from later work, so no step is negative."""
        return Totals(*(max(now - then, 0) for now, then in zip(self, earlier, strict=True)))


class _Run(NamedTuple):
    """A job that has a machine, as it was last seen."""

    account: str
    machine: str
    cores: int
    is_working: bool
    is_suspended: bool
    facts: tuple[int, int, int, int]
    unaccounted_since: float
    """The job's own times are by the wall clock, which may leap. This is by the steady one, and bounds them."""


def _facts_of(job: Job) -> tuple[int, int, int, int]:
    fact = job.facts.get
    kept = fact("CommittedTime", 0) - fact("CommittedSuspensionTime", 0)
    return kept, fact("LostTime", 0), fact("NumJobCompletions", 0), fact("NumVacates", 0)


class Tally:
    def __init__(self, queue: JobQueue, totals: dict[str, Totals], now: float) -> None:
        self._queue, self._totals = queue, totals
        self.running = self.suspended = 0
        self.working_on: Counter[str] = Counter()
        """Cores, by machine."""
        self._held: set[JobId] = set()
        self._runs: dict[JobId, _Run] = {}
        self._working_for: Counter[str] = Counter()
        self._last_look, self._watched = now, 0.0
        self._paid_until_ms: dict[str, int] = {}
        self._unsaved: set[str] = set()
        placed = (job for machine in queue.placed for job, _ in queue.running_on(machine))
        for job in (*placed, *queue.provisional.values()):
            self._follow(job, self._run_of(job, -math.inf))

    @property
    def held(self) -> int:
        return len(self._held)

    def note(self, job: Job, now: float) -> None:
        """After any change to a job."""
        if job.status == JobStatus.HELD:
            self._held.add(job.id)
        elif self._held:
            self._held.discard(job.id)
        before = self._runs.get(job.id)
        if not (before or job.placement or job.provisional):
            return
        since = before.unaccounted_since if before else now
        if (after := self._run_of(job, since)) == before:
            return
        self.tick(now)
        if before:
            self._count(self._runs.pop(job.id), -1)
            since += self._credit(before, job, now - since)
        self._follow(job, after and after._replace(unaccounted_since=since))

    def tick(self, now: float) -> None:
        seconds, self._last_look = now - self._last_look, now
        if 0 < seconds <= LONGEST_BLINK_SECONDS:
            self._watched += seconds

    def settle(self, now: float) -> None:
        """Has the next commit hold what the jobs that are running have had so far."""
        self.tick(now)
        for account in +self._working_for:
            self._pay(account)
            self._unsaved.add(account)

    def take_writes(self) -> Iterator[Keep]:
        accounts, self._unsaved = self._unsaved, set()
        return (Keep("usage", account, self._totals[account]) for account in sorted(accounts))

    def _run_of(self, job: Job, since: float) -> _Run | None:
        run = job.provisional.run if job.provisional else job.placement
        if run is None or run.is_local or run.remote:
            return None
        is_suspended = job.placement is not None and run.suspended_at is not None
        is_working = job.placement is not None and not is_suspended
        account = account_of(self._queue.cluster_of(job), job)
        return _Run(
            account, run.machine, min(run.claim.cpus, MOST_CORES), is_working, is_suspended, _facts_of(job), since
        )

    def _follow(self, job: Job, run: _Run | None) -> None:
        if run:
            self._runs[job.id] = run
            self._count(run, 1)

    def _count(self, run: _Run, sign: int) -> None:
        self.suspended += sign * run.is_suspended
        if run.is_working:
            self._pay(run.account)
            self.running += sign
            self._working_for[run.account] += sign * run.cores
            self.working_on[run.machine] += sign * run.cores
            if not self.working_on[run.machine]:
                del self.working_on[run.machine]

    def _pay(self, account: str) -> None:
        until = round(self._watched * 1000)
        given = self._working_for[account] * (until - self._paid_until_ms.get(account, until))
        self._paid_until_ms[account] = until
        if given or account not in self._totals:
            earlier = self._totals.get(account) or Totals()
            self._totals[account] = Totals(earlier.given + given, *earlier[1:])

    def _credit(self, run: _Run, job: Job, most_seconds: float) -> int:
        """Returns the seconds that are now known to be kept or lost."""
        kept, lost, finished, evictions = (now - then for now, then in zip(_facts_of(job), run.facts, strict=True))
        if job.status in (JobStatus.HELD, JobStatus.REMOVED):
            lost = 0
        kept = math.ceil(min(kept, most_seconds))
        lost = math.ceil(min(lost, most_seconds - kept))
        self._add(run.account, Totals(0, kept * run.cores * 1000, lost * run.cores * 1000, finished, evictions))
        self._unsaved.add(run.account)
        return kept + lost

    def _add(self, account: str, more: Totals) -> None:
        self._totals[account] = self._totals.get(account, Totals()).plus(more)
