"""The life of an attempt: offered, reported on, ended. Only a job's current attempt counts."""

from msgspec.structs import replace

from idlepool.classad import ClassAd
from idlepool.formats import userlog
from idlepool.formats.userlog import RunUsage
from idlepool.manager.instructions import Send
from idlepool.manager.schedd import accounting, checkpoints, endings, gangs, match_values
from idlepool.manager.schedd.policy import Verdict
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job, Placement
from idlepool.manager.schedd.transitions import carry_out
from idlepool.protocol import channel
from idlepool.protocol.ids import AttemptId, HoldCode, JobStatus, VacateCode

_DISPLACED = "the workstation's owner prefers another job (RANK), so this one made way and will run again"
_GROWTH_WORTH_LOGGING = 1.1


def offer(
    queue: JobQueue, job: Job, placement: Placement, now: float, machine_ad: ClassAd, gang: channel.Gang | None = None
) -> None:
    """Or holds the job, if the machine cannot fill in its `$$()`."""
    cluster = queue.cluster_of(job)
    try:
        ad, matched = match_values.offered(cluster, job, machine_ad, now)
    except match_values.Unfillable as fault:
        reason = f"Cannot expand $$ expression: {fault}. Give a default, as in $$(Name:default), or add a requirement"
        carry_out(queue, job, Verdict("hold", reason, HoldCode.FAILED_TO_CREATE_PROCESS), now)
        queue.save(job)
        return
    job.attempts = placement.attempt.number
    job.enter(JobStatus.RUNNING, now)
    job.facts.update(matched, RemoteHost=placement.machine_name)
    # Or a policy, and `q`, would take the time since an earlier run's start for this one's, all through a build.
    for stale in ("JobCurrentStartDate", "JobCurrentStartExecutingDate"):
        job.facts.pop(stale, None)
    placement.offered_at = placement.last_news_at = now
    queue.place(job, placement)
    queue.save(job)
    inputs = replace(cluster.record.input_sets[job.input_set], software=cluster.software_offered(job))
    queue.send(placement, channel.Offer(placement.attempt, ad, inputs, placement.claim, checkpoints.newest(job), gang))


def displace(queue: JobQueue, job: Job) -> None:
    assert job.placement is not None
    job.placement.displaced = True
    queue.save(job)
    _ask_to_vacate(queue, job.placement)


def _ask_to_vacate(queue: JobQueue, run: Placement) -> None:
    queue.send(run, channel.Vacate(run.attempt, *(run.sent_away or (_DISPLACED, VacateCode.PREEMPTED_BY_RANK))))


def take_report(queue: JobQueue, machine: str, report: channel.Report, now: float) -> None:
    if job := queue.held_by(machine, report.attempt):
        apply_report(queue, job, report, now)
    queue.instruct(Send(machine, channel.Acknowledged(report.attempt, report.number)))


def apply_report(queue: JobQueue, job: Job, report: channel.Report, now: float) -> None:
    run = job.placement
    if run is None or report.number <= run.last_report:
        return
    run.last_report = report.number
    if run.is_local:
        # A shadow keeps no connection, so any of its reports may be late.
        run.found_at = now
    at = accounting.time_of_report(run, report.at, now)
    if isinstance(report.news, channel.Finished) and run.started_at is None and not run.cancelled:
        # The agent restarted, and only the result survived.
        _start(queue, job, run, at)
    if isinstance(report.news, channel.Outcome):
        _end(queue, job, run, report.news, at)
    elif not run.cancelled:
        _progress(queue, job, run, report.news, at)
    queue.save(job)


def lose_touch(queue: JobQueue, machine: str, now: float) -> None:
    """The agent's connection has closed. Its jobs go on for as long as its lease does."""
    for job, run in queue.running_on(machine):
        if run.started_at is not None and not run.cancelled and not run.is_lost:
            run.is_lost = True
            queue.log(job, userlog.Disconnected(run.machine_name, run.slot_name), now)
            queue.save(job)


