"""The life of an attempt: offered, reported on, ended. Only a job's current attempt counts."""

from idlepool.classad import ClassAd
from idlepool.formats import userlog
from idlepool.formats.userlog import RunUsage
from idlepool.manager.instructions import Send
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job, Placement
from idlepool.manager.schedd.requests import hold
from idlepool.protocol import channel
from idlepool.protocol.ids import AttemptId, JobStatus, VacateCode
from idlepool.text import printable

_LONGEST_REASON = 2000
_SIGNALS_FROM_OUTSIDE = (9, 15)
_MOST_OUTSIDE_KILLS = 2
_KILLED_FROM_OUTSIDE = "something on the workstation killed the job"
_DISPLACED = "the workstation's owner prefers another job (RANK), so this one made way and will run again"


def offer(queue: JobQueue, job: Job, placement: Placement, now: float, machine_ad: ClassAd | None = None) -> None:
    cluster = queue.cluster_of(job)
    ad = cluster.ad_of(job).to_json()
    job.attempts = placement.attempt.number
    job.status = JobStatus.RUNNING
    job.facts.update(RemoteHost=placement.machine_name, EnteredCurrentStatus=int(now))
    queue.place(job, placement)
    queue.save(job)
    inputs = cluster.record.input_sets[job.input_set]
    queue.instruct(Send(placement.machine, channel.Offer(placement.attempt, ad, inputs, placement.claim)))


def displace(queue: JobQueue, job: Job) -> None:
    assert job.placement is not None
    job.placement.displaced = True
    queue.save(job)
    _ask_to_vacate(queue, job.placement)


def _ask_to_vacate(queue: JobQueue, placement: Placement) -> None:
    queue.instruct(Send(placement.machine, channel.Vacate(placement.attempt, _DISPLACED, VacateCode.PREEMPTED_BY_RANK)))


def take_report(queue: JobQueue, machine: str, report: channel.Report) -> None:
    job = queue.held_by(machine, report.attempt)
    if job and job.placement and report.number > job.placement.last_report:
        job.placement.last_report = report.number
        if isinstance(report.news, channel.Outcome):
            _end(queue, job, job.placement, report.news, report.at)
        elif not job.placement.cancelled:
            _progress(queue, job, job.placement, report.news, report.at)
        queue.save(job)
    queue.instruct(Send(machine, channel.Acknowledged(report.attempt, report.number)))


def reconcile(queue: JobQueue, machine: str, listed: tuple[AttemptId, ...], now: float) -> None:
    """An agent has listed its attempts: requeue those that it lacks, and cancel those that it should not have."""
    abandon(queue, machine, "the workstation's agent restarted or lost the job", now, keep=frozenset(listed))
    for attempt in listed:
        job = queue.held_by(machine, attempt)
        if job is None or (job.placement and job.placement.cancelled):
            queue.instruct(Send(machine, channel.Cancel(attempt)))
        elif job.placement and job.placement.displaced:
            _ask_to_vacate(queue, job.placement)


def abandon(queue: JobQueue, machine: str, reason: str, now: float, keep: frozenset[AttemptId] = frozenset()) -> None:
    for job_id, placement in list(queue.placed.get(machine, {}).items()):
        if placement.attempt not in keep and (job := queue.find(job_id)):
            _end(queue, job, placement, channel.Evicted(reason, VacateCode.RECONNECT_FAILED, RunUsage()), now)
            queue.save(job)


def _progress(queue: JobQueue, job: Job, placement: Placement, news: channel.News, at: float) -> None:
    if isinstance(news, channel.Suspended):
        job.status = JobStatus.SUSPENDED
        _count(job, "TotalSuspensions")
        queue.log(job, userlog.Suspended(news.processes), at)
    elif isinstance(news, channel.Resumed):
        job.status = JobStatus.RUNNING
        queue.log(job, userlog.Unsuspended(), at)
    else:
        _start(queue, job, placement, at)
    job.facts["EnteredCurrentStatus"] = int(at)


def _start(queue: JobQueue, job: Job, placement: Placement, at: float) -> None:
    placement.started_at = at
    job.facts["JobCurrentStartDate"] = int(at)
    job.facts.setdefault("JobStartDate", int(at))
    _count(job, "NumJobStarts")
    queue.log(job, userlog.Executing(placement.machine_name, f"slot1@{placement.machine_name}"), at)


