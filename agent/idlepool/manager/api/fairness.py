"""Routes for shares, reasons and draining."""

import logging
from difflib import get_close_matches
from itertools import chain

from idlepool import clock
from idlepool.classad import ClassAd
from idlepool.errors import UserError
from idlepool.manager import dag_reasons, reasons
from idlepool.manager.accountant import NICE_PREFIX
from idlepool.manager.api.pausing import surveyed
from idlepool.manager.api.routing import SUBMITTERS, Call, Route
from idlepool.manager.core import ManagerCore
from idlepool.manager.effort import MOST_STEPS_OF_A_LOOK
from idlepool.manager.events import DrainOrdered, SharesAdjusted
from idlepool.manager.pruning import refuse_if_pruned
from idlepool.manager.schedd import dags
from idlepool.manager.schedd.cluster import Cluster
from idlepool.manager.schedd.records import ClusterRecord, Job
from idlepool.manager.schedd.store import QueueStore
from idlepool.manager.survey import Survey
from idlepool.protocol import fairness
from idlepool.protocol.ad_limits import Bulk
from idlepool.protocol.api import Refusal, Role
from idlepool.protocol.channel import AdJson
from idlepool.protocol.fairness import Explanation, Limit, Share, Shares
from idlepool.protocol.https import Refused
from idlepool.protocol.ids import JobId, JobPattern
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.names import checked_name

log = logging.getLogger(__name__)

_MOST_SITUATIONS = 20
_MOST_FROM_HISTORY = 10_000
_MOST_NODES_FROM_HISTORY = 2000


async def _prospects(call: Call) -> fairness.Prospects:
    ad, now = await call.body(AdJson), clock.now()
    Bulk().plus(ad).check("the job's ad")
    cluster = Cluster(ClusterRecord(0, call.caller.name, call.caller.home, int(now.wall), 1, ad, [Inputs()]))
    return reasons.prospects(call.pool.hub.core, cluster, Job(JobId(0, 0), {}, 0), now)


async def _why(call: Call) -> list[Explanation]:
    """One explanation for each situation that the jobs are in. A cluster's history counts once its queue is empty."""
    pattern = await call.body(JobPattern)
    hub, store = call.pool.hub, call.pool.hub.store
    owner = store.owner_of(pattern.cluster)
    if owner not in (None, call.caller.name) and call.caller.role is not Role.ADMIN:
        raise Refused(403, Refusal(f"job {pattern} is {owner}'s, so only they or an administrator may ask that"))
    first = next(hub.core.queue.matching(pattern), None)
    survey = await surveyed(hub, first, reasons.long_look(), in_full=True) if first else None
    found = _in_the_queue(hub.core, pattern, clock.now(), survey) or _in_the_history(store, pattern)
    if not found:
        refuse_if_pruned(store, pattern)
        raise UserError(f"there is no job {pattern}", fix="`idlepool q` and `idlepool history` list yours.")
    return found[:_MOST_SITUATIONS]


def _in_the_queue(
    core: ManagerCore, pattern: JobPattern, now: clock.Instant, ready: Survey | None
) -> list[Explanation]:
    """A DAG comes first, and then its nodes."""
    queue, whole = core.queue, core.queue.clusters.get(pattern.cluster) if pattern.proc is None else None
    jobs = whole.jobs.in_brief() if whole else list(queue.matching(pattern))
    if not jobs:
        return []
    # Counted first, since explaining one job may make another.
    unmade = whole.jobs.unmade() if whole else []
    others_like = {JobId(pattern.cluster, unmade[0]): len(unmade) - 1} if unmade else {}
    found: dict[object, Explanation] = {}
    steps = 0
    for job in chain(jobs, dags.jobs_below(queue, pattern.cluster)):
        group = queue.waiting.group_of(job.id)
        situation = queue.waiting.likeness_of(group) if group else _without_its_numbers(core, job)
        others = others_like.get(job.id, 0)
        if situation in found:
            found[situation].alike += 1 + others
        elif len(found) < _MOST_SITUATIONS and (group is None or steps < MOST_STEPS_OF_A_LOOK):
            survey = ready if ready and ready.job is job else None
            if group and not survey:
                survey = Survey(core, job, now, reasons.long_look())
            found[situation] = reasons.explain(core, job, now, survey)
            found[situation].alike += others
            steps += survey.look.steps if survey else 0
            found[situation].node = _node_name(queue.cluster_of(job).shared_ad)
    explanations = list(found.values())
    explanations[0].absence = dag_reasons.absence(core, queue.cluster_of(jobs[0]), now)
    return explanations


def _without_its_numbers(core: ManagerCore, job: Job) -> str:
    """Its situation, as it is for like jobs."""
    there = job.placement and job.placement.remote and job.placement.remote.cluster
    return reasons.situation(core, job).replace(f" as {there}.0", "").replace(str(job.id), "")


