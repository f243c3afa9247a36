"""One job, as a row in its batch and as the story of its runs."""

import time
from collections.abc import Iterator
from typing import Literal

from idlepool.classad import ClassAd
from idlepool.manager.api.job_views import may_manage
from idlepool.manager.api.routing import SUBMITTERS, Call, Route
from idlepool.manager.batches import state_of
from idlepool.manager.hub import Hub
from idlepool.manager.schedd.accounting import times_so_far
from idlepool.manager.schedd.cluster import Cluster
from idlepool.manager.schedd.records import Job
from idlepool.manager.schedd.timeline import exit_in_words
from idlepool.protocol.api import Refusal
from idlepool.protocol.https import Refused
from idlepool.protocol.ids import JobId, JobStatus
from idlepool.protocol.overview import JobRow, JobState, JobStory, Moment

_ENDS_OF_A_RUN = ("evicted", "retried", "held", "completed", "removed")
_VERBS: tuple[Literal["hold", "release", "remove"], ...] = ("hold", "release", "remove")
_LONGEST_COMMAND = 2000


def cluster_numbered(hub: Hub, number: int) -> Cluster | None:
    if cluster := hub.core.queue.clusters.get(number):
        return cluster
    return Cluster(record) if (record := hub.store.batches.heading_of(number)) else None


def job_numbered(hub: Hub, job: JobId) -> Job | None:
    return hub.core.queue.find(job) or hub.store.batches.archived(job)


def state_shown(state: JobState, is_open_book: bool) -> JobState:
    """How a job ended is for its user and the administrators."""
    return "completed" if state == "failed" and not is_open_book else state


def job_row(job: Job, cluster: Cluster, is_open_book: bool) -> JobRow:
    facts, record = job.facts, cluster.record
    return JobRow(
        id=job.id,
        state=state_shown(state_of(job, record), is_open_book),
        node=str(record.ad.get("DAGNodeName", "")) if is_open_book and "DAGManJobId" in record.ad else "",
        machine=facts.get("RemoteHost") or facts.get("LastRemoteHost", ""),
        since=facts.get("EnteredCurrentStatus", record.queued_at),
        starts=facts.get("NumJobStarts", 0),
        seconds_run=(times_so_far(job, job.placement, time.time()) or facts).get("RemoteWallClockTime", 0),
        note=_note(job) if is_open_book else "",
    )


def _note(job: Job) -> str:
    facts = job.facts
    if job.status != JobStatus.COMPLETED:
        reason = {JobStatus.HELD: "HoldReason", JobStatus.REMOVED: "RemoveReason"}.get(job.status, "LostWorkAdvice")
        return str(facts.get(reason, ""))
    ending = exit_in_words(facts.get("ExitCode"), facts.get("ExitSignal"))
    if job.is_delivered:
        return ending
    return f"{ending}; {facts.get('DeliveryProblem') or 'its results wait for the computer that submitted it'}"


async def _story(call: Call) -> JobStory:
    wanted, hub = await call.body(JobId), call.pool.hub
    if not ((cluster := cluster_numbered(hub, wanted.cluster)) and (job := job_numbered(hub, wanted))):
        raise Refused(404, Refusal(f"there is no job {wanted}", "It may have left the history."))
    if not may_manage(call, owner := cluster.record.owner):
        raise Refused(403, Refusal(f"job {wanted} is {owner}'s, so only they or an administrator may look into it"))
    ad, batch, row = cluster.ad_of(job), hub.store.batches.of_cluster(wanted.cluster), job_row(job, cluster, True)
    return JobStory(
        job=row,
        owner=owner,
        batch=batch.id if batch else None,
        batch_name=batch.name if batch else "",
        command=f"{ad.get('DAG_File') or ad.get('Cmd', '')} {ad.get('Arguments', '')}".strip()[:_LONGEST_COMMAND],
        cores=job.placement.claim.cpus or None if job.placement else _number(ad, "RequestCpus"),
        memory_mib=job.placement.claim.memory_mib or None if job.placement else _number(ad, "RequestMemory"),
        seconds_kept=job.seconds_kept,
        seconds_lost=job.facts.get("LostTime", 0),
        actions=[verb for verb in _VERBS if hub.core.queue.find(wanted) and job.is_open_to(verb)],
        moments=list(_moments(job, cluster, row.state)),
        moments_dropped=job.marks_dropped,
        now=time.time(),
    )


def _moments(job: Job, cluster: Cluster, state: JobState) -> Iterator[Moment]:
    yield Moment(cluster.record.queued_at, "submitted", "", f"from {cluster.record.host}" * bool(cluster.record.host))
    machine = ""
    for at, kind, detail in job.marks:
        if kind == "started":
            machine, detail = detail, ""
        yield Moment(at, "failed" if (kind, state) == ("completed", "failed") else kind, machine, detail)
        if kind in _ENDS_OF_A_RUN:
            machine = ""


def _number(ad: ClassAd, name: str) -> int | None:
    return value if type(value := ad.get(name)) is int and value else None


ROUTES = (Route("/v1/overview/job", SUBMITTERS, _story),)
