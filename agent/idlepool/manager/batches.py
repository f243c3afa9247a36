"""How far each batch has come, counted as its jobs change, so that nobody need go through a million of them.

A batch is a DAG with its nodes, or one user's clusters that share a name while any of them is queued, or else one
cluster. Its record counts the jobs that have left the queue. The rest are counted again when the manager starts.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

from idlepool.manager.instructions import (
    ArchiveJob,
    Instruction,
    JoinBatch,
    NoteMishap,
    SaveBatch,
    SaveCluster,
    SaveJob,
    SaveSweep,
)
from idlepool.manager.schedd.cluster import batch_name_in
from idlepool.manager.schedd.jobs import Jobs
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import BatchRecord, ClusterRecord, Job
from idlepool.protocol.dag_progress import DagProgress
from idlepool.protocol.ids import JobId, JobStatus
from idlepool.protocol.overview import JobState

STATES: tuple[JobState, ...] = get_args(JobState)
UNFINISHED: tuple[JobState, ...] = ("idle", "running", "suspended", "held")
CODES = {state: code for code, state in enumerate(STATES, 1)}
"""A job that is not in the queue has 0."""
_STATE_OF_STATUS = {JobStatus[state.upper()]: state for state in STATES if state != "failed"}
_PLACED = ("running", "suspended")


def state_of(job: Job, cluster: ClusterRecord) -> JobState:
    if (state := _STATE_OF_STATUS[job.status]) != "completed":
        return state
    success = job.differences.get("JobSuccessExitCode", cluster.ad.get("JobSuccessExitCode", 0))
    return "completed" if job.facts.get("ExitCode") in (0, success or 0) else "failed"


def dag_progress_of(job: Job, cluster: ClusterRecord) -> DagProgress:
    return DagProgress.of(cluster.ad | job.differences)


@dataclass(slots=True, weakref_slot=True, eq=False)
class Batch:
    """One that has jobs in the queue."""

    record: BatchRecord
    parts: "dict[int, Part]" = field(default_factory=dict)
    counts: Counter[JobState] = field(default_factory=Counter)
    """Of its jobs in the queue, but for those that are DAGs."""
    placed_at: dict[JobId, float] = field(default_factory=dict)
    sum_of_placed_at: float = 0


@dataclass(slots=True)
class Part:
    """One of its clusters in the queue."""

    batch: Batch
    cluster: ClusterRecord
    queued: int
    codes: bytearray
    """Each job's state. Empty for a DAG's own job."""


class Batches:
    def __init__(self, queue: JobQueue, stored: Mapping[int, BatchRecord], now: float) -> None:
        """`stored` is by cluster."""
        self.open: dict[int, Batch] = {}
        self.of_owner: dict[str, dict[int, Batch]] = {}
        self.totals: Counter[JobState] = Counter()
        self._named: dict[tuple[str, str], Batch] = {}
        self._parts: dict[int, Part] = {}
        self._writes: list[Instruction] = []
        self._unsaved: dict[int, BatchRecord] = {}
        for number, cluster in queue.clusters.items():
            if record := stored.get(number):
                self._join(self.open.get(record.id) or self._begin(record), cluster.record, len(cluster.jobs))
            else:
                self._admit(cluster.record, len(cluster.jobs))
            self._count_afresh(self._parts[number], cluster.jobs, now)

    def follow(self, instructions: list[Instruction], now: float) -> list[Instruction]:
        """Takes note of what the queue is about to write, and gives what must be written along with it."""
        for each in instructions:
            if type(each) is SaveJob:
                self._recount(each.job, now)
            elif type(each) is ArchiveJob:
                self._recount(each.job, now)
                self._see_off(each.job, now)
            elif type(each) is SaveCluster:
                self._admit(each.record, each.record.size)
            elif type(each) is SaveSweep:
                self._count_unmade(self._parts[each.sweep.cluster], range(each.size))
        if not (self._writes or self._unsaved):
            return []
        writes, unsaved, self._writes, self._unsaved = self._writes, self._unsaved, [], {}
        return [*writes, *map(SaveBatch, unsaved.values())]

    def _admit(self, cluster: ClusterRecord, queued: int) -> None:
        name = batch_name_in(cluster.ad)
        above = self._parts.get(cluster.dag or 0)
        batch = above.batch if above else None if cluster.is_dag else self._named.get((cluster.owner, name))
        if batch is None:
            dag = DagProgress.of(cluster.ad) if cluster.is_dag else None
            batch = self._begin(BatchRecord(cluster.id, cluster.owner, name, cluster.queued_at, dag))
            self._unsaved[cluster.id] = batch.record
        self._join(batch, cluster, queued)
        self._writes.append(JoinBatch(cluster.id, batch.record.id))

    def _begin(self, record: BatchRecord) -> Batch:
        batch = self.open[record.id] = self.of_owner.setdefault(record.owner, {})[record.id] = Batch(record)
        if record.name and not record.dag:
            self._named[record.owner, record.name] = batch
        return batch

    def _join(self, batch: Batch, cluster: ClusterRecord, queued: int) -> None:
        part = Part(batch, cluster, queued, bytearray(0 if cluster.is_dag else cluster.size))
        self._parts[cluster.id] = batch.parts[cluster.id] = part

    def _count_afresh(self, part: Part, jobs: Jobs, now: float) -> None:
        for job in jobs.made.values():
            self._recount(job, now)
        if unmade := jobs.unmade():
            self._count_unmade(part, unmade)

    def _count_unmade(self, part: Part, procs: Sequence[int]) -> None:
        codes, idle = part.codes, CODES["idle"]
        for proc in procs:
            codes[proc] = idle
        self._count(part.batch, "idle", len(procs))

    def _recount(self, job: Job, now: float) -> None:
        number, proc = job.id
        part = self._parts[number]
        state, batch = state_of(job, part.cluster), part.batch
        if not part.codes or (earlier := part.codes[proc]) == CODES[state]:
            return
        part.codes[proc] = CODES[state]
        self._count(batch, state, 1)
        if earlier:
            self._count(batch, STATES[earlier - 1], -1)
        if state in _PLACED:
            if job.id not in batch.placed_at:
                since = batch.placed_at[job.id] = job.placement.offered_at if job.placement else now
                batch.sum_of_placed_at += since
        elif earlier and job.id in batch.placed_at:
            batch.sum_of_placed_at -= (since := batch.placed_at.pop(job.id))
            if state == "completed":
                earlier_runs = job.facts.get("RemoteWallClockTime", 0) - job.facts.get("LastRemoteWallClockTime", 0)
                last_run = job.marks[-1].at - since if job.marks else 0
                batch.record.seconds_timed += max(earlier_runs, 0) + max(last_run, 0)
                batch.record.jobs_timed += 1

    def _count(self, batch: Batch, state: JobState, more: int) -> None:
        batch.counts[state] += more
        self.totals[state] += more

    def _see_off(self, job: Job, now: float) -> None:
        part = self._parts[job.id.cluster]
        batch, state = part.batch, state_of(job, part.cluster)
        record = self._unsaved[batch.record.id] = batch.record
        record.last_end = max(record.last_end, job.facts.get("EnteredCurrentStatus", now))
        if part.codes:
            part.codes[job.id.proc] = 0
            self._count(batch, state, -1)
            record.gone[state] = record.gone.get(state, 0) + 1
            if state != "completed":
                self._writes.append(NoteMishap(record.id, state, job.id))
        elif job.id.cluster == record.id:
            record.dag, record.dag_state = dag_progress_of(job, part.cluster), state
        part.queued -= 1
        if not part.queued:
            del self._parts[job.id.cluster], batch.parts[job.id.cluster]
        if not batch.parts:
            self._end(record)

    def _end(self, record: BatchRecord) -> None:
        record.has_ended = True
        del self.open[record.id], self.of_owner[record.owner][record.id]
        if not self.of_owner[record.owner]:
            del self.of_owner[record.owner]
        if not record.dag:
            self._named.pop((record.owner, record.name), None)
