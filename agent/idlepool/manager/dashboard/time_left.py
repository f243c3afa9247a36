"""How long a batch has to go. Each figure says what it assumes, and where it would be a guess there is none."""

import math

from idlepool.manager.batches import Batch
from idlepool.protocol.dag_progress import DagProgress
from idlepool.protocol.overview import Estimate
from idlepool.text import count_of, rough_duration

_FEWEST_FINISHED = 3
_OVERDUE = 2
_SLACK_SECONDS = 10
_NO_TELLING = "but those now running have taken far longer, so there is no telling."


def of_jobs(batch: Batch, now: float) -> Estimate | None:
    counts, record = batch.counts, batch.record
    if not (counts["idle"] or batch.placed_at):
        return Estimate(None, "All that is left is held.") if counts["held"] else None
    if not counts["running"]:
        return Estimate(None, "None of its jobs is running, so there is no pace to go by.")
    if record.jobs_timed >= _FEWEST_FINISHED:
        length = record.seconds_timed / record.jobs_timed
        source = f"Its finished jobs took about {rough_duration(length)} each"
    elif declared := _declared_length(batch):
        length, source = declared, f"Its submit file expects {rough_duration(declared)} a job"
    else:
        return Estimate(None, "Too few of its jobs have finished to tell.")
    if _is_overdue(age := _age_of_runs(batch, now), length):
        return Estimate(None, f"{source}, {_NO_TELLING}")
    rounds = math.ceil((counts["idle"] + counts["suspended"]) / counts["running"])
    held = f" It leaves out {count_of(counts['held'], 'held job')}." if counts["held"] else ""
    basis = f"{source}. This assumes that the rest do too, {counts['running']:,} at a time.{held}"
    return Estimate(max(length - age, length / 4) + rounds * length, basis)


def of_dag(batch: Batch, progress: DagProgress, started_at: float | None, now: float) -> Estimate:
    left = progress.total - progress.done - progress.failed - progress.futile
    # A DAG that goes on from a rescue file starts with nodes that are done.
    done = min(progress.done, batch.record.jobs_timed)
    if started_at is None or done < _FEWEST_FINISHED:
        return Estimate(None, "Too few of its nodes have finished to tell.")
    if left <= 0:
        return Estimate(None, "It is finishing.")
    if not (batch.counts["running"] or now - batch.record.last_end < _SLACK_SECONDS):
        return Estimate(None, "None of its nodes is running, so there is no pace to go by.")
    length = batch.record.seconds_timed / batch.record.jobs_timed
    # A few long nodes matter little while others keep finishing.
    if batch.placed_at and _is_overdue(min(_age_of_runs(batch, now), now - batch.record.last_end), length):
        return Estimate(None, f"Its finished nodes took about {rough_duration(length)} each, {_NO_TELLING}")
    basis = f"If the {count_of(left, 'node')} left go at the pace so far. Later nodes may be quite different."
    return Estimate(left * max(now - started_at, 0) / done, basis)


def _age_of_runs(batch: Batch, now: float) -> float:
    return now - batch.sum_of_placed_at / len(batch.placed_at)


def _is_overdue(seconds: float, usual: float) -> bool:
    return seconds > _OVERDUE * usual + _SLACK_SECONDS


def _declared_length(batch: Batch) -> float:
    declared = next(iter(batch.parts.values())).cluster.ad.get("ExpectedRunTime")
    return declared if isinstance(declared, int | float) and 0 < declared < 1e9 else 0
