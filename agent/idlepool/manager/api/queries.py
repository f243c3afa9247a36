"""Routes that show jobs and machines, and that act on jobs."""

import asyncio

from idlepool import clock
from idlepool.manager import dag_reasons, reasons
from idlepool.manager.api import admission
from idlepool.manager.api.job_views import View, may_manage
from idlepool.manager.api.releases import RELEASES
from idlepool.manager.api.routing import MEMBERS, SUBMITTERS, Call, Route
from idlepool.manager.collector import Machine
from idlepool.manager.effort import STEPS_PER_SECOND
from idlepool.manager.events import UserActed
from idlepool.manager.schedd import dags, edits
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job
from idlepool.manager.schedd.requests import reached, with_their_gangs
from idlepool.protocol.api import Action, Batch, HistoryQuery, Refusal, Selection, Settled, WaitRequest
from idlepool.protocol.channel import AdJson
from idlepool.protocol.https import Refused
from idlepool.protocol.ids import JobId, JobPattern, JobStatus
from idlepool.text import count_of

_NO_LIMIT = 1 << 62
_DAG_LOOK_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 20
_MOST_JOBS_AUDITED = 20
_ADS_A_TURN = 200


async def _jobs(call: Call) -> list[AdJson]:
    view = View(call, await call.body(Selection))
    return view.described(sorted(view.jobs(), key=lambda job: job.id))


async def _batches(call: Call) -> list[Batch]:
    return View(call, await call.body(Selection)).batches()


async def _history(call: Call) -> list[AdJson]:
    query = await call.body(HistoryQuery)
    view, store = View(call, query.selection), call.pool.hub.store
    owners = view.owners()
    sources: list[tuple[JobPattern | None, str | None]] = [(pattern, None) for pattern in query.selection.patterns]
    sources += [(None, None)] if owners is None else [(None, owner) for owner in owners]
    found: dict[object, AdJson] = {}
    for pattern, owner in sources:
        limit = _NO_LIMIT if query.selection.constraint else query.limit
        ads = store.history(pattern, owner, limit, with_nodes=query.selection.with_nodes)
        for count, ad in enumerate(map(view.visible, ads), 1):
            if view.admits(ad):
                found.setdefault((ad["ClusterId"], ad["ProcId"]), view.projected(ad))
                if len(found) == query.limit:
                    return list(found.values())
            if count % _ADS_A_TURN == 0:
                await asyncio.sleep(0)
                if call.request.transport is None:
                    raise ConnectionError
    return list(found.values())


async def _act(call: Call) -> list[JobId]:
    hub = call.pool.hub
    action = await call.body(Action)
    queue, jobs = hub.core.queue, list(View(call, action.selection).jobs())
    for job in jobs:
        if not may_manage(call, owner := queue.cluster_of(job).record.owner):
            raise Refused(403, Refusal(f"job {job.id} is {owner}'s, so only they or an administrator may do that"))
    if action.verb == "edit":
        admission.check_edit(queue, jobs, action.changes)
        edits.check(action.changes, any_local=any(queue.cluster_of(job).is_local(job) for job in jobs))
    else:
        jobs = with_their_gangs(queue, jobs)
    affected = reached(queue, jobs, action.verb)
    by_owner: dict[str, list[JobId]] = {}
    for each in affected:
        by_owner.setdefault(queue.clusters[each.cluster].record.owner, []).append(each)
    hub.handle(UserActed(action.verb, [job.id for job in jobs], call.caller.name, action.reason, action.changes))
    hub.commit()
    for owner, theirs in by_owner.items():
        if owner != call.caller.name:
            # Only the names of what is edited: the values may be secret.
            told = "".join(f" ({each})" for each in (action.reason, " ".join(action.changes)) if each)
            listed = " ".join(map(str, theirs[:_MOST_JOBS_AUDITED])) + " ..." * (len(theirs) > _MOST_JOBS_AUDITED)
            call.record(action.verb, f"{count_of(len(theirs), 'job')} of {owner}: {listed}{told}")
    return affected


def _is_settled(queue: JobQueue, job: Job) -> bool:
    """It needs a person, or it is done and stays only because it asked to."""
    if job.status in (JobStatus.HELD, JobStatus.COMPLETED):
        return job.is_delivered or "DeliveryProblem" in job.facts
    return dag_reasons.is_stuck(queue, queue.cluster_of(job))


async def _wait(call: Call) -> Settled:
    request = await call.body(WaitRequest)
    hub, deadline = call.pool.hub, clock.steady() + request.seconds
    while True:
        queue, view = hub.core.queue, View(call, request.selection)
        moving = next((job for job in view.jobs() if not _is_settled(queue, job)), None)
        if moving is None:
            break
        # A DAG comes to count as stuck with no change to any job.
        until = min(deadline, clock.steady() + _DAG_LOOK_SECONDS) if queue.cluster_of(moving).is_dag else deadline
        if not await hub.change(until) and (until == deadline or hub.closing):
            return Settled(False, [])
        # Or a costly constraint would be put to the queue again at every change to any job.
        await asyncio.sleep(min(view.steps / STEPS_PER_SECOND, _LONGEST_PAUSE_SECONDS))
        hub.commit()
    left = {job.id: job for job in view.jobs() if not (job.is_over and job.is_delivered)}
    for job in [job for job in left.values() if job.status != JobStatus.HELD]:
        left |= {node.id: node for node in dags.jobs_below(queue, job.id.cluster) if dag_reasons.needs_a_person(node)}
    return Settled(True, view.described(left.values()))


async def _machines(call: Call) -> list[AdJson]:
    connected = {each.id: _machine_ad(call, each) for each in call.pool.hub.core.collector.machines.values()}
    ads = call.request.app[RELEASES].turned_away() | connected
    return sorted(ads.values(), key=lambda ad: ad["Name"])


async def _known_machines(call: Call) -> list[AdJson]:
    return [machine.ad.to_json() for machine in reasons.known_machines(call.pool.hub.core)]


def _machine_ad(call: Call, machine: Machine) -> AdJson:
    ad = machine.ad.to_json() | {"Protocol": call.request.app[RELEASES].spoken_by.get(machine.id)}
    if (connection := call.pool.connections.get(machine.id)) and connection.twin:
        warning = f"Its token is also in use at {connection.twin}: run `idlepool join` there with a new invite."
        ad |= {"TokenAlsoUsedAt": connection.twin, "Reason": f"{warning} {ad.get('Reason', '')}".strip()}
    return ad


ROUTES = (
    Route("/v1/jobs", SUBMITTERS, _jobs),
    Route("/v1/jobs/batches", SUBMITTERS, _batches),
    Route("/v1/jobs/history", SUBMITTERS, _history),
    Route("/v1/jobs/act", SUBMITTERS, _act),
    Route("/v1/jobs/wait", SUBMITTERS, _wait),
    Route("/v1/machines", MEMBERS, _machines),
    Route("/v1/machines/known", SUBMITTERS, _known_machines),
)
