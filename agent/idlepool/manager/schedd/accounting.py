"""A job's times and usage, all on the manager's clock."""

import msgspec

from idlepool.formats.userlog import RunUsage
from idlepool.manager.schedd.records import Job, Placement

_REPLAY_SECONDS = 30
_TOLERATED_SKEW_SECONDS = 60


def time_of_report(run: Placement, stamp: float, now: float) -> float:
    """When a thing happened, given the machine's `stamp`, whose clock may be wrong or be set during a run.

    A report arrives at once, unless it has been kept through an outage. Only then is its stamp needed.
    """
    may_be_late = run.found_at is not None and now - run.found_at <= _REPLAY_SECONDS
    is_credible = run.last_news_at - _TOLERATED_SKEW_SECONDS <= stamp + run.clock_offset <= now
    if not (may_be_late and is_credible):
        run.clock_offset = now - stamp
    run.last_news_at = max(min(stamp + run.clock_offset, now), run.last_news_at)
    return run.last_news_at


def seconds_executing(run: Placement, now: float) -> float:
    """Without transfers, or the time for which the owner had the machine back."""
    until = run.exited_at or now
    return max(_seconds_running(run, until) - _seconds_suspended(run, until), 0)


def times_so_far(job: Job, run: Placement | None, now: float) -> dict[str, float]:
    if run is None or run.started_at is None:
        return {}
    return {
        "RemoteWallClockTime": job.facts.get("RemoteWallClockTime", 0.0) + _seconds_running(run, now),
        "CumulativeSuspensionTime": job.facts.get("CumulativeSuspensionTime", 0) + round(_seconds_suspended(run, now)),
    }


def note_usage(job: Job, usage: RunUsage) -> RunUsage:
    """Shows the run under way in the job's ad, and gives the total with the earlier runs."""
    before = job.total_usage
    total = RunUsage(
        user_seconds=before.user_seconds + usage.user_seconds,
        system_seconds=before.system_seconds + usage.system_seconds,
        peak_memory_kib=max(before.peak_memory_kib, usage.peak_memory_kib),
        disk_kib=max(before.disk_kib, usage.disk_kib),
        bytes_sent=before.bytes_sent + usage.bytes_sent,
        bytes_received=before.bytes_received + usage.bytes_received,
    )
    # The ad counts bytes as the submitter sees them, and the log as the job does.
    job.facts.update(
        RemoteUserCpu=total.user_seconds,
        RemoteSysCpu=total.system_seconds,
        BytesSent=float(total.bytes_received),
        BytesRecvd=float(total.bytes_sent),
    )
    if peak := total.peak_memory_kib:
        job.facts.update(MemoryUsage=-(-peak // 1024), ResidentSetSize=peak, ImageSize=peak)
    if total.disk_kib:
        job.facts["DiskUsage"] = total.disk_kib
    return total


def close_run(job: Job, run: Placement, usage: RunUsage, at: float, *, is_committed: bool) -> RunUsage:
    """Gives what the run used. A lost agent cannot say, so then its last report stands."""
    usage = run.usage if usage == RunUsage() else usage
    usage = msgspec.structs.replace(usage, peak_memory_kib=max(usage.peak_memory_kib, run.usage.peak_memory_kib))
    job.total_usage = note_usage(job, usage)
    if run.started_at is not None:
        job.facts.update(times_so_far(job, run, at), LastRemoteWallClockTime=_seconds_running(run, at))
        if run.suspended_at is not None:
            job.facts["LastSuspensionTime"] = 0
        if is_committed:
            # Rounded down, as is all that is kept or lost, so that the parts never add up to more than the whole.
            job.count("CommittedTime", max(int(_seconds_running(run, at)) - run.seconds_kept, 0))
            job.count("CommittedSuspensionTime", round(_seconds_suspended(run, at)))
    return usage


def resume(run: Placement, at: float) -> None:
    run.seconds_suspended, run.suspended_at = _seconds_suspended(run, at), None


def _seconds_running(run: Placement, now: float) -> float:
    return 0.0 if run.started_at is None else max(now - run.started_at, 0.0)


def _seconds_suspended(run: Placement, now: float) -> float:
    return run.seconds_suspended + (0 if run.suspended_at is None else max(now - run.suspended_at, 0))
