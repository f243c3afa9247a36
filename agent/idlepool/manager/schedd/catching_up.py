"""Bringing a restored queue up to what a home already knows: jobs that have ended since, and jobs that it lacks."""

from datetime import UTC, datetime

from msgspec import Struct

from idlepool.formats import userlog
from idlepool.manager.events import HomeCaughtUp
from idlepool.manager.instructions import ForgetEvents, SaveCluster
from idlepool.manager.schedd import attempts
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import ClusterRecord, Job
from idlepool.manager.schedd.transitions import HOLD_FACTS, call_off, fit_for_an_ad
from idlepool.protocol.catching_up import Awaited, Ending
from idlepool.protocol.ids import JobId, JobStatus
from idlepool.protocol.inputs import Inputs

_OF_ANOTHER_ENDING = (*HOLD_FACTS, "ExitCode", "ExitSignal", "ExitBySignal", "DeliveryProblem")


class Restore(Struct, frozen=True):
    at: float
    taken_at: float
    last_cluster: int
    """In the backup. Those after it, up to `leapt_to`, may have been given out and lost."""
    leapt_to: int


def number_past(now: float) -> int:
    """Higher than any event number or cursor from before `now`, whatever restores there have been."""
    return int(now * 1_000_000)


def catch_up(queue: JobQueue, event: HomeCaughtUp, now: float) -> None:
    for lost in event.lost:
        _stand_in_for(queue, lost, event)
    ended = [(job, each) for each in event.endings if (job := queue.find(each.job)) and not _is_done_with(job)]
    # All are marked first, or the end of one node of a parallel job would requeue the others.
    for job, ending in ended:
        _mark(queue, job, ending)
    for job, _ in ended:
        attempts.give_up_on(queue, job, now)
        job.events_delivered = job.events_logged
        queue.instruct(ForgetEvents(job.id, job.events_logged))
    moment = f"{datetime.fromtimestamp(event.backup_at, UTC):%Y-%m-%d %H:%M} UTC"
    reason = f"it was lost when the pool was restored to {moment}, before it was submitted. Submit it again"
    untold = [job for lost in event.lost for job in queue.clusters[lost.id].jobs.values() if not job.is_over]
    for job in untold:
        job.events_logged = number_past(now)
        job.enter(JobStatus.REMOVED, now)
        job.facts.update(RemoveReason=reason, LostInRestore=True)
        queue.log(job, userlog.Aborted(reason), now)
    for job in (*(job for job, _ in ended), *untold):
        if queue.find(job.id):
            queue.save(job)


def _is_done_with(job: Job) -> bool:
    return job.is_over and job.is_delivered


def _stand_in_for(queue: JobQueue, lost: Awaited, event: HomeCaughtUp) -> None:
    """So that its end reaches the log, `wait`, a DAG and the history as any other does."""
    ad = {"Cmd": fit_for_an_ad(lost.program), "JobUniverse": 5, "Requirements": False}
    ad |= {"UserLog": fit_for_an_ad(lost.log)} if lost.log else {}
    record = ClusterRecord(lost.id, event.owner, event.home, int(lost.submitted_at), lost.size, ad, [Inputs()])
    queue.admit(record).jobs.update((proc, Job(JobId(lost.id, proc), {}, 0)) for proc in range(lost.size))
    queue.instruct(SaveCluster(record))


def _mark(queue: JobQueue, job: Job, ending: Ending) -> None:
    call_off(queue, job)
    queue.keep(job, [])
    job.is_owed_a_last_run = False
    for stale in _OF_ANOTHER_ENDING:
        job.facts.pop(stale, None)
    if ending.exit_code is None and ending.signal is None:
        job.enter(JobStatus.REMOVED, ending.at)
        job.facts.setdefault("RemoveReason", "it was removed before the pool was restored")
        return
    job.enter(JobStatus.COMPLETED, ending.at)
    job.facts.update({"ExitCode": ending.exit_code} if ending.signal is None else {"ExitSignal": ending.signal})
    job.facts.update(ExitBySignal=ending.signal is not None, CompletionDate=int(ending.at))
