"""More memory for a job that outgrew its request, and for the rest of its batch if nobody chose that request."""

from idlepool.classad import ClassAd
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Cluster, Job, Placement
from idlepool.protocol import channel
from idlepool.protocol.ids import HoldCode

_MEMORY_SUBCODE = 102
_GROWTH = 4


def ran_out(fault: channel.Faulted) -> bool:
    return (fault.code, fault.subcode) == (HoldCode.JOB_OUT_OF_RESOURCES, _MEMORY_SUBCODE)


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
        outgrew = cluster.outgrew.setdefault(had, set())
        outgrew.add(job.id.proc)
        if len(cluster.outgrew) == 1 or len(outgrew) > 1:
            _teach(queue, cluster, more, now)
    if more:
        job.facts["RequestMemory"] = more
        job.count("NumMemoryRetries")
    return more


def note_enough(queue: JobQueue, job: Job, run: Placement, now: float) -> None:
    """The job has run to its end."""
    cluster = queue.cluster_of(job)
    if "NumMemoryRetries" in job.facts and _has_default(cluster.ad_of(job)):
        _teach(queue, cluster, run.claim.memory_mib, now)


def catch_up(queue: JobQueue, job: Job, now: float) -> None:
    """For a job that was running when its batch was taught."""
    cluster = queue.cluster_of(job)
    if cluster.memory_taught and _has_default(ad := cluster.ad_of(job)) and _request(ad, now) < cluster.memory_taught:
        job.facts["RequestMemory"] = cluster.memory_taught


def _next_default(queue: JobQueue, run: Placement) -> int | None:
    """All of a machine that is known to suit the job comes before a size that only others have."""
    had = run.claim.memory_mib
    ceilings = (queue.memory_of.get(run.machine, 0), max(queue.memory_of.values(), default=0))
    return next((min(had * _GROWTH, ceiling) for ceiling in ceilings if ceiling > had), None)


def _teach(queue: JobQueue, cluster: Cluster, size: int, now: float) -> None:
    if size <= cluster.memory_taught:
        return
    cluster.memory_taught = size
    for job in [job for job in cluster.jobs.values() if job.placement is None and not job.is_over]:
        # Not the job that has just ended, which its caller will save.
        if "RemoteHost" not in job.facts and _has_default(ad := cluster.ad_of(job)) and _request(ad, now) < size:
            job.facts["RequestMemory"] = size
            queue.save(job)


def _has_default(ad: ClassAd) -> bool:
    return ad.get("RequestMemoryIsDefault") is True and "RetryRequestMemory" not in ad


def _request(ad: ClassAd, now: float) -> int:
    asks = ad.evaluate("RequestMemory", now=now)
    return int(asks) if type(asks) in (int, float) and 0 < asks < 1 << 53 else 0
