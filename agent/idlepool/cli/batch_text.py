"""The queue, a batch to a line."""

from collections.abc import Iterator

from idlepool.cli import job_text
from idlepool.cli.output import table
from idlepool.protocol.api import Batch, DagBatch
from idlepool.protocol.ids import JobStatus
from idlepool.submitter.following import STATES, unfinished
from idlepool.text import count_of, printable

_COUNTS = {"DONE": "done", "RUN": "running", "SUSPENDED": "suspended", "IDLE": "idle", "HOLD": "held"}
_MOST_NAMED = 3
_DAG_STATES = {JobStatus.HELD: " is held", JobStatus.REMOVED: " was removed", JobStatus.COMPLETED: " has ended"}


def summary(batches: list[Batch]) -> list[str]:
    totals = job_text.totals({state: sum(getattr(batch, state) for batch in batches) for state in STATES})
    if not batches:
        return [totals]
    if gone := sum(batch.done - batch.completed - batch.removed for batch in batches):
        totals += f" (and {gone} done and gone to the history)"
    return [*_listing(batches), "", totals, *_dags(batches), *_reasons(batches), *_work(batches)]


def _listing(batches: list[Batch]) -> list[str]:
    counts = dict(_COUNTS)
    if not any(batch.suspended for batch in batches):
        del counts["SUSPENDED"]
    if any(batch.dag and batch.dag.progress.failed for batch in batches):
        counts = {"DONE": "done", "FAILED": "failed", **counts}
    rows = (
        (
            batch.owner,
            batch.name or f"ID: {batch.first.cluster}",
            job_text.date(batch.queued_at),
            *(count_in(batch, field) or "_" for field in counts.values()),
            total_of(batch),
            ids_of(batch),
        )
        for batch in batches
    )
    return table(("OWNER", "BATCH_NAME", "SUBMITTED", *counts, "TOTAL", "JOB_IDS"), rows, (*counts, "TOTAL"))


def count_in(batch: Batch, field: str) -> int:
    """A DAG's DONE, FAILED and TOTAL count nodes, and the rest their jobs."""
    if batch.dag:
        return getattr(batch.dag.progress, field, 0) or batch.dag.node_jobs.get(field, 0)
    return getattr(batch, field, 0)


def total_of(batch: Batch) -> int:
    return batch.dag.progress.total if batch.dag else batch.done + unfinished(batch)


def _dags(batches: list[Batch]) -> Iterator[str]:
    for dag in (batch.dag for batch in batches if batch.dag):
        yield from map(printable, _dag(dag))


def _dag(dag: DagBatch) -> Iterator[str]:
    progress = dag.progress.under_way() if dag.status == JobStatus.RUNNING else dag.progress.in_words()
    yield f"DAG {dag.job.cluster}{_DAG_STATES.get(dag.status, '')}: {progress}"
    if dag.absence:
        yield f"{dag.absence}."


def ids_of(batch: Batch) -> str:
    if batch.first.cluster != batch.last.cluster:
        return f"{batch.first} ... {batch.last}"
    return str(batch.first) if batch.first == batch.last else f"{batch.first}-{batch.last.proc}"


def _work(batches: list[Batch]) -> Iterator[str]:
    kept, lost = sum(batch.seconds_kept for batch in batches), sum(batch.seconds_lost for batch in batches)
    if kept or lost:
        yield f"Work kept in checkpoints: {job_text.clock_time(kept)}. Work lost: {job_text.clock_time(lost)}."
    yield from [printable(batch.work_warning) for batch in batches if batch.work_warning][:_MOST_NAMED]


def _reasons(batches: list[Batch]) -> Iterator[str]:
    """One line for each reason, however many batches share it."""
    alike: dict[tuple[str, str], list[tuple[Batch, int]]] = {}
    for batch in batches:
        for state, reason, count in (
            ("Waiting", batch.idle_reason, batch.idle),
            ("Held", batch.hold_reason, batch.held),
            ("Output cannot be delivered", batch.delivery_problem, 0),
        ):
            if reason:
                alike.setdefault((state, reason), []).append((batch, count))
    for (state, reason), sharing in alike.items():
        names = ", ".join(batch.name or f"cluster {batch.first.cluster}" for batch, _ in sharing[:_MOST_NAMED])
        if len(sharing) > _MOST_NAMED:
            names += f" and {len(sharing) - _MOST_NAMED} more"
        jobs = sum(count for _, count in sharing)
        # The reason is that of each batch's first such job.
        amount = f" ({'first of ' * (jobs > len(sharing))}{count_of(jobs, 'job')})" if jobs else ""
        yield printable(f"{state} in {names}{amount}: {reason}")
