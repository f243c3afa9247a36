"""A running job's output, relayed from its workstation."""

import time
from itertools import islice
from pathlib import PurePosixPath, PureWindowsPath

from msgspec.structs import replace

from idlepool.classad import ClassAd
from idlepool.manager.api.routing import SUBMITTERS, Call, Route
from idlepool.manager.pruning import refuse_if_pruned
from idlepool.manager.schedd.records import Job
from idlepool.protocol.api import Refusal, Role
from idlepool.protocol.https import Refused
from idlepool.protocol.ids import JobPattern, JobStatus
from idlepool.protocol.tail import Tail, TailRequest

_RUN_AT_HOME = (7, 12)
"""The scheduler and local universes."""


async def _tail(call: Call) -> Tail:
    request = await call.body(TailRequest)
    job, ad = _find(call, request.job)
    if ad["Owner"] != call.caller.name:
        watched = f"job {request.job} of {ad['Owner']}"
        call.pool.gate.audit.count(call.caller, str(call.visit.address), "tail", watched, time.time())
    tail = _standing(call, request, job, ad)
    if tail.state != "running" or job is None or job.placement is None:
        return tail
    if job.placement.remote:
        return replace(tail, state="silent", situation=f"{tail.situation}, from where its output comes only at its end")
    offset = None if request.run is None else request.offset if request.run == tail.run else 0
    connection = call.pool.connections.get(job.placement.machine)
    if connection and (piece := await connection.peek(job.placement.attempt, request.stream, offset)):
        return replace(tail, offset=piece.offset, data=piece.data)
    return replace(tail, state="silent", situation=f"{tail.situation}, which does not answer just now")


def _find(call: Call, pattern: JobPattern) -> tuple[Job | None, ClassAd]:
    hub = call.pool.hub
    queue = hub.core.queue
    jobs = list(islice(queue.matching(pattern), 2))
    ads = [queue.cluster_of(job).ad_of(job) for job in jobs] or list(hub.store.history(pattern, None, 2))
    if not ads:
        refuse_if_pruned(hub.store, pattern)
        raise Refused(404, Refusal(f"there is no job {pattern}", "`idlepool q` lists your jobs."))
    if call.caller.role is not Role.ADMIN and ads[0]["Owner"] != call.caller.name:
        cause = f"job {pattern} is {ads[0]['Owner']}'s, so only they or an administrator may see its output"
        raise Refused(403, Refusal(cause))
    if len(ads) > 1:
        fix = f"Name one, such as {pattern}.{ads[0]['ProcId']}."
        raise Refused(400, Refusal(f"cluster {pattern} has several jobs", fix))
    return jobs[0] if jobs else None, ads[0]


def _standing(call: Call, request: TailRequest, job: Job | None, ad: ClassAd) -> Tail:
    name = ad.get("Out" if request.stream == "stdout" else "Err")
    has_file = isinstance(name, str) and name not in ("", "/dev/null")
    tail = Tail(
        job=JobPattern(request.job.cluster, int(str(ad["ProcId"]))),
        state="waiting",
        situation="is waiting to start",
        run=int(str(ad.get("NumJobStarts", 0))),
        path=_on_its_machine(str(ad.get("Iwd", "")), str(name)) if has_file else None,
        is_from_here=ad.get("SubmitHome") == call.caller.home,
    )
    status = ad["JobStatus"]
    if status == JobStatus.REMOVED:
        return replace(tail, state="stopped", situation="was removed", path=None)
    if status == JobStatus.HELD:
        return replace(tail, state="stopped", situation=f"is held: {ad.get('HoldReason')}", path=None)
    if job is None or (status == JobStatus.COMPLETED and job.is_delivered):
        return replace(tail, state="completed", situation="has finished")
    if status == JobStatus.COMPLETED and (problem := job.facts.get("DeliveryProblem")):
        return replace(tail, state="stopped", situation=f"has finished, but is not delivered: {problem}", path=None)
    if status == JobStatus.COMPLETED:
        return replace(tail, state="delivering", situation="has finished")
    if ad.get("JobUniverse") in _RUN_AT_HOME:
        return replace(tail, state="stopped", situation="runs on the machine that submitted it")
    if job.placement and job.placement.started_at is not None and not job.placement.cancelled:
        doing = "suspended" if status == JobStatus.SUSPENDED else "running"
        return replace(tail, state="running", situation=f"is {doing} on {job.placement.machine_name}")
    return replace(tail, situation="is waiting to start again") if tail.run else tail


def _on_its_machine(folder: str, name: str) -> str:
    """The submitter's system may not be the manager's."""
    flavour = PurePosixPath if folder.startswith("/") else PureWindowsPath
    return str(flavour(folder, name))


ROUTES = (Route("/v1/jobs/tail", SUBMITTERS, _tail),)
