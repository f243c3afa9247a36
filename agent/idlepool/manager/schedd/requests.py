"""What users and their shadows do to jobs."""

from idlepool.formats import userlog
from idlepool.manager.events import JobsSubmitted, ShadowReported, UserActed
from idlepool.manager.instructions import ForgetEvents, SaveCluster
from idlepool.manager.schedd import edits
from idlepool.manager.schedd.policy import Verdict
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Cluster, ClusterRecord, Job
from idlepool.manager.schedd.transitions import HOLD_FACTS, carry_out, carry_out_alone, fit_for_an_ad
from idlepool.protocol.channel import AdJson
from idlepool.protocol.ids import HoldCode, JobId, JobStatus, VacateCode

_COMMANDS = {
    "hold": ("hold", HoldCode.USER_REQUEST),
    "release": ("release", 0),
    "remove": ("rm", 0),
    "vacate": ("vacate", VacateCode.USER_VACATE_JOB),
    "edit": ("qedit", 0),
}
_SUBMITTED_ON_HOLD = Verdict("hold", "submitted on hold at user's request", HoldCode.SUBMITTED_ON_HOLD)


def submit(queue: JobQueue, event: JobsSubmitted, now: float) -> None:
    host = fit_for_an_ad(event.submission.host)
    submitted = userlog.Submitted(host)
    for given in event.submission.clusters:
        record = ClusterRecord(
            given.id,
            event.owner,
            event.home,
            int(now),
            len(given.procs),
            _without_hold(given.ad),
            given.input_sets,
            host,
            given.software_sets,
            given.software_set_of,
        )
        cluster = queue.clusters[given.id] = Cluster(record)
        queue.instruct(SaveCluster(record))
        held = [each.differences.get("JobStatus", given.ad.get("JobStatus")) == JobStatus.HELD for each in given.procs]
        is_held_whole = cluster.is_gang and any(held)
        for proc, details in enumerate(given.procs):
            job = cluster.jobs[proc] = Job(JobId(given.id, proc), _without_hold(details.differences), details.input_set)
            queue.log(job, submitted, now)
            if held[proc] or is_held_whole:
                carry_out_alone(queue, job, _SUBMITTED_ON_HOLD, now)
            queue.save(job)


def _without_hold(ad: AdJson) -> AdJson:
    """Why a job is held is the schedd's to say, or the reason would outlast a release."""
    return {name: value for name, value in ad.items() if name not in HOLD_FACTS}


def with_their_gangs(queue: JobQueue, jobs: list[Job]) -> list[Job]:
    """The jobs, and the other nodes of any that is part of a parallel job."""
    gangs = {job.id.cluster: cluster for job in jobs if (cluster := queue.cluster_of(job)).is_gang}
    nodes = (node for gang in gangs.values() for node in gang.jobs.values())
    return [*(job for job in jobs if job.id.cluster not in gangs), *nodes]


def applies(verb: str, job: Job) -> bool:
    if verb == "release":
        return job.status == JobStatus.HELD
    if verb == "hold":
        return not job.is_over and job.status != JobStatus.HELD
    if verb == "vacate" and job.provisional:
        return True  # to the other nodes
    if verb == "vacate":
        return job.status != JobStatus.IDLE and job.placement is not None and not job.placement.is_leaving
    return job.status != JobStatus.REMOVED


def act(queue: JobQueue, event: UserActed, now: float) -> None:
    command, code = _COMMANDS[event.verb]
    origin = f"via idlepool {command} (by user {event.user})"
    reason = f"{event.reason} (by user {event.user})" if event.reason else origin
    for job_id in event.jobs:
        job = queue.find(job_id)
        if job is None or not applies(event.verb, job):
            continue
        if event.verb == "edit":
            edits.apply(queue, job, event.changes, now)
        else:
            carry_out(queue, job, Verdict(event.verb, reason, code), now)
        queue.save(job)


def note_deliveries(queue: JobQueue, event: ShadowReported) -> None:
    for job_id, through in event.delivered:
        job = queue.find(job_id)
        if job and job.events_delivered < through <= job.events_logged:
            job.events_delivered = through
            job.facts.pop("DeliveryProblem", None)
            queue.instruct(ForgetEvents(job_id, through))
            queue.save(job)
    for job_id, problem in event.failed:
        job = queue.find(job_id)
        if job and not job.is_delivered and job.facts.get("DeliveryProblem") != problem:
            job.facts["DeliveryProblem"] = problem
            queue.save(job)
