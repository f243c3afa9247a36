"""What becomes of a job when a run ends: complete, held, or waiting to run again."""

from idlepool.classad.limits import MAX_POLICY_STEPS
from idlepool.classad.metering import Meter
from idlepool.formats import userlog
from idlepool.formats.userlog import RunUsage
from idlepool.manager.schedd import accounting, checkpoints, first_failures, lost_work, memory, policy
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job, Placement
from idlepool.manager.schedd.transitions import carry_out, carry_out_alone, fit_for_an_ad
from idlepool.protocol import channel
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import JobStatus, VacateCode

_SIGNALS_FROM_OUTSIDE = (9, 15)
_MOST_OUTSIDE_KILLS = 2
_KILLED_FROM_OUTSIDE = "something on the workstation killed the job"


def end(queue: JobQueue, job: Job, run: Placement, outcome: channel.Outcome, at: float) -> None:
    queue.unplace(job, run)
    conclude(queue, job, run, as_understood(job, run, outcome), at)


def conclude(queue: JobQueue, job: Job, run: Placement, outcome: channel.Outcome, at: float) -> None:
    usage = RunUsage()
    if not isinstance(outcome, channel.Declined):
        is_committed = isinstance(outcome, channel.Finished) and not run.cancelled
        usage = accounting.close_run(job, run, outcome.usage, at, is_committed=is_committed)
    if not run.cancelled:
        _decide(queue, job, run, outcome, usage, at)
    if isinstance(outcome, channel.Evicted) and outcome.failed_generation is not None:
        checkpoints.fall_back(queue, job, run, outcome.failed_generation, at)
    if run.cancelled or not isinstance(outcome, channel.Finished):
        lost_work.note_cut_short(
            queue, job, run, at, is_evicted=isinstance(outcome, channel.Evicted) and not run.cancelled
        )
    job.forget_host()


def as_understood(job: Job, run: Placement, outcome: channel.Outcome) -> channel.Outcome:
    if isinstance(outcome, channel.Declined) and run.started_at is not None:
        # An agent that has restarted no longer knows that the job ran.
        return channel.Evicted(outcome.reason, VacateCode.STARTER_ERROR, RunUsage())
    if isinstance(outcome, channel.Finished) and not run.is_local and _deserves_another_run(job, outcome):
        job.count("NumOutsideKills")
        return channel.Evicted(_KILLED_FROM_OUTSIDE, VacateCode.STARTER_ERROR, outcome.usage)
    if isinstance(outcome, channel.Evicted) and run.is_local and run.sent_away:
        return channel.Evicted(*run.sent_away, outcome.usage)
    return outcome


def _deserves_another_run(job: Job, finished: channel.Finished) -> bool:
    """A job is first in line for the out-of-memory killer, and for an owner with a task manager.

    A shell passes its child's signal on as an exit code. A job that ends so again and again is doing it itself.
    """
    signal = finished.signal or (finished.exit_code or 0) - 128
    return signal in _SIGNALS_FROM_OUTSIDE and job.facts.get("NumOutsideKills", 0) < _MOST_OUTSIDE_KILLS


def _decide(queue: JobQueue, job: Job, run: Placement, outcome: channel.Outcome, usage: RunUsage, at: float) -> None:
    match outcome:
        case channel.Finished():
            note_exit(queue, job, outcome, at)
            cluster, verdict = queue.cluster_of(job), None
            if cluster.has_policy(job):
                verdict = policy.on_exit(job, cluster.ad_of(job), Meter(at, MAX_POLICY_STEPS))
            leave(queue, job, run, outcome, verdict, usage, at)
            memory.note_enough(queue, job, run, at)
            first_failures.note_ending(queue, job, run, outcome, at)
        case channel.Faulted() if memory.ran_out(outcome) and (more := memory.grow(queue, job, run, at)):
            reason = f"the job outgrew {run.claim.memory_mib} MiB of memory, and will run again with {more} MiB"
            requeue(queue, job, run, channel.Evicted(reason, outcome.code, usage), at, outcome.outputs)
        case channel.Faulted(reason, code, subcode):
            carry_out(queue, job, policy.Verdict("hold", reason, code, subcode), at, outcome.outputs)
            first_failures.note_ending(queue, job, run, outcome, at)
        case channel.Evicted(reason, code):
            requeue(queue, job, run, channel.Evicted(reason, code, usage), at)
        case _:
            job.enter(JobStatus.IDLE, at)


def requeue(
    queue: JobQueue, job: Job, run: Placement, evicted: channel.Evicted, at: float, outputs: Outputs | None = None
) -> None:
    job.enter(JobStatus.IDLE, at)
    if run.started_at is not None:
        reason = fit_for_an_ad(evicted.reason)
        job.facts.update(VacateReason=reason, VacateReasonCode=int(evicted.code))
        job.count("NumVacates")
        event = userlog.Evicted(reason, evicted.code, evicted.usage, _slot(run, at), run.has_checkpointed)
        queue.log(job, event, at, outputs)


def note_exit(queue: JobQueue, job: Job, finished: channel.Finished, at: float) -> None:
    code, signal = finished.exit_code, finished.signal
    # Any further run starts from the beginning: a checkpoint may hold the very state that made this one fail.
    queue.keep(job, [])
    job.runs_lost = 0
    for stale in ("ExitCode", "ExitSignal", "OutputsLeftBehind", "CheckpointProblem", "LostWorkAdvice"):
        job.facts.pop(stale, None)
    job.facts.update({"ExitCode": code} if signal is None else {"ExitSignal": signal}, ExitBySignal=signal is not None)
    job.count("NumJobCompletions")
    if finished.left_behind:
        job.facts["OutputsLeftBehind"] = fit_for_an_ad(finished.left_behind)
        queue.log(job, userlog.Remark(job.facts["OutputsLeftBehind"]), at)


def leave(
    queue: JobQueue,
    job: Job,
    run: Placement,
    finished: channel.Finished,
    verdict: policy.Verdict | None,
    usage: RunUsage,
    at: float,
) -> None:
    """With no verdict, the job is complete."""
    code, signal, slot = finished.exit_code, finished.signal, _slot(run, at)
    if verdict is None:
        job.enter(JobStatus.COMPLETED, at)
        job.facts["CompletionDate"] = int(at)
        queue.log(job, userlog.Terminated(code, signal, usage, job.total_usage, *slot), at, finished.outputs)
    elif verdict.verb == "retry":
        job.enter(JobStatus.IDLE, at)
        queue.log(job, userlog.Requeued(code, signal, fit_for_an_ad(verdict.reason), usage, slot), at, finished.outputs)
    else:
        carry_out_alone(queue, job, verdict, at, finished.outputs)


def _slot(run: Placement, at: float) -> userlog.Slot:
    cpus, memory_mib, disk_kib, _ = run.claim
    return userlog.Slot(cpus, memory_mib, disk_kib, accounting.seconds_executing(run, at), max(at - run.offered_at, 0))
