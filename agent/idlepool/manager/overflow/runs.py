"""A forwarded attempt's life in the queue. It is told as a workstation's reports are, and takes the same course."""

from collections.abc import Iterable

from idlepool.formats import userlog
from idlepool.formats.userlog import RunUsage
from idlepool.manager.overflow.errands import Fetched, RemoteJob, Unfit
from idlepool.manager.schedd import attempts, memory
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job, Placement, Remote
from idlepool.manager.schedd.transitions import fit_for_an_ad
from idlepool.protocol import channel
from idlepool.protocol.files import FileEntry
from idlepool.protocol.ids import HoldCode, JobStatus, VacateCode

_MOST_CODE = 1 << 31
_TRANSFERRING_OUTPUT = 6
STARTED = (JobStatus.RUNNING, JobStatus.SUSPENDED, _TRANSFERRING_OUTPUT)


def remote_of(run: Placement) -> Remote:
    assert run.remote is not None
    return run.remote


def is_withdrawn(run: Placement) -> bool:
    return run.is_leaving or remote_of(run).ending is not None


def report(queue: JobQueue, job: Job, run: Placement, news: channel.News, now: float, seconds_ago: float = 0) -> None:
    # The remote pool is asked only now and then, so any of its news may be late.
    run.found_at, run.clock_offset = now, 0
    at = min(max(now - seconds_ago, run.last_news_at), now)
    if isinstance(news, channel.Started):
        run.offered_at = at  # Waiting there is no part of the run.
    attempts.apply_report(queue, job, channel.Report(run.attempt, run.last_report + 1, at, news), now)


def withdraw(queue: JobQueue, job: Job, run: Placement, ending: channel.Evicted | channel.Faulted) -> None:
    """The ending takes effect once the job is seen to be gone from there."""
    if not is_withdrawn(run):
        remote_of(run).ending = ending
        queue.save(job)


def let_run(run: Placement) -> None:
    """Of a job that has started there. One that was recalled as waiting may have been running for hours by now."""
    if run.started_at is None and isinstance(remote_of(run).ending, channel.Evicted):
        remote_of(run).ending = None


def evicted(reason: str, code: int = VacateCode.STARTER_ERROR) -> channel.Evicted:
    return channel.Evicted(reason, code, RunUsage())


def take_back(queue: JobQueue, job: Job, run: Placement, ending: channel.Evicted | channel.Faulted, now: float) -> None:
    is_news = remote_of(run).cluster is not None and run.started_at is None and not run.cancelled
    if is_news and isinstance(ending, channel.Evicted):
        queue.log(job, userlog.Remark(fit_for_an_ad(f"Back from {run.machine_name}: {ending.reason}")), now)
    report(queue, job, run, ending, now)


def ending_once_gone(run: Placement) -> channel.Evicted | channel.Faulted:
    if run.cancelled:
        return evicted("it was removed", VacateCode.JOB_REMOVED)
    if ending := remote_of(run).ending or (run.sent_away and evicted(*run.sent_away)):
        return ending
    reason = (
        f"The job is no longer at {run.machine_name}: it was removed there, or its result waited too long. "
        "It may have run. Release it to run it again"
    )
    return channel.Faulted(reason, HoldCode.SYSTEM_POLICY, 0, RunUsage())


def note_start(queue: JobQueue, job: Job, run: Placement, seen: RemoteJob, now: float) -> None:
    if run.started_at is None and not run.cancelled:
        report(queue, job, run, channel.Started(), now, seen.seconds_since_start)


def follow(queue: JobQueue, job: Job, run: Placement, seen: RemoteJob, now: float) -> None:
    """Of a job that is running or suspended there."""
    note_start(queue, job, run, seen, now)
    if (is_suspended := seen.status == JobStatus.SUSPENDED) != (job.status == JobStatus.SUSPENDED):
        report(queue, job, run, channel.Suspended(1) if is_suspended else channel.Resumed(), now)
    if (usage := _usage(seen)) != run.usage:
        report(queue, job, run, channel.Progressed(usage), now)


def held_there(run: Placement, seen: RemoteJob) -> channel.Faulted:
    # A person's hold there is not its user's, whose own release policy may therefore lift it.
    is_plain = 0 < seen.hold_code < _MOST_CODE and seen.hold_code != HoldCode.USER_REQUEST
    code = seen.hold_code if is_plain else HoldCode.SYSTEM_POLICY
    subcode = seen.hold_subcode if abs(seen.hold_subcode) < _MOST_CODE else 0
    if (code, subcode) == (HoldCode.JOB_OUT_OF_RESOURCES, 0) and "memory" in seen.hold_reason:
        subcode = memory.MEMORY_SUBCODE  # Older releases of HTCondor give none.
    reason = fit_for_an_ad(f"Held at {run.machine_name}: {seen.hold_reason}")
    return channel.Faulted(reason, code, subcode, _usage(seen))


def finish(queue: JobQueue, job: Job, run: Placement, seen: RemoteJob, result: Fetched | Unfit, now: float) -> None:
    note_start(queue, job, run, seen, now)
    inputs = queue.cluster_of(job).record.input_sets[job.input_set]
    usage = _usage(seen, _size(result.outputs.stored()), _size(inputs.staged()))
    outcome: channel.Outcome
    if isinstance(result, Unfit):
        outcome = channel.Faulted(result.reason, HoldCode.TRANSFER_OUTPUT_ERROR, result.subcode, usage, result.outputs)
    elif (seen.exit_code is None) == (seen.signal is None):
        reason = f"{run.machine_name} does not say how the job ended"
        outcome = channel.Faulted(reason, HoldCode.SYSTEM_POLICY, 0, usage, result.outputs)
    else:
        outcome = channel.Finished(seen.exit_code, seen.signal, usage, result.outputs, result.left_behind)
    report(queue, job, run, outcome, now, seen.seconds_since_end)


def _usage(seen: RemoteJob, sent: int = 0, received: int = 0) -> RunUsage:
    return RunUsage(seen.user_seconds, seen.system_seconds, int(seen.memory_kib), int(seen.disk_kib), sent, received)


def _size(entries: Iterable[FileEntry]) -> int:
    return sum(entry.size for entry in entries)
