"""Finds the machine that fails jobs which succeed elsewhere. Failing fast, it would otherwise swallow the queue.

A run of failures that the record of the job's kin on other machines cannot explain puts a machine in doubt. The job is
run again elsewhere. If it succeeds there the machine is benched, and if it fails there too the machine is cleared.
A build that fails says nothing of other people's jobs, so it benches nobody: its jobs only go elsewhere.
"""

from collections import Counter
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from idlepool.manager.collector import Machine
from idlepool.manager.fit import awaits_build
from idlepool.manager.schedd.kin import Kin
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job
from idlepool.protocol import channel
from idlepool.protocol.ids import HoldCode, JobId, VacateCode
from idlepool.text import count_of, rough_duration

_FEWEST_FAILURES = 3
_MOST_FAILURES_COUNTED = 1000
_BY_CHANCE = 0.001
_FIRST_TERM_SECONDS = 600
_LONGEST_TERM_SECONDS = 86400


@dataclass(slots=True)
class _Form:
    """A machine's record since its last success."""

    failed: set[JobId] = field(default_factory=set)
    terms: int = 0
    benched_until: float = 0
    reason: str = ""


@dataclass(slots=True)
class _Results:
    """Of one kin, by machine."""

    successes: Counter[str] = field(default_factory=Counter)
    failures: Counter[str] = field(default_factory=Counter)
    doubted: dict[JobId, set[str]] = field(default_factory=dict)
    """For each job that is running again, the machines that failed it."""
    unbuilt_on: dict[str, set[JobId]] = field(default_factory=dict)
    """For each machine on which the software did not build, the jobs that went back to the queue."""


