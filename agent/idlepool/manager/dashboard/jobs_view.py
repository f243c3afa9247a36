"""Routes for the Jobs view: batches, and the jobs of one."""

import time
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple
from weakref import WeakKeyDictionary

from idlepool import clock
from idlepool.manager import dag_reasons, reasons
from idlepool.manager.api.job_views import may_manage
from idlepool.manager.api.pausing import surveyed
from idlepool.manager.api.routing import SUBMITTERS, Call, Route
from idlepool.manager.batches import STATES, Batch, dag_progress_of, state_of
from idlepool.manager.dashboard import time_left
from idlepool.manager.dashboard.job_pages import page_of, queued
from idlepool.manager.dashboard.job_story import cluster_numbered, job_numbered, job_row, state_shown
from idlepool.manager.effort import Look
from idlepool.manager.schedd.records import BatchRecord
from idlepool.protocol.api import Refusal
from idlepool.protocol.dag_progress import DagProgress
from idlepool.protocol.https import Refused
from idlepool.protocol.ids import JobId
from idlepool.protocol.overview import Batches, BatchJobQuery, BatchJobs, BatchQuery, BatchRow, Estimate, JobState

_FIRST = JobId(0, 0)
_STEPS_FOR_A_SECOND = 100_000


class _Reason(NamedTuple):
    likeness: object
    """Of the jobs that it holds for. In a busy pool the first that waits is another at each look."""
    words: str
    until: float


_reasons: WeakKeyDictionary[Batch, _Reason] = WeakKeyDictionary()


async def _batches(call: Call) -> Batches:
    query, hub = await call.body(BatchQuery), call.pool.hub
    owner = None if query.everyone else call.caller.name
    if query.finished:
        found = hub.store.batches.ended(owner, query.after, query.limit + 1)
    else:
        batches = hub.core.batches.open if owner is None else hub.core.batches.of_owner.get(owner, {})
        numbers = sorted(batches if query.after is None else filter(query.after.__gt__, batches), reverse=True)
        found = [(number, batches[number].record) for number in numbers[: query.limit + 1]]
    following = found[query.limit - 1][0] if len(found) > query.limit > 0 else None
    return Batches([_row(call, record) for _, record in found[: query.limit]], following)


async def _batch(call: Call) -> BatchJobs:
    query, hub = await call.body(BatchJobQuery), call.pool.hub
    why_waiting = await _why_waiting(call, _record(call, query.batch))
    record = _record(call, query.batch)
    batch, is_open_book = hub.core.batches.open.get(record.id), may_manage(call, record.owner)
    states = [state for state in STATES if query.state in (None, state_shown(state, is_open_book))]
    start = JobId(query.after[0], query.after[1] + 1) if query.after else _FIRST
    page = page_of(record, batch, hub.store.batches, states, start, query.limit)
    cluster_of = cache(lambda number: cluster_numbered(hub, number))
    rows = [
        job_row(job, cluster, is_open_book)
        for each in page.jobs
        if (cluster := cluster_of(each.cluster)) and not cluster.is_dag and (job := job_numbered(hub, each))
    ]
    if batch is None or not is_open_book:
        return BatchJobs(_row(call, record), [], [], rows, page.next)
    clusters = [record.id] if record.dag and record.id in batch.parts else list(batch.parts)
    return BatchJobs(_row(call, record), clusters, [*why_waiting, *_notes(call, batch)], rows, page.next)


def _record(call: Call, cluster: int) -> BatchRecord:
    if (record := call.pool.hub.store.batches.of_cluster(cluster)) is None:
        raise Refused(404, Refusal(f"there is no batch {cluster}", "It may have left the history."))
    return record


async def _why_waiting(call: Call, record: BatchRecord) -> list[str]:
    """Of its first job that waits. The page asks every few seconds, so the more a reason cost, the longer it serves."""
    hub = call.pool.hub
    batch = hub.core.batches.open.get(record.id)
    if not (batch and may_manage(call, record.owner) and (first := next(queued(batch, ["idle"], _FIRST), None))):
        return []
    job = hub.core.queue.clusters[first.cluster].jobs[first.proc]
    if not (group := hub.core.queue.waiting.group_of(first)):
        return [f"Job {first} {reasons.situation(hub.core, job)}"]
    known, likeness = _reasons.get(batch), hub.core.queue.waiting.likeness_of(group)
    if not (known and known.likeness == likeness and clock.steady() < known.until):
        if (survey := await surveyed(hub, job, Look(), in_full=False)) is None:
            return []
        words = reasons.surveyed_reason(hub.core, survey, clock.now())
        known = _reasons[batch] = _Reason(likeness, words, clock.steady() + survey.look.steps / _STEPS_FOR_A_SECOND)
    return [f"Job {first} is waiting: {known.words}"]


def _row(call: Call, record: BatchRecord) -> BatchRow:
    core, now, is_open_book = call.pool.hub.core, time.time(), may_manage(call, record.owner)
    batch = core.batches.open.get(record.id)
    jobs: dict[JobState, int] = dict.fromkeys(STATES, 0)
    for state in STATES:
        jobs[state_shown(state, is_open_book)] += record.gone.get(state, 0) + (batch.counts[state] if batch else 0)
    dag, dag_state, left = record.dag, record.dag_state, None
    if batch and dag and (own := core.queue.find(JobId(record.id, 0))):
        cluster = core.queue.cluster_of(own).record
        dag, dag_state = dag_progress_of(own, cluster), state_of(own, cluster)
        if dag_state == "held":
            left = Estimate(None, "It is held.")
        elif not own.is_over:
            left = time_left.of_dag(batch, dag, own.facts.get("JobStartDate"), now)
    elif batch:
        left = time_left.of_jobs(batch, now)
    if dag and not is_open_book:
        dag = DagProgress(total=dag.total, done=dag.done, failed=dag.failed, futile=dag.futile)
    return BatchRow(
        id=record.id,
        owner=record.owner,
        name=record.name,
        queued_at=record.queued_at,
        ended_at=record.last_end if record.has_ended else None,
        total=sum(jobs.values()),
        jobs=jobs,
        dag=dag,
        dag_state=dag_state and state_shown(dag_state, is_open_book),
        left=left,
        may_manage=is_open_book,
    )


def _notes(call: Call, batch: Batch) -> Iterator[str]:
    core = call.pool.hub.core
    if batch.record.dag and (dag := core.queue.clusters.get(batch.record.id)):
        if absence := dag_reasons.absence(core, dag, clock.now()):
            yield f"{absence}."
        if reason := dag.jobs[0].facts.get("HoldReason"):
            yield f"The DAG is held: {reason}"
    for first in islice(queued(batch, ["held"], _FIRST), 1):
        yield f"Job {first} is held: {core.queue.clusters[first.cluster].jobs[first.proc].facts.get('HoldReason')}"
    for first in islice(queued(batch, ["completed", "failed", "removed"], _FIRST), 1):
        if problem := core.queue.clusters[first.cluster].jobs[first.proc].facts.get("DeliveryProblem"):
            yield f"The output of job {first} cannot be delivered: {problem}"


ROUTES = (Route("/v1/overview/batches", SUBMITTERS, _batches), Route("/v1/overview/batch", SUBMITTERS, _batch))
