"""More memory for a job that outgrew its request, and for the rest of its batch if nobody chose that request."""

from idlepool.classad import ClassAd, Expr
from idlepool.manager.schedd.kin import Kin
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job, Placement
from idlepool.protocol import channel
from idlepool.protocol.ids import HoldCode

MEMORY_SUBCODE = 102
_GROWTH = 4


def ran_out(fault: channel.Faulted) -> bool:
    return (fault.code, fault.subcode) == (HoldCode.JOB_OUT_OF_RESOURCES, MEMORY_SUBCODE)


def grow(queue: JobQueue, job: Job, run: Placement, now: float) -> int | None:
    """Raises the job's request and gives it, in MiB. None if there is no more to try."""
    cluster = queue.cluster_of(job)
    ad, had = cluster.ad_of(job), run.claim.memory_mib
    asks = _request(ad, now)
    if asks > had:  # edited during the run
        return asks
    if "RetryRequestMemory" in ad:
        listed = ad.evaluate("RetryRequestMemory", now=now)
        sizes = listed if isinstance(listed, list) else [listed]
        more = next((int(size) for size in sizes if type(size) in (int, float) and had < size < 1 << 53), None)
    elif more := _next_default(queue, run) if _has_default(ad) else None:
        # One job that leaks must not drive the whole batch to the pool's largest machine.
        outgrew = cluster.kin.outgrew.setdefault(had, set())
        if len(outgrew) < 2:
            outgrew.add(job.id)
        if len(cluster.kin.outgrew) == 1 or len(outgrew) > 1:
            _teach(queue, cluster.kin, more, now)
    if more:
        job.facts["RequestMemory"] = more
        job.count("NumMemoryRetries")
    return more


def note_enough(queue: JobQueue, job: Job, run: Placement, now: float) -> None:
    """The job has run to its end."""
    cluster = queue.cluster_of(job)
    if "NumMemoryRetries" in job.facts and _has_default(cluster.ad_of(job)):
        _teach(queue, cluster.kin, run.claim.memory_mib, now)


def catch_up(queue: JobQueue, job: Job, now: float) -> None:
    """For a job that was running, or had yet to be submitted, when its batch was taught."""
    cluster = queue.cluster_of(job)
    if (taught := cluster.kin.memory_taught) and _has_default(ad := cluster.ad_of(job)) and _request(ad, now) < taught:
        job.facts["RequestMemory"] = taught


def _next_default(queue: JobQueue, run: Placement) -> int | None:
    """All of a machine that is known to suit the job comes before a size that only others have."""
    had = run.claim.memory_mib
    ceilings = (queue.memory_of.get(run.machine, 0), max(queue.memory_of.values(), default=0))
    return next((min(had * _GROWTH, ceiling) for ceiling in ceilings if ceiling > had), None)


def _teach(queue: JobQueue, kin: Kin, size: int, now: float) -> None:
    if size <= kin.memory_taught:
        return
    kin.memory_taught = size
    for job in [job for job in kin.jobs() if job.placement is None and not job.is_over]:
        ad = queue.cluster_of(job).ad_of(job)
        # Not the job that has just ended, which its caller will save.
        if "RemoteHost" not in job.facts and _has_default(ad) and _request(ad, now) < size:
            job.facts["RequestMemory"] = size
            queue.save(job)


def _has_default(ad: ClassAd) -> bool:
    is_plain = not isinstance(ad.get("RequestMemory"), Expr)
    return ad.get("RequestMemoryIsDefault") is True and is_plain and "RetryRequestMemory" not in ad


def _request(ad: ClassAd, now: float) -> int:
    asks = ad.evaluate("RequestMemory", now=now)
    return int(asks) if type(asks) in (int, float) and 0 < asks < 1 << 53 else 0