class BlackHoles:
    def __init__(self, queue: JobQueue, connected: dict[str, Machine]) -> None:
        self._queue, self._connected = queue, connected
        self._forms: dict[str, _Form] = {}
        self._results: WeakKeyDictionary[Kin, _Results] = WeakKeyDictionary()
        self.changed: set[str] = set()
        """The machines that have been benched or let back, until the caller clears it."""

    def bench_reason(self, machine: str) -> str:
        return form.reason if (form := self._forms.get(machine)) else ""

    def doubts(self, machine: str, job: Job, outcome: channel.Outcome, now: float) -> bool:
        """Takes note of the outcome. True if it is a failure that should not count against the job."""
        if self._queue.cluster_of(job).is_gang:
            # A node fails when a peer does, on however sound a machine.
            return False
        kin = self._queue.cluster_of(job).kin
        results = self._results.setdefault(kin, _Results())
        if self._is_success(job, outcome):
            results.successes[machine] += 1
            for suspect in results.doubted.pop(job.id, set()) - {machine}:
                self._bench(suspect, now)
            if not self.bench_reason(machine):
                self._forms.pop(machine, None)
            return False
        may_be_the_build = isinstance(outcome, channel.Faulted) and outcome.code != HoldCode.TRANSFER_INPUT_ERROR
        if may_be_the_build and awaits_build(self._queue, job, self._connected[machine]):
            return self._may_build_elsewhere(machine, job, results)
        if not _is_failure(outcome):
            return False
        results.failures[machine] += 1
        form = self._forms.setdefault(machine, _Form())
        if len(form.failed) < _MOST_FAILURES_COUNTED:
            form.failed.add(job.id)
        if len(form.failed) >= _FEWEST_FAILURES and self._is_odd(machine, job, len(form.failed), results):
            results.doubted.setdefault(job.id, set()).add(machine)
            return True
        for suspect in results.doubted.pop(job.id, set()) - {machine}:
            if not self.bench_reason(suspect):
                self._forms.pop(suspect, None)
            if cleared := self._connected.get(suspect):
                cleared.rebuffs.pop(kin.number, None)
        return False

    def tick(self, now: float) -> None:
        for machine, form in self._forms.items():
            if form.reason and form.benched_until <= now:
                # Its failures stay on record, so one more puts it in doubt again.
                form.reason = ""
                self.changed.add(machine)

    def pardon(self, machine: str) -> None:
        self._forms.pop(machine, None)
        self.changed.add(machine)
        if pardoned := self._connected.get(machine):
            pardoned.rebuffs.clear()

    def _is_success(self, job: Job, outcome: channel.Outcome) -> bool:
        if not isinstance(outcome, channel.Finished) or outcome.signal is not None:
            return False
        shared = self._queue.cluster_of(job).record.ad
        return outcome.exit_code in (0, job.differences.get("JobSuccessExitCode", shared.get("JobSuccessExitCode")))

    def _may_build_elsewhere(self, machine: str, job: Job, results: _Results) -> bool:
        results.failures[machine] += 1
        witnesses = self._witnesses(machine, job, results)
        tried = results.unbuilt_on.setdefault(machine, set())
        # With nobody at work on its kin, the other machine's turn may never come.
        if witnesses and (job.id not in tried or any(witnesses.values())):
            tried.add(job.id)
            return True
        for spared in results.unbuilt_on.keys() & self._connected.keys():
            self._connected[spared].rebuffs.pop(self._queue.cluster_of(job).kin.number, None)
        return False

    def _witnesses(self, machine: str, job: Job, results: _Results) -> dict[str, int]:
        """The other machines that have succeeded with the job's kin or not failed it yet, and their jobs of it now."""
        alike = self._queue.cluster_of(job).kin.clusters
        running = Counter(other for other, jobs in self._queue.placed.items() for each in jobs if each.cluster in alike)
        return {
            other: running[other]
            for other in (results.successes.keys() | running.keys()) - {machine}
            if other in self._connected and self._connected[other].is_available
            if results.successes[other] or not results.failures[other]
        }

    def _is_odd(self, machine: str, job: Job, in_a_row: int, results: _Results) -> bool:
        witnesses, suspects = self._witnesses(machine, job, results), results.doubted.get(job.id, set())
        # With nobody at work on its kin, the second opinion that the job was waiting for may never come.
        if not witnesses or (machine in suspects and not any(witnesses.values())):
            return False
        if suspects - {machine} and results.successes[machine]:
            return False
        failures = sum(results.failures[other] for other in witnesses)
        others = sum(results.successes[other] + running for other, running in witnesses.items())
        return (failures / (failures + others)) ** in_a_row < _BY_CHANCE

    def _bench(self, machine: str, now: float) -> None:
        form = self._forms.get(machine)
        if form is None or form.reason or len(form.failed) < _FEWEST_FAILURES:
            return
        term = min(_FIRST_TERM_SECONDS << form.terms, _LONGEST_TERM_SECONDS)
        form.terms, form.benched_until = form.terms + 1, now + term
        failed = count_of(len(form.failed), "job")
        form.reason = f"benched for {rough_duration(term)}: it failed {failed} in a row, of a kind that runs elsewhere"
        self.changed.add(machine)


def second_opinion(outcome: channel.Outcome) -> channel.Outcome:
    """The outcome that sends the job back to the queue."""
    match outcome:
        case channel.Finished(exit_code, signal):
            how = f"exit code {exit_code}" if signal is None else f"signal {signal}"
        case channel.Faulted():
            how = outcome.reason
        case _:
            return outcome
    reason = f"it failed ({how}) on a machine that keeps failing jobs, so it will run again elsewhere"
    return channel.Evicted(reason, VacateCode.STARTER_ERROR, outcome.usage)


def _is_failure(outcome: channel.Outcome) -> bool:
    if isinstance(outcome, channel.Faulted):
        return outcome.code != HoldCode.JOB_OUT_OF_RESOURCES
    if isinstance(outcome, channel.Evicted):
        return outcome.code == VacateCode.STARTER_ERROR
    return isinstance(outcome, channel.Finished)
