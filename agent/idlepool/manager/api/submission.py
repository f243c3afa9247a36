"""Routes by which jobs enter the queue, and their results leave it."""

import asyncio
import logging
from collections import Counter
from weakref import WeakValueDictionary

from idlepool import clock
from idlepool.errors import UserError
from idlepool.formats.userlog import Aborted, Terminated
from idlepool.garbage import collector_paused
from idlepool.manager.api import admission
from idlepool.manager.api.catching_up import restored_at
from idlepool.manager.api.enclosing import small_outputs
from idlepool.manager.api.routing import SUBMITTERS, Call, Route
from idlepool.manager.events import JobsSubmitted, ShadowReported
from idlepool.manager.schedd import dags, local
from idlepool.manager.schedd.queue import JobQueue
from idlepool.protocol.api import (
    ClusterSubmission,
    Deliveries,
    Delivery,
    DeliveryRequest,
    LocalJob,
    Reservation,
    Submission,
)
from idlepool.protocol.ids import JobId
from idlepool.protocol.inputs import Inputs
from idlepool.text import count_of

log = logging.getLogger(__name__)

_GATHERING_SECONDS = 0.1
_ROUNDS_A_SECOND = 100
_LONGEST_GATHERING_SECONDS = 1
_LOOKS_WHILE_GATHERING = 3
_ENOUGH_FOR_A_ROUND = 50

_being_checked: WeakValueDictionary[tuple[int, ...], asyncio.Lock] = WeakValueDictionary()


async def _reserve(call: Call) -> int:
    call.pool.room.require()
    return call.pool.hub.store.reserve_cluster(call.caller.home, (await call.body(Reservation)).key)


async def _give_back(call: Call) -> None:
    call.pool.hub.store.give_back_cluster(call.caller.home, (await call.body(Reservation)).key)


async def _submit(call: Call) -> None:
    submission = await call.body(Submission)
    _require_reserved(call, submission)
    # A caller who has given up waiting asks again, and must not double the work.
    numbers = tuple(cluster.id for cluster in submission.clusters)
    async with _being_checked.setdefault(numbers, asyncio.Lock()):
        await _queue(call, submission)


async def _queue(call: Call, submission: Submission) -> None:
    hub, caller = call.pool.hub, call.caller
    fresh = {cluster.id: cluster for cluster in submission.clusters if hub.store.owner_of(cluster.id) is None}
    admission.check_counts(hub.core.queue, caller.name, fresh.values())
    for cluster in fresh.values():
        await admission.check_contents(cluster)
    # Meanwhile the caller may have used its numbers, or given them back.
    hub.commit()
    _require_reserved(call, submission)
    fresh = {number: cluster for number, cluster in fresh.items() if hub.store.owner_of(number) is None}
    for cluster in fresh.values():
        call.pool.room.require()
        _check(call, cluster)
    with collector_paused():
        hub.handle(JobsSubmitted(caller.name, caller.home, Submission(submission.host, list(fresh.values()))))
        hub.commit()
    for cluster in fresh.values():
        if queued := hub.core.queue.clusters.get(cluster.id):
            call.pool.clearance.note_submitted(caller.name, (entry.sha256 for entry in queued.record.stored()))
        log.info("%s submitted %s as cluster %d", caller.name, count_of(len(cluster.procs), "job"), cluster.id)


def _require_reserved(call: Call, submission: Submission) -> None:
    if not all(call.pool.hub.store.is_reserved(cluster.id, call.caller.home) for cluster in submission.clusters):
        raise UserError("that cluster number is not reserved for this home")


