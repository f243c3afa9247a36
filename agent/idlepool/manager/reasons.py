"""Why a job is where it is, in the words of the functions that do the matching."""

from collections import defaultdict

from msgspec.structs import replace

from idlepool.classad import ClassAd
from idlepool.clock import Instant
from idlepool.manager.accountant import account_of
from idlepool.manager.collector import Machine
from idlepool.manager.core import ManagerCore
from idlepool.manager.effort import MOST_STEPS_OF_A_LOOK, STEPS_OF_A_PASS, Look
from idlepool.manager.fit import TOO_COSTLY, Applicant, awaits_build, suits_with_owner_away
from idlepool.manager.gang_reasons import lasting_shortage, why_gang_waits
from idlepool.manager.misses import Misses
from idlepool.manager.negotiator import why_waiting
from idlepool.manager.overflow import words
from idlepool.manager.schedd import gangs
from idlepool.manager.schedd.cluster import Cluster
from idlepool.manager.schedd.records import Job
from idlepool.manager.survey import Survey
from idlepool.protocol.ad_limits import is_expression
from idlepool.protocol.dag_progress import DagProgress
from idlepool.protocol.fairness import Explanation, Prospects, Verdict
from idlepool.protocol.ids import JobStatus
from idlepool.text import count_of

_MOST_NODES_WEIGHED = 1024
_STEPS_TO_COUNT_A_GROUP = 10
_OUT_OF_STORAGE = (
    "you are past your quota of storage, so no more of your jobs start until your results have come home;"
    " see `idlepool quota`"
)


def idle_reason(core: ManagerCore, job: Job, now: Instant, look: Look | None = None) -> str:
    """The short form, for a job that waits for a machine."""
    return surveyed_reason(core, Survey(core, job, now, look or Look()), now)


def surveyed_reason(core: ManagerCore, survey: Survey, now: Instant) -> str:
    job, look = survey.job, survey.look
    reason = _idle_reason(core, survey, now) + words.why_not_forwarded(core.overflow, job, now, look)
    return TOO_COSTLY if look.is_spent else reason


def long_look() -> Look:
    """An explanation puts a job to each machine several times."""
    return Look(2 * MOST_STEPS_OF_A_LOOK)


def _idle_reason(core: ManagerCore, survey: Survey, now: Instant) -> str:
    job = survey.job
    if (cluster := core.queue.cluster_of(job)).record.owner in core.queue.waiting.out_of_storage:
        return _OUT_OF_STORAGE
    if cluster.is_gang and core.collector.machines:
        return why_gang_waits(core, cluster, now, survey.look)
    if limited := core.ledger.limits.obstacle(survey.applicant.ad):
        return limited
    if (kept := core.reservations.matches) and kept[0].job is job:
        _, machine, claim = kept[0]
        cores = f"{machine.reserved.cpus if machine.reserved else 0} of the {claim.cpus} cores"
        return f"{machine.name} is keeping room for it as other jobs end, and so far has {cores} that it needs"
    reason = why_waiting(core.queue, job, core.collector.machines.values(), survey.obstacle_on)
    offline = core.roster.offline(core.collector.machines)
    if fitting := sum(map(survey.fits, offline)):
        return f"{reason}; {count_of(fitting, 'machine')}: would fit, but offline"
    return reason


def explain(core: ManagerCore, job: Job, now: Instant, survey: Survey | None = None) -> Explanation:
    if core.queue.waiting.group_of(job.id) is None:
        return Explanation(job.id, situation(core, job))
    survey = survey or Survey(core, job, now, long_look())
    summary = f"is waiting: {surveyed_reason(core, survey, now)}{words.which_jobs_go(core.overflow, job, now)}"
    look, machines = survey.look, known_machines(core)
    names: defaultdict[tuple[bool, str], list[str]] = defaultdict(list)
    for machine in machines:
        names[survey.fits(machine), survey.obstacle_on(machine)].append(machine.name)
    verdicts = [Verdict(obstacle, sorted(each), fits) for (fits, obstacle), each in names.items()]
    verdicts.sort(key=lambda verdict: (not verdict.passing, -len(verdict.machines)))
    analysis = survey.misses.analysis([machine for machine in machines if not survey.fits(machine)])
    suitable = list(filter(survey.fits, machines))
    if look.is_spent:
        return Explanation(job.id, summary)
    line = _line(core, job, suitable, now, look) if suitable else []
    return Explanation(job.id, summary, 1, verdicts, *analysis, line)


def situation(core: ManagerCore, job: Job) -> str:
    """Of a job in the queue that is not waiting for a machine."""
    cluster, placement = core.queue.cluster_of(job), job.placement
    # This may be asked of each job of a sweep, and their own expressions would take long to parse.
    constants = {name: value for name, value in job.differences.items() if not is_expression(value)}
    ad = cluster.ad_of(job if cluster.is_dag else replace(job, differences=constants))
    if cluster.is_dag and placement and job.status in (JobStatus.RUNNING, JobStatus.REMOVED):
        progress = DagProgress.of(ad)
        doing = "was removed, and has yet to clear up after" if job.is_over else "is running"
        return f"{doing} {progress.file}: {progress.under_way()}"
    left_there = words.left_there(core.overflow, placement)
    if job.is_over:
        awaited = "its results wait for the computer that submitted it" if not job.is_delivered else ""
        return "; ".join(filter(None, (ending(ad), job.facts.get("DeliveryProblem") or awaited))) + left_there
    if job.status == JobStatus.HELD:
        return f"is held: {ad.get('HoldReason')}; `idlepool release {job.id}` lets it go on{left_there}"
    if placement and placement.remote:
        return words.whereabouts(core.overflow, job, placement)
    if placement and placement.is_local:
        return f"{'is running on' if job.status == JobStatus.RUNNING else 'waits for'} the computer that submitted it"
    if job.provisional:
        return f"has ended on {job.provisional.run.machine_name}; its result counts once the other nodes have ended too"
    if placement is None:
        return "is waiting"
    name, machine = placement.machine_name, core.collector.machines.get(placement.machine)
    if gangs.is_being_stopped(placement):
        return f"is being stopped on {name}, since node 0 has ended"
    if placement.is_leaving:
        return f"is being stopped on {name}, and will run again"
    if machine is None:
        return f"was running on {name}, which has lost touch; the job moves on if that lasts a lease"
    if job.status == JobStatus.SUSPENDED:
        return f"is suspended on {name}: {machine.advert.ad.get('Reason') or 'its policy has paused the job'}"
    doing = "is running" if placement.started_at is not None else "is starting"
    earlier = f" (its last run ended early: {ad['VacateReason']})" if "VacateReason" in ad else ""
    if awaits_build(core.queue, job, machine):
        return f"{doing} on {name}, which must first fetch and build its software{earlier}"
    return f"{doing} on {name}{earlier}"