def _in_the_history(store: QueueStore, pattern: JobPattern) -> list[Explanation]:
    """Of a DAG's nodes, only those whose last try went wrong."""
    found: dict[str, Explanation] = {}
    ads = list(store.history(pattern, None, _MOST_FROM_HISTORY))
    if ads and "DAG_File" in ads[0] and ads[0].get("ExitCode") != 0:
        last_tries: dict[object, object] = {}
        for ad in store.history(pattern, None, _MOST_NODES_FROM_HISTORY, with_nodes=True):
            last_try = last_tries.setdefault((ad.get("DAGManJobId"), _node_name(ad)), ad["ClusterId"])
            if ad["ClusterId"] == last_try != pattern.cluster and ad.get("ExitCode") != 0:
                ads.append(ad)
    for ad in ads:
        ending = reasons.ending(ad)
        found.setdefault(ending, Explanation(_id_in(ad), ending, alike=0, node=_node_name(ad))).alike += 1
    return list(found.values())


def _node_name(ad: ClassAd) -> str:
    return str(ad.get("DAGNodeName", "")) if "DAGManJobId" in ad else ""


def _id_in(ad: ClassAd) -> JobId:
    return JobId(int(str(ad["ClusterId"])), int(str(ad["ProcId"])))


async def _shares(call: Call) -> Shares:
    await call.body(type(None))
    ledger = call.pool.hub.core.ledger
    accountant, idle = ledger.accountant, ledger.idle_jobs()
    accountant.advance(clock.steady())
    parts = accountant.shares(idle + accountant.cores)
    users = [
        Share(
            name,
            each.effective,
            each.real,
            each.factor,
            accountant.cores[name],
            each.core_seconds,
            idle[name],
            parts.get(name, 0),
        )
        for name, each in accountant.accounts.items()
    ]
    limits = [Limit(name, most, ledger.limits.in_use(name)) for name, most in sorted(ledger.limits.most.items())]
    return Shares(accountant.half_life, sorted(users, key=lambda user: (user.priority, user.name)), limits)


async def _adjust(call: Call) -> None:
    changes, hub = (await call.body(fairness.Adjustments)).changes, call.pool.hub
    for change in changes:
        if isinstance(change, fairness.SetLimit):
            checked_name(change.name)
        elif not isinstance(change, fairness.SetHalfLife) and change.user not in hub.core.ledger.accountant.accounts:
            users = call.pool.enrolments.user_names()
            if change.user.removeprefix(NICE_PREFIX) not in users:
                raise _unknown("user", change.user, users, "`idlepool invite --user NAME` adds one.")
    hub.handle(SharesAdjusted(changes))
    hub.commit()
    deeds = list(map(_in_words, changes))
    for deed in deeds:
        call.record("userprio", deed)
    log.info("%s changed the shares: %s", call.caller.name, "; ".join(deeds))


def _in_words(change: fairness.Adjustment) -> str:
    match change:
        case fairness.SetFactor(user, factor):
            return f"{user}: factor {factor:.12g}"
        case fairness.ResetUsage(user):
            return f"{user}: usage reset"
        case fairness.SetHalfLife(seconds):
            return f"half-life {seconds:.12g} s"
        case fairness.SetLimit(name, most):
            return f"limit {name}: {'none' if most is None else most}"


async def _drain(call: Call) -> int:
    request, hub = await call.body(fairness.DrainRequest), call.pool.hub
    connected = hub.core.collector.machines
    # Of namesakes, the one that is connected is meant, or else the last that was.
    entries = sorted(hub.core.roster.entries.items(), key=lambda each: (each[0] in connected, each[1].seen_at))
    ids = {entry.name: machine for machine, entry in entries}
    machine = request.machine if request.machine in hub.core.roster.entries else ids.get(request.machine)
    if machine is None:
        raise _unknown("machine", request.machine, list(ids), "`idlepool status` lists them.")
    name = hub.core.roster.entries[machine].name
    order = DrainOrdered(machine, call.caller.name, "cancel" if request.cancel else "now" if request.now else "gently")
    hub.handle(order)
    hub.commit()
    call.record("drain", f"{name} ({machine}): {order.how}")
    log.info("%s ordered a drain of %s: %s", order.by, name, order.how)
    return len(hub.core.queue.placed.get(machine, ()))


def _unknown(kind: str, name: str, known: list[str], otherwise: str) -> UserError:
    meant = get_close_matches(name[:80], known, 1)
    return UserError(f"the pool has no {kind} {name[:80]!r}", fix=f"Did you mean {meant[0]}?" if meant else otherwise)


ROUTES = (
    Route("/v1/prospects", SUBMITTERS, _prospects),
    Route("/v1/why", SUBMITTERS, _why),
    Route("/v1/shares", SUBMITTERS, _shares),
    Route("/v1/shares/adjust", (Role.ADMIN,), _adjust),
    Route("/v1/machines/drain", (Role.ADMIN,), _drain),
)
