"""Routes that show jobs and machines, and that act on jobs."""

from collections.abc import Iterable, Iterator

from idlepool import clock
from idlepool.classad import ClassAd
from idlepool.manager import negotiator
from idlepool.manager.api.routing import SUBMITTERS, Call, Route
from idlepool.manager.collector import Machine
from idlepool.manager.events import UserActed
from idlepool.manager.schedd.records import Job
from idlepool.manager.schedd.requests import applies
from idlepool.protocol.api import Action, HistoryQuery, Refusal, Role, Selection, Settled, WaitRequest
from idlepool.protocol.channel import AdJson
from idlepool.protocol.https import Refused
from idlepool.protocol.ids import JobId, JobStatus

_SHOWN_TO_OTHERS = (
    *("ClusterId", "ProcId", "Owner", "JobStatus", "JobBatchName", "JobPrio", "JobUniverse", "TotalSubmitProcs"),
    *("RequestCpus", "RequestMemory", "RequestDisk", "RemoteHost", "LastRemoteHost", "NumJobStarts"),
    *("QDate", "EnteredCurrentStatus", "JobCurrentStartDate", "CompletionDate", "RemoteWallClockTime"),
)


def _selected(call: Call, selection: Selection) -> Iterator[Job]:
    queue = call.pool.hub.core.queue
    if selection.patterns:
        for pattern in selection.patterns:
            yield from queue.matching(pattern)
        return
    for cluster in queue.clusters.values():
        if selection.everyone or cluster.record.owner == call.caller.name:
            yield from cluster.jobs.values()


def _may_manage(call: Call, owner: object) -> bool:
    return call.caller.role is Role.ADMIN or owner == call.caller.name


def _visible(call: Call, ad: ClassAd) -> AdJson:
    if _may_manage(call, ad["Owner"]):
        return ad.to_json()
    return ClassAd({name: ad[name] for name in _SHOWN_TO_OTHERS if name in ad}).to_json()


def _described(call: Call, jobs: Iterable[Job]) -> list[AdJson]:
    core, now = call.pool.hub.core, clock.now()
    reasons: dict[object, str] = {}
    described = []
    for job in jobs:
        shown = _visible(call, core.queue.cluster_of(job).ad_of(job))
        if group := core.queue.waiting.group_of(job.id):
            if (alike := (group, job.room_on)) not in reasons:
                reasons[alike] = negotiator.why_waiting(core.queue, job, core.collector.machines.values(), now)
            shown["IdleReason"] = reasons[alike]
        elif job.status == JobStatus.IDLE and job.placement:
            shown["IdleReason"] = f"its last run is still being stopped on {job.placement.machine_name}"
        elif job.placement and job.placement.machine not in core.collector.machines:
            shown["DisconnectReason"] = "the manager has lost touch with it; the job moves on if that lasts a lease"
        described.append(shown)
    return described


async def _jobs(call: Call) -> list[AdJson]:
    jobs = {job.id: job for job in _selected(call, await call.body(Selection))}
    return _described(call, (jobs[job_id] for job_id in sorted(jobs)))


async def _history(call: Call) -> list[AdJson]:
    query = await call.body(HistoryQuery)
    patterns = query.selection.patterns
    owner = None if patterns or query.selection.everyone else call.caller.name
    store = call.pool.hub.store
    ads = [ad for pattern in patterns or (None,) for ad in store.history(pattern, owner, query.limit)]
    return [_visible(call, ad) for ad in ads[: query.limit]]


async def _act(call: Call) -> list[JobId]:
    hub = call.pool.hub
    action = await call.body(Action)
    jobs = {job.id: job for job in _selected(call, action.selection)}
    for job in jobs.values():
        if not _may_manage(call, owner := hub.core.queue.cluster_of(job).record.owner):
            raise Refused(403, Refusal(f"job {job.id} is {owner}'s, so only they or an administrator may do that"))
    affected = [job.id for job in jobs.values() if applies(action.verb, job)]
    hub.handle(UserActed(action.verb, affected, call.caller.name))
    hub.commit()
    return affected


def _needs_a_person(job: Job) -> bool:
    if job.status == JobStatus.HELD and job.is_delivered:
        return True
    return job.status in (JobStatus.HELD, JobStatus.COMPLETED) and "DeliveryProblem" in job.facts


async def _wait(call: Call) -> Settled:
    request = await call.body(WaitRequest)
    deadline = clock.steady() + request.seconds
    while not all(map(_needs_a_person, _selected(call, request.selection))):
        if not await call.pool.hub.change(deadline):
            return Settled(False, [])
        call.pool.hub.commit()
    return Settled(True, _described(call, _selected(call, request.selection)))


async def _machines(call: Call) -> list[AdJson]:
    machines = call.pool.hub.core.collector.machines.values()
    return [_machine_ad(call, machine) for machine in sorted(machines, key=lambda machine: machine.name)]


def _machine_ad(call: Call, machine: Machine) -> AdJson:
    ad = machine.ad.to_json()
    if (connection := call.pool.connections.get(machine.id)) and connection.twin:
        warning = f"Its token is also in use at {connection.twin}: run `idlepool join` there with a new invite."
        ad |= {"TokenAlsoUsedAt": connection.twin, "Reason": f"{warning} {ad.get('Reason', '')}".strip()}
    return ad


ROUTES = (
    Route("/v1/jobs", SUBMITTERS, _jobs),
    Route("/v1/jobs/history", SUBMITTERS, _history),
    Route("/v1/jobs/act", SUBMITTERS, _act),
    Route("/v1/jobs/wait", SUBMITTERS, _wait),
    Route("/v1/machines", tuple(Role), _machines),
)