def _check(call: Call, cluster: ClusterSubmission) -> None:
    hub, number = call.pool.hub, dags.named_in(cluster.ad)
    gone = hub.store.cluster(number) if number and number not in hub.core.queue.clusters else None
    if gone and gone.is_dag and gone.record.owner == call.caller.name:
        raise UserError(f"DAG {number} has left the queue, so it takes no more nodes")
    if max(proc.input_set for proc in cluster.procs) >= len(cluster.input_sets):
        raise UserError("a job names a set of inputs that its cluster does not have")
    if (
        any(inputs.software for inputs in cluster.input_sets)
        or len(cluster.software_set_of) not in (0, len(cluster.input_sets))
        or any(number >= len(cluster.software_sets) for number in cluster.software_set_of)
    ):
        raise UserError("a set of inputs has software that is not among its cluster's")
    brought = [*cluster.input_sets, *(Inputs(software=each) for each in cluster.software_sets)]
    for entry in {entry for inputs in brought for entry in inputs.stored()}:
        if not call.pool.files.has(call.caller.name, entry.sha256):
            raise UserError(f"{entry.name} has not been uploaded", fix="Submit again.")


async def _deliveries(call: Call) -> Deliveries:
    """Acknowledge what the shadow has dealt with, then wait for more."""
    hub, home = call.pool.hub, call.caller.home
    request = await call.body_alone(DeliveryRequest)
    deliveries: list[Delivery] = []

    def is_ours(job: JobId) -> bool:
        cluster = hub.core.queue.clusters.get(job.cluster)
        return cluster is not None and cluster.record.home == home

    def look() -> tuple[list[Delivery], list[LocalJob], list[int], asyncio.Event]:
        queue = hub.core.queue
        fresh = hub.store.deliveries(home, deliveries[-1].cursor if deliveries else request.after, queue)
        return (
            deliveries + fresh,
            local.jobs_for(queue, home),
            sorted(queue.open_clusters.get(home, ())),
            hub.next_news(home),
        )

    delivered = [each for each in request.delivered if is_ours(each[0])]
    hub.handle(ShadowReported(delivered, [each for each in request.failed if is_ours(each[0])], home))
    deadline = clock.steady() + request.seconds
    may_wait = True
    while True:
        deliveries, local_jobs, open_clusters, later_news = await hub.read_once_committed(look)
        queue = hub.core.queue
        cursor, told = queue.local_jobs_told.get(home, (0, []))
        # A shadow that asks from elsewhere has restarted, and knows nothing.
        is_news = local_jobs != (told if request.after == cursor else [])
        if _is_worth_a_round(queue, deliveries) or is_news or not open_clusters or not may_wait:
            queue.local_jobs_told[home] = deliveries[-1].cursor if deliveries else request.after, local_jobs
            enclosed = small_outputs(call, deliveries)
            return Deliveries(deliveries, open_clusters, local_jobs, restored_at(hub.store), enclosed)
        if deliveries:
            deadline = min(deadline, clock.steady() + _gathering_seconds(queue))
        if deliveries and hub.is_large:
            # Nearly every commit has news for it, and each look costs as much as a few events.
            await asyncio.sleep(_gathering_seconds(queue) / _LOOKS_WHILE_GATHERING)
            may_wait = clock.steady() < deadline and not hub.closing
        else:
            may_wait = await hub.wait_for(later_news, deadline)


def _gathering_seconds(queue: JobQueue) -> float:
    """Longer where many users have jobs running, since each round costs the manager too."""
    users = sum(map(bool, queue.cores_in_use.values()))
    return min(max(_GATHERING_SECONDS, users / _ROUNDS_A_SECOND), _LONGEST_GATHERING_SECONDS)


def _is_worth_a_round(queue: JobQueue, deliveries: list[Delivery]) -> bool:
    """Each costs the shadow several syncs, so events gather for a moment. But somebody awaits a cluster's end."""
    ended = Counter(each.job.cluster for each in deliveries if isinstance(each.event, Terminated | Aborted))
    is_an_end = any(not (it := queue.clusters.get(number)) or jobs >= len(it.jobs) for number, jobs in ended.items())
    return is_an_end or len(deliveries) >= _ENOUGH_FOR_A_ROUND


ROUTES = (
    Route("/v1/clusters/reserve", SUBMITTERS, _reserve),
    Route("/v1/clusters/give-back", SUBMITTERS, _give_back),
    Route("/v1/clusters/submit", SUBMITTERS, _submit),
    Route("/v1/deliveries", SUBMITTERS, _deliveries),
)
