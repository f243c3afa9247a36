"""What users and their shadows do to jobs."""

from idlepool.formats import userlog
from idlepool.manager.events import JobsSubmitted, ShadowReported, UserActed
from idlepool.manager.instructions import ForgetEvents, SaveCluster
from idlepool.manager.schedd import attempts, dags, edits, memory
from idlepool.manager.schedd.policy import Verdict
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import ClusterRecord, Job
from idlepool.manager.schedd.sweep import Sweep
from idlepool.manager.schedd.transitions import (
    BY_A_PERSON,
    HOLD_FACTS,
    carry_out,
    carry_out_alone,
    catch_up_with_dag,
    fit_for_an_ad,
    pass_on,
)
from idlepool.protocol.channel import AdJson
from idlepool.protocol.ids import HoldCode, JobId, JobStatus, VacateCode

_COMMANDS = {
    "hold": ("hold", HoldCode.USER_REQUEST),
    "release": ("release", 0),
    "remove": ("rm", 0),
    "vacate": ("vacate", VacateCode.USER_VACATE_JOB),
    "expel": ("rm -forcex", 0),
    "edit": ("qedit", 0),
}
_SUBMITTED_ON_HOLD = Verdict("hold", "submitted on hold at user's request", HoldCode.SUBMITTED_ON_HOLD)


def submit(queue: JobQueue, event: JobsSubmitted, now: float) -> None:
    host = fit_for_an_ad(event.submission.host)
    submitted = userlog.Submitted(host)
    for given in event.submission.clusters:
        dag = dags.joined_by(queue, given.ad, event.owner)
        record = ClusterRecord(
            given.id,
            event.owner,
            event.home,
            int(now),
            len(given.procs),
            _as_kept(given.ad) | ({"DAGManJobId": dag} if dag else {}),
            given.input_sets,
            host,
            given.software_sets,
            given.software_set_of,
            dag,
        )
        cluster = queue.admit(record)
        queue.instruct(SaveCluster(record))
        if record.size > 1 and cluster.only_waits((sweep := Sweep.of(given.id, given.procs)).names):
            queue.admit_sweep(cluster, sweep, submitted, now)
            continue
        held = [each.differences.get("JobStatus", given.ad.get("JobStatus")) == JobStatus.HELD for each in given.procs]
        is_held_whole = cluster.is_gang and any(held)
        for proc, details in enumerate(given.procs):
            job = cluster.jobs[proc] = Job(JobId(given.id, proc), _as_kept(details.differences), details.input_set)
            queue.log(job, submitted, now)
            if held[proc] or is_held_whole:
                carry_out_alone(queue, job, _SUBMITTED_ON_HOLD, now)
            catch_up_with_dag(queue, job, now)
            memory.catch_up(queue, job, now)
            queue.save(job)


def _as_kept(ad: AdJson) -> AdJson:
    """Why a job is held is the schedd's to say, or the reason would outlast a release. So is whose node it is."""
    if ad.keys().isdisjoint(HOLD_FACTS) and "dagmanjobid" not in map(str.lower, ad):
        return ad
    return {name: value for name, value in ad.items() if name not in HOLD_FACTS and name.lower() != "dagmanjobid"}


def with_their_gangs(queue: JobQueue, jobs: list[Job]) -> list[Job]:
    """The jobs, and the other nodes of any that is part of a parallel job."""
    gangs = {job.id.cluster: cluster for job in jobs if (cluster := queue.cluster_of(job)).is_gang}
    nodes = (node for gang in gangs.values() for node in gang.jobs.values())
    return [*(job for job in jobs if job.id.cluster not in gangs), *nodes]


def reached(queue: JobQueue, jobs: list[Job], verb: str) -> list[JobId]:
    """The jobs that would change if `verb` were done to these."""
    found = []
    for job in jobs:
        if verb == "expel" and job.is_open_to(verb):
            found += [job, *dags.jobs_below(queue, job.id.cluster)]
        elif verb != "expel":
            found += [job] * _applies(queue, job, verb)
            if _applies(queue, job, verb) or verb == "release":
                found += [node for node, due in dags.followers(queue, job, verb) if due == verb]
    return list(dict.fromkeys(job.id for job in found))


def _applies(queue: JobQueue, job: Job, verb: str) -> bool:
    if verb == "edit" and queue.cluster_of(job).is_dag:
        return True  # A removed one's counts go on changing while it clears up.
    if verb == "hold" and job.status == JobStatus.HELD:
        return job.facts.get("HoldReasonCode") not in BY_A_PERSON  # Or its policy could still release it.
    return job.is_open_to(verb) or dags.is_second_removal(queue, job, verb)


def act(queue: JobQueue, event: UserActed, now: float) -> None:
    command, code = _COMMANDS[event.verb]
    origin = f"via idlepool {command} (by user {event.user})"
    reason = f"{event.reason} (by user {event.user})" if event.reason else origin
    # A DAG comes before its nodes. One that it has just changed is not changed again, which would count as twice.
    for job, status in [(job, job.status) for job in filter(None, map(queue.find, sorted(event.jobs)))]:
        if job.status != status or queue.find(job.id) is None:
            continue
        if event.verb == "expel":
            _expel(queue, job, reason, now)
        elif event.verb == "release" and not job.is_open_to("release"):
            pass_on(queue, job, Verdict("release", reason), now)
        elif _applies(queue, job, event.verb):
            if event.verb == "edit":
                edits.apply(queue, job, event.changes, now)
            else:
                carry_out(queue, job, Verdict(event.verb, reason, code), now)
            queue.save(job)


def _expel(queue: JobQueue, removed: Job, reason: str, now: float) -> None:
    """Waits no longer for the machine that has a removed job, nor for the home that has yet to hear of it."""
    if not removed.is_open_to("expel"):
        return
    for job in [*reversed(list(dags.jobs_below(queue, removed.id.cluster))), removed]:
        if not job.is_over:
            carry_out_alone(queue, job, Verdict("remove", reason), now)
        elif job.status == JobStatus.COMPLETED and not job.is_delivered:
            job.enter(JobStatus.REMOVED, now)
            job.facts["RemoveReason"] = reason
        job.is_owed_a_last_run = False
        job.facts["LeaveJobInQueue"] = False
        attempts.give_up_on(queue, job, now)
        job.events_delivered = job.events_logged
        queue.instruct(ForgetEvents(job.id, job.events_logged))
        queue.save(job)


def note_deliveries(queue: JobQueue, event: ShadowReported) -> None:
    for job_id, through in event.delivered:
        cluster = queue.clusters.get(job_id.cluster)
        if cluster and cluster.jobs.is_unmade(job_id.proc):
            if through == 1 and cluster.jobs.set_told(job_id.proc, is_told=True):
                queue.instruct(ForgetEvents(job_id, through))
        elif (job := queue.find(job_id)) and job.events_delivered < through <= job.events_logged:
            job.events_delivered = through
            queue.instruct(ForgetEvents(job_id, through))
            if job.facts.pop("DeliveryProblem", None) is not None or job.is_over:
                queue.save(job)
    for job_id, complaint in event.failed:
        job, problem = queue.find(job_id), fit_for_an_ad(complaint)
        if job and not job.is_delivered and job.facts.get("DeliveryProblem") != problem:
            job.facts["DeliveryProblem"] = problem
            queue.save(job)
