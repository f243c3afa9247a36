"""What the shadow's rounds do for DAGs. All that a DAG must know is in the journal before the manager may forget it."""

import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from idlepool.formats import userlog
from idlepool.protocol.api import Deliveries, Delivery, LocalJob, Selection
from idlepool.protocol.ids import AttemptId, JobId, JobPattern, JobStatus
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter.dag import events
from idlepool.submitter.dag.guardian import Guardian
from idlepool.submitter.dag.journal import Journal
from idlepool.submitter.ledger import Ledger

if TYPE_CHECKING:
    from idlepool.submitter.dag.runner import DagRunner


class Liaison:
    def __init__(self, ledger: Ledger) -> None:
        self._home, self._ledger = ledger.home, ledger
        self._journal: Journal | None = None
        self._runner: DagRunner | None = None
        self._guardian = Guardian(ledger.home)
        self._wanted: dict[int, LocalJob | None] = {}
        self._is_dag: dict[AttemptId, bool] = {}
        self._asked_about: set[AttemptId] = set()
        self._removed: set[tuple[int, bool]] = set()
        self._undelivered: dict[JobId, str] = {}
        self.unfinished: set[int] = set()
        """These stay in the ledger, and keep the shadow up, even if the manager is done with them."""
        if Journal.exists(self._home):  # Now, since the manager may be away for long.
            self._journal = Journal(self._home)
            self._guardian.keep_watch(bool(self._journal.unfinished()))

    def follow(self, client: PoolClient, answer: Deliveries, confirmed: set[int]) -> list[LocalJob]:
        """Returns the local jobs that are not DAGs."""
        if self._journal is None and not Journal.exists(self._home):
            return answer.local_jobs
        journal = self._journal = self._journal or Journal(self._home)
        self._client = client
        self._is_dag = {job.attempt: self._runs_a_dag(journal, job.attempt) for job in answer.local_jobs}
        listed = {job.attempt.cluster: job for job in answer.local_jobs if self._is_dag[job.attempt]}
        self.unfinished = {run.id for run in journal.unfinished()} & (confirmed | set(answer.open_clusters))
        # A removal is journalled ahead of the removals of its nodes, which would else be retried.
        stopping = {job.attempt for job in listed.values() if not job.should_run}
        self._note_removed(journal, _removed_among(client, stopping - self._asked_about), spares_final=True)
        self._note_removed(journal, self.unfinished - set(answer.open_clusters), spares_final=False)
        self._asked_about = stopping
        before, self._wanted = self._wanted, {run: listed.get(run) for run in self.unfinished | listed.keys()}
        if self._wanted and self._runner is None:
            from idlepool.submitter.dag.runner import DagRunner

            self._runner = DagRunner(self._home, lambda: self._client)
        if self._runner and self._wanted != before:
            self._runner.follow(self._wanted)
        self._guardian.keep_watch(bool(self._wanted))
        return [job for job in answer.local_jobs if not self._is_dag[job.attempt]]

    def hear(self, on_disk: list[Delivery], problems: Mapping[JobId, str]) -> None:
        if not (self._journal and self._runner and self.unfinished):
            return
        aborted = {each.job.cluster for each in on_disk if isinstance(each.event, userlog.Aborted)}
        self._note_removed(self._journal, aborted, spares_final=True)
        news = [
            (run, event)
            for job, event in self._news_of_jobs(on_disk, problems)
            if (run := self._journal.run_above(job.cluster)) is not None
        ]
        if news:
            self._journal.append(news)
            self._wake()

    def note_forgotten(self, clusters: set[int]) -> None:
        if self._runner and clusters:
            self._runner.note_forgotten(clusters)

    def repeat_reports(self) -> None:
        """For a manager that has been restored."""
        if self._runner:
            self._runner.repeat_reports()

    def finish(self) -> None:
        if self._runner:
            self._runner.finish()
        if self._journal:
            self._journal.close()
        self._guardian.keep_watch(False)

    def _wake(self) -> None:
        if self._runner:
            self._runner.follow(self._wanted)

    def _runs_a_dag(self, journal: Journal, attempt: AttemptId) -> bool:
        if attempt in self._is_dag:
            return self._is_dag[attempt]
        program = self._ledger.program(attempt.job)
        return bool(program and program.is_dag and journal.heading(attempt.cluster))

    def _note_removed(self, journal: Journal, runs: set[int], *, spares_final: bool) -> None:
        if fresh := {(run, spares_final) for run in runs & self.unfinished} - self._removed:
            journal.append((run, events.Removed(time.time(), spares_final)) for run, _ in fresh)
            self._removed |= fresh
            self._wake()

    def _news_of_jobs(
        self, on_disk: list[Delivery], problems: Mapping[JobId, str]
    ) -> Iterator[tuple[JobId, events.Event]]:
        now = time.time()
        for each in on_disk:
            job = each.job
            if job not in problems and self._undelivered.pop(job, ""):
                yield job, events.JobFreed(now, job)
            match each.event:
                case userlog.Terminated(code, signal):
                    # One that was removed because it could not be delivered may lack outputs.
                    status = None if each.abandoned else -signal if signal else code
                    yield job, events.JobEnded(now, job, status)
                # A removed SUBDAG has ended only once it has cleared up and left the queue.
                case userlog.Aborted() if job.cluster not in self._wanted:
                    yield job, events.JobEnded(now, job, None)
                case userlog.Held(reason):
                    yield job, events.JobStuck(now, job, f"is held: {reason}")
                case userlog.Released():
                    yield job, events.JobFreed(now, job)
        for job, problem in problems.items():
            if self._undelivered.get(job) != problem:
                self._undelivered[job] = problem
                yield job, events.JobStuck(now, job, f"cannot be delivered: {problem}")


def _removed_among(client: PoolClient, attempts: set[AttemptId]) -> set[int]:
    if not attempts:
        return set()
    jobs = client.jobs(Selection([JobPattern(*each.job) for each in attempts], attributes=["JobStatus"]))
    return {job["ClusterId"] for job in jobs if job["JobStatus"] == JobStatus.REMOVED}
