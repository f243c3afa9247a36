"""What users and the administrator are told of overflow."""

from idlepool.classad.limits import MAX_POLICY_STEPS
from idlepool.classad.metering import Meter
from idlepool.clock import Instant
from idlepool.manager.overflow import runs
from idlepool.manager.overflow.core import Overflow
from idlepool.manager.overflow.fitness import Stays, shipment_of
from idlepool.manager.schedd.records import Job, Placement
from idlepool.protocol.ids import JobStatus
from idlepool.protocol.overflow import Forwarded, Standing
from idlepool.text import count_of, rough_duration

_MOST_WARNINGS = 5
_UNCONFINED = "This kernel has no Landlock, so a hostile schedd could write to any file of the manager's account."
OUT_OF_TOUCH = "that pool cannot be reached; the job stays there until it can be, so that it does not run twice"


def why_not_forwarded(overflow: Overflow, job: Job, now: Instant, look: Meter) -> str:
    """To follow the reason that a job waits. Empty unless the administrator's expression is true of it."""
    if not (overflow.setting and overflow.setting.is_on):
        return ""
    rule, meter = overflow.setting.rule, Meter(now.wall, MAX_POLICY_STEPS)
    try:
        if not overflow.is_meant(job, meter):
            return ""
        shipment_of(overflow.queue.cluster_of(job), job, meter)
    except Stays as stays:
        return f"; it cannot go to {rule.schedd}: {stays}"
    finally:
        look.steps += meter.steps
    if overflow.link.is_up is False:
        return f"; it would go to {rule.schedd}, which cannot be reached: {overflow.link.trouble}"
    if rest := overflow.rest_of(job, now):
        again = rough_duration(rest.until - now.steady)
        return f"; its batch is offered to {rule.schedd} again in {again}, since {rest.reason}"
    if len(overflow.queue.forwarded) >= rule.most:
        return f"; it waits its turn to go to {rule.schedd}, which may have {count_of(rule.most, 'job')} at once"
    return f"; it is about to go to {rule.schedd}"


def which_jobs_go(overflow: Overflow, job: Job, now: Instant) -> str:
    """For `why`, of a job that is not among them."""
    setting = overflow.setting
    if setting is None or not setting.is_on or overflow.is_meant(job, Meter(now.wall, MAX_POLICY_STEPS)):
        return ""
    return f"; a job goes to {setting.rule.schedd} only when {setting.rule.when}"


def whereabouts(overflow: Overflow, job: Job, run: Placement) -> str:
    """To follow "Job 1.0", or "it"."""
    cluster, sighting = runs.remote_of(run).cluster, overflow.sightings.get(run.attempt)
    if cluster is None:
        return f"is being forwarded to {run.machine_name}"
    where = f"{run.machine_name} as {cluster}.0"
    if overflow.link.is_up is False:
        return f"was forwarded to {where}, but {OUT_OF_TOUCH} ({overflow.link.trouble})"
    if sighting and sighting.job.status == JobStatus.COMPLETED and not run.cancelled:
        trouble = f"could not be fetched yet: {sighting.failed_fetch.reason}" if sighting.failed_fetch else ""
        return f"has ended on {where}, and its result {trouble or 'is being fetched'}"
    if runs.is_withdrawn(run):
        return f"is being taken back from {run.machine_name}"
    if job.status == JobStatus.IDLE:
        return f"was forwarded to {where}, and waits for a machine there"
    return f"is {job.status.name.lower()} on {where}"


def left_there(overflow: Overflow, run: Placement | None) -> str:
    """To follow the words that a job is held or removed."""
    if not (run and run.remote and overflow.link.is_up is False):
        return ""
    return f"; it cannot be stopped on {run.machine_name} until that can be reached ({overflow.link.trouble})"


def standing(overflow: Overflow, now: Instant) -> Standing:
    if overflow.setting is None:
        return Standing(is_on=False, rule=None)
    jobs: dict[str, Forwarded] = {}
    for job, run in overflow.forwarded():
        owner = overflow.queue.cluster_of(job).record.owner
        counts = jobs.setdefault(owner, Forwarded(owner))
        state = "leaving" if runs.is_withdrawn(run) else "waiting" if run.started_at is None else "running"
        setattr(counts, state, getattr(counts, state) + 1)
    link, seen = overflow.link, overflow.sightings.values()
    setbacks = [f"Lately, {rest.reason}" for rest in overflow.resting.values() if rest.until > now.steady]
    setbacks += [f"A result could not be fetched: {each.failed_fetch.reason}" for each in seen if each.failed_fetch]
    warnings = [_UNCONFINED] * (not link.is_confined) + list(dict.fromkeys(setbacks))[:_MOST_WARNINGS]
    setting, by_user = overflow.setting, [jobs[name] for name in sorted(jobs)]
    return Standing(setting.is_on, setting.rule, link.is_up, link.since, link.trouble, warnings, by_user)