def reconcile(queue: JobQueue, machine: str, listed: tuple[AttemptId, ...], now: float) -> None:
    """An agent has listed its attempts: requeue those that it lacks, and cancel those that it should not have."""
    abandon(queue, machine, "the workstation's agent restarted or lost the job", now, keep=frozenset(listed))
    for attempt in listed:
        job = queue.held_by(machine, attempt)
        if job is None or job.placement is None or job.placement.cancelled:
            queue.instruct(Send(machine, channel.Cancel(attempt)))
        elif job.placement.is_leaving:
            _ask_to_vacate(queue, job.placement)
    for job, run in queue.running_on(machine):
        # When a whole pool comes back to a restarted manager, nothing has befallen its jobs that is worth a write.
        is_news = run.is_lost or queue.cluster_of(job).is_gang
        if run.is_lost and not run.cancelled:
            job.count("NumJobReconnects")
            queue.log(job, userlog.Reconnected(run.machine_name, run.slot_name), now)
        run.is_lost, run.found_at = False, now
        if is_news:
            queue.save(job)


def abandon(queue: JobQueue, machine: str, reason: str, now: float, keep: frozenset[AttemptId] = frozenset()) -> None:
    for job, run in queue.running_on(machine):
        if run.attempt not in keep:
            if run.is_lost and not run.cancelled:
                queue.log(job, userlog.ReconnectFailed(reason, run.slot_name), now)
            _end(queue, job, run, channel.Evicted(reason, VacateCode.RECONNECT_FAILED, RunUsage()), now)
            queue.save(job)


def give_up_on(queue: JobQueue, job: Job, now: float) -> None:
    """For a run that has been called off. Its machine is told so again if it ever comes back with it."""
    if run := job.placement:
        _end(queue, job, run, channel.Evicted("it was removed", VacateCode.JOB_REMOVED, run.usage), now)


def _end(queue: JobQueue, job: Job, run: Placement, outcome: channel.Outcome, at: float) -> None:
    (gangs if queue.cluster_of(job).is_gang else endings).end(queue, job, run, outcome, at)


def _progress(queue: JobQueue, job: Job, run: Placement, news: channel.News, at: float) -> None:
    match news:
        case channel.Started():
            _start(queue, job, run, at)
        case channel.Suspended(processes):
            job.enter(JobStatus.SUSPENDED, at)
            run.suspended_at = run.suspended_at or at
            job.facts["LastSuspensionTime"] = int(at)
            job.count("TotalSuspensions")
            queue.log(job, userlog.Suspended(processes), at)
        case channel.Resumed():
            job.enter(JobStatus.RUNNING, at)
            accounting.resume(run, at)
            job.facts["LastSuspensionTime"] = 0
            queue.log(job, userlog.Unsuspended(), at)
        case channel.Progressed(usage):
            run.usage = usage
            accounting.note_usage(job, usage)
            if usage.peak_memory_kib > run.memory_logged_kib * _GROWTH_WORTH_LOGGING:
                run.memory_logged_kib = usage.peak_memory_kib
                queue.log(job, userlog.ImageSize(usage.peak_memory_kib), at)
        case channel.Checkpointed():
            checkpoints.commit(queue, job, run, news, at)
        case channel.Transferring(direction, finished):
            if direction == "output":
                run.exited_at = run.exited_at or at
            queue.log(job, userlog.FileTransfer(direction, finished), at)


def _start(queue: JobQueue, job: Job, run: Placement, at: float) -> None:
    # A build may have been suspended, which takes nothing from the run.
    run.started_at, run.suspended_at, run.seconds_suspended = at, None, 0
    if run.is_local:
        run.offered_at = at
    job.enter(JobStatus.RUNNING, at)
    job.facts.update(RemoteHost=run.machine_name, JobCurrentStartDate=int(at), JobCurrentStartExecutingDate=int(at))
    job.facts.setdefault("JobStartDate", int(at))
    job.count("NumJobStarts")
    queue.log(job, userlog.Executing(run.machine_name, run.slot_name), at)
