"""Jobs of the local and scheduler universes, whose machine is the shadow of the home that submitted them."""

from idlepool.manager.events import LocalRunReported
from idlepool.manager.schedd import attempts
from idlepool.manager.schedd.queue import JobQueue
from idlepool.protocol.api import LocalJob

_MOST_AT_ONCE = 200


def jobs_for(queue: JobQueue, home: str) -> list[LocalJob]:
    """Oldest first. Those that have yet to start are listed only as far as there is room."""
    listed: list[LocalJob] = []
    room = _MOST_AT_ONCE
    for run in queue.local.get(home, {}).values():
        started = run.started_at is not None
        # One that has started takes no room: it may be a DAG that waits for a local job further down the list.
        room -= not started
        if started or run.is_leaving or room >= 0:
            listed.append(LocalJob(run.attempt, not run.is_leaving, started))
    return listed


def take_report(queue: JobQueue, event: LocalRunReported, now: float) -> None:
    """`now` is the wall clock."""
    attempt = event.report.attempt
    run = queue.local.get(event.home, {}).get(attempt.job)
    if run and run.attempt == attempt and (job := queue.find(attempt.job)):
        attempts.apply_report(queue, job, event.report, now)
