"""What users and their shadows do to jobs."""

from idlepool.formats import userlog
from idlepool.manager.events import JobsSubmitted, ShadowReported, UserActed
from idlepool.manager.instructions import ForgetEvents, SaveCluster, Send
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Cluster, ClusterRecord, Job
from idlepool.protocol.channel import AdJson, Cancel
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import HoldCode, JobId, JobStatus

_HOLD_FACTS = ("HoldReason", "HoldReasonCode", "HoldReasonSubCode")


def submit(queue: JobQueue, event: JobsSubmitted, now: float) -> None:
    submitted = userlog.Submitted(event.submission.host)
    for given in event.submission.clusters:
        record = ClusterRecord(
            given.id, event.owner, event.home, int(now), len(given.procs), _without_hold(given.ad), given.input_sets
        )
        cluster = queue.clusters[given.id] = Cluster(record)
        queue.instruct(SaveCluster(record))
        for proc, details in enumerate(given.procs):
            job = cluster.jobs[proc] = Job(JobId(given.id, proc), _without_hold(details.differences), details.input_set)
            queue.log(job, submitted, now)
            if details.differences.get("JobStatus", given.ad.get("JobStatus")) == JobStatus.HELD:
                hold(
                    queue, job, userlog.Held("submitted on hold at user's request", HoldCode.SUBMITTED_ON_HOLD, 0), now
                )
            queue.save(job)


def _without_hold(ad: AdJson) -> AdJson:
    """Why a job is held is the schedd's to say, or the reason would outlast a release."""
    return {name: value for name, value in ad.items() if name not in _HOLD_FACTS}


def applies(verb: str, job: Job) -> bool:
    if verb == "release":
        return job.status == JobStatus.HELD
    if verb == "hold":
        return not job.is_over and job.status != JobStatus.HELD
    return not job.is_over or (job.status == JobStatus.COMPLETED and "DeliveryProblem" in job.facts)


def act(queue: JobQueue, event: UserActed, now: float) -> None:
    for job_id in event.jobs:
        job = queue.find(job_id)
        if job is None or not applies(event.verb, job):
            continue
        if job.placement and not job.placement.cancelled:
            job.placement.cancelled = True
            queue.instruct(Send(job.placement.machine, Cancel(job.placement.attempt)))
        for name in _HOLD_FACTS:
            job.facts.pop(name, None)
        if event.verb == "hold":
            hold(queue, job, userlog.Held(f"via idlepool hold (by user {event.user})", HoldCode.USER_REQUEST, 0), now)
        elif event.verb == "release":
            job.status = JobStatus.IDLE
            queue.log(job, userlog.Released(f"via idlepool release (by user {event.user})"), now)
        else:
            _remove(queue, job, f"via idlepool rm (by user {event.user})", now)
        job.facts["EnteredCurrentStatus"] = int(now)
        queue.save(job)


def hold(queue: JobQueue, job: Job, held: userlog.Held, now: float, outputs: Outputs | None = None) -> None:
    job.status = JobStatus.HELD
    job.facts.update(zip(_HOLD_FACTS, (held.reason, int(held.code), held.subcode), strict=True))
    job.facts["EnteredCurrentStatus"] = int(now)
    queue.log(job, held, now, outputs)


def _remove(queue: JobQueue, job: Job, reason: str, now: float) -> None:
    # A completed job has its last event already; removing it only gives up on delivery.
    if job.status != JobStatus.COMPLETED:
        queue.log(job, userlog.Aborted(reason), now)
    job.status = JobStatus.REMOVED
    job.facts["RemoveReason"] = reason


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