def _end(queue: JobQueue, job: Job, placement: Placement, outcome: channel.Outcome, at: float) -> None:
    if isinstance(outcome, channel.Declined) and placement.started_at is not None:
        # An agent that has restarted no longer knows that the job ran.
        outcome = channel.Evicted(outcome.reason, VacateCode.STARTER_ERROR, RunUsage())
    elif isinstance(outcome, channel.Finished) and _deserves_another_run(job, outcome):
        _count(job, "NumOutsideKills")
        outcome = channel.Evicted(_KILLED_FROM_OUTSIDE, VacateCode.STARTER_ERROR, outcome.usage)
    queue.unplace(job, placement)
    job.facts["LastRemoteHost"] = job.facts.pop("RemoteHost")
    if not isinstance(outcome, channel.Declined):
        _account(job, placement, outcome.usage, at)
    if placement.cancelled:
        return
    job.status = JobStatus.IDLE
    job.facts["EnteredCurrentStatus"] = int(at)
    if isinstance(outcome, channel.Finished):
        _complete(queue, job, placement, outcome, at)
    elif isinstance(outcome, channel.Faulted):
        held = userlog.Held(_fit_for_an_ad(outcome.reason), outcome.code, outcome.subcode)
        hold(queue, job, held, at, outcome.outputs)
    elif isinstance(outcome, channel.Evicted) and placement.started_at is not None:
        reason = _fit_for_an_ad(outcome.reason)
        job.facts.update(VacateReason=reason, VacateReasonCode=int(outcome.code))
        _count(job, "NumVacates")
        queue.log(job, userlog.Evicted(reason, outcome.code, outcome.usage), at)


def _deserves_another_run(job: Job, finished: channel.Finished) -> bool:
    """A job is first in line for the out-of-memory killer, and for an owner with a task manager.

    A shell passes its child's signal on as an exit code. A job that ends so again and again is doing it itself.
    """
    signal = finished.signal or (finished.exit_code or 0) - 128
    return signal in _SIGNALS_FROM_OUTSIDE and job.facts.get("NumOutsideKills", 0) < _MOST_OUTSIDE_KILLS


def _fit_for_an_ad(reason: str) -> str:
    """A reason may quote the job's own text, and a fact that no ad can hold would break every view of the queue."""
    return printable(reason[:_LONGEST_REASON])


def _complete(queue: JobQueue, job: Job, placement: Placement, finished: channel.Finished, at: float) -> None:
    if placement.started_at is None:
        # The agent restarted, and only the result survived.
        _start(queue, job, placement, at)
    job.status = JobStatus.COMPLETED
    job.facts.update(CompletionDate=int(at), ExitBySignal=finished.signal is not None)
    job.facts.update({"ExitCode": finished.exit_code} if finished.signal is None else {"ExitSignal": finished.signal})
    cpus, memory_mib, disk_kib, _ = placement.claim
    ended = userlog.Terminated(
        finished.exit_code, finished.signal, finished.usage, job.total_usage, cpus, memory_mib, disk_kib
    )
    queue.log(job, ended, at, finished.outputs)


def _account(job: Job, placement: Placement, run: RunUsage, at: float) -> None:
    before = job.total_usage
    total = job.total_usage = RunUsage(
        user_seconds=before.user_seconds + run.user_seconds,
        system_seconds=before.system_seconds + run.system_seconds,
        peak_memory_kib=max(before.peak_memory_kib, run.peak_memory_kib),
        disk_kib=max(before.disk_kib, run.disk_kib),
        bytes_sent=before.bytes_sent + run.bytes_sent,
        bytes_received=before.bytes_received + run.bytes_received,
    )
    if placement.started_at is not None:
        job.facts.update(
            RemoteUserCpu=total.user_seconds,
            RemoteSysCpu=total.system_seconds,
            MemoryUsage=-(-total.peak_memory_kib // 1024),
            RemoteWallClockTime=job.facts.get("RemoteWallClockTime", 0.0) + max(at - placement.started_at, 0.0),
        )


def _count(job: Job, fact: str) -> None:
    job.facts[fact] = job.facts.get(fact, 0) + 1
