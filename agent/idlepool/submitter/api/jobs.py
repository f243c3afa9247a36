"""The values that stand for jobs, and the ways to name some."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Integral
from typing import TypeAlias

from idlepool.classad import ClassAd
from idlepool.errors import UserError
from idlepool.protocol.channel import AdJson
from idlepool.protocol.ids import JobId, JobPattern, JobStatus

_REASONS = {JobStatus.IDLE: "IdleReason", JobStatus.HELD: "HoldReason", JobStatus.REMOVED: "RemoveReason"}


@dataclass(frozen=True, kw_only=True)
class Submission:
    """What one `Pool.submit` queued."""

    jobs: tuple[JobId, ...] = field(repr=False)
    """In the order of the items."""
    cluster: int
    """That of its first job. Only a submit file with several executables makes more than one."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """A job as it was when the pool was asked."""

    id: JobId
    status: JobStatus
    exit_code: int | None
    """None unless it has completed by exiting."""
    signal: int | None
    """None unless it has completed by being killed."""
    reason: str
    """Why it waits, is held or was removed."""
    ad: ClassAd = field(repr=False, compare=False)


Jobs: TypeAlias = Submission | Job | JobId | int | str | Iterable[Submission | Job | JobId | int | str]


def job_of(attributes: AdJson) -> Job:
    ad = ClassAd.from_json(attributes)
    status = JobStatus(ad["JobStatus"])
    is_completed, by_signal = status == JobStatus.COMPLETED, ad.get("ExitBySignal")
    return Job(
        id=JobId(ad["ClusterId"], ad["ProcId"]),
        status=status,
        exit_code=ad.get("ExitCode") if is_completed and not by_signal else None,
        signal=ad.get("ExitSignal") if is_completed and by_signal else None,
        reason=ad.get(_REASONS[status], "") if status in _REASONS else "",
        ad=ad,
    )


def patterns_of(jobs: Jobs) -> list[JobPattern]:
    match jobs:
        case Submission():
            return list(map(JobPattern, dict.fromkeys(job.cluster for job in jobs.jobs)))
        case Job():
            return [JobPattern(*jobs.id)]
        case JobId() | Integral() | str():
            try:
                return [JobPattern.parse(str(jobs))]
            except UserError as mistake:
                raise ValueError(str(mistake)) from None
        # A bare (12, 0) would be taken for two whole clusters.
        case tuple() if len(jobs) == 2 and all(type(each) is int for each in jobs):
            raise TypeError(f"{jobs} is ambiguous: write JobId{jobs} for one job, or a list for two clusters")
        case Iterable() if not isinstance(jobs, bytes):
            return [pattern for each in jobs for pattern in patterns_of(each)]
    raise TypeError(f"jobs are named by a Submission, Job, JobId, cluster number or text such as '12.0', not {jobs!r}")