def ending(ad: ClassAd) -> str:
    if "DAG_File" in ad and ad["JobStatus"] == JobStatus.COMPLETED:
        return DagProgress.of(ad).ending(ad.get("ExitCode"))
    if ad["JobStatus"] == JobStatus.REMOVED:
        return f"was removed: {ad.get('RemoveReason')}"
    where = f" on {ad['LastRemoteHost']}" if "LastRemoteHost" in ad else ""
    if ad.get("ExitBySignal"):
        return f"was killed by signal {ad.get('ExitSignal')}{where}"
    return f"finished with exit code {ad.get('ExitCode')}{where}"


def prospects(core: ManagerCore, cluster: Cluster, sample: Job, now: Instant) -> Prospects:
    job, machines = Applicant.of(cluster, sample, long_look()), known_machines(core)
    found = _prospects(core, job, sample, machines, now)
    return Prospects(0, len(machines), f"Nothing can be said: {TOO_COSTLY}.") if job.look.is_spent else found


def _prospects(core: ManagerCore, job: Applicant, sample: Job, machines: list[Machine], now: Instant) -> Prospects:
    cluster = job.cluster
    if cluster.is_local(sample):
        return Prospects(1, len(machines), "It runs on this computer.")
    if not machines:
        return Prospects(0, 0, "The pool has no machines yet, so it will wait for one.")
    suitable = [machine for machine in machines if suits_with_owner_away(job, machine, now.wall)]
    # The sample stands only for the nodes of its own machine_count.
    if cluster.is_gang and type(nodes := job.ad.get("MaxHosts")) is int and 0 < nodes <= _MOST_NODES_WEIGHED:
        alike = [[sample] * nodes]
        if shortage := lasting_shortage(core.queue, cluster, alike, machines, now, job.look):
            return Prospects(0, len(machines), f"It needs {count_of(nodes, 'slot')} at once, but {shortage}.")
    pool = f"of the pool's {count_of(len(machines), 'machine')}"
    if suitable:
        available = sum(machine.is_available for machine in suitable)
        sentence = f"It can run on {len(suitable)} {pool} ({available or 'none'} available now)."
        if limited := core.ledger.limits.obstacle(job.ad):
            sentence += f" It must wait: {limited}."
        return Prospects(len(suitable), len(machines), sentence)
    clauses, nearest = Misses(job, now.wall).analysis(machines)
    why = "; ".join(f"{clause.text} rules out {clause.rules_out}" for clause in clauses[:3])
    return Prospects(0, len(machines), f"It can run on none {pool}: {why}. The nearest miss is {nearest}.")


def known_machines(core: ManagerCore) -> list[Machine]:
    return [*core.collector.machines.values(), *core.roster.offline(core.collector.machines)]


def _line(core: ManagerCore, job: Job, suitable: list[Machine], now: Instant, look: Look) -> list[str]:
    """Who wants the same machines, in the order in which they would be served now.

    Once enough has been spent on finding out, the rest are taken to.
    """
    queue, accountant = core.queue, core.ledger.accountant
    mine, own_group = account_of(queue.cluster_of(job), job), queue.waiting.group_of(job.id)
    assert own_group is not None
    waiting, ahead = {mine: 0}, 0
    is_rival: dict[object, bool] = {}
    left = STEPS_OF_A_PASS
    for group in queue.waiting.groups:
        if (likeness := queue.waiting.likeness_of(group)) not in is_rival and left > 0:
            rival = Applicant.of(group.cluster, group.first(), Look(left))
            suits = any(suits_with_owner_away(rival, machine, now.wall) for machine in suitable)
            is_rival[likeness] = suits or rival.look.is_spent
            left -= rival.look.steps
        if not is_rival.get(likeness, True):
            continue
        account = group.account
        waiting[account] = waiting.get(account, 0) + len(group.procs)
        if account == mine:
            place, own_place = (-group.priority, group.cluster.record.id), (-own_group.priority, job.id.cluster)
            ahead += (
                sum(map(job.id.proc.__gt__, group.procs))
                if place == own_place
                else len(group.procs) * (place < own_place)
            )
    # So that a caller who asks about many jobs sees what it has all cost.
    look.steps += STEPS_OF_A_PASS - left + _STEPS_TO_COUNT_A_GROUP * len(queue.waiting.groups)
    turns, shares = accountant.turns(waiting), accountant.shares(waiting)
    return [
        f"{name}: {count_of(waiting[name], 'job')} waiting, {count_of(accountant.cores[name], 'core')} in use,"
        f" a share of {shares[name]:.0%}" + (f"; this job is number {ahead + 1} of these" if name == mine else "")
        for name in sorted(waiting, key=turns.__getitem__)
    ]
