"""Holding, releasing, removing and vacating a job, whoever asks for it. The caller saves the job."""

from idlepool.formats import userlog
from idlepool.manager.schedd import accounting, dags, lost_work
from idlepool.manager.schedd.policy import Verdict
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job
from idlepool.protocol.channel import Cancel, Vacate
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import HoldCode, JobStatus
from idlepool.text import printable

HOLD_FACTS = ("HoldReason", "HoldReasonCode", "HoldReasonSubCode")
_LONGEST_REASON = 2000
_DONE = {"hold": "held", "release": "released", "remove": "removed"}
BY_A_PERSON = (HoldCode.USER_REQUEST, HoldCode.SUBMITTED_ON_HOLD)


def fit_for_an_ad(reason: str) -> str:
    """A reason may quote the job's own text, and a fact that no ad can hold would break every view of the queue."""
    return printable(reason[:_LONGEST_REASON])


def carry_out(queue: JobQueue, job: Job, verdict: Verdict, now: float, outputs: Outputs | None = None) -> None:
    """What befalls one node of a parallel job befalls them all."""
    cluster = queue.cluster_of(job)
    peers = [node for node in cluster.jobs.values() if node is not job] if cluster.is_gang and not job.is_over else []
    if verdict.verb != "vacate" or job.placement:
        carry_out_alone(queue, job, verdict, now, outputs)
    is_the_nodes_doing = verdict.verb == "hold" and verdict.code not in BY_A_PERSON
    for peer in peers:
        if verdict.verb != "vacate" or (peer.placement and not peer.placement.is_leaving):
            carry_out_alone(queue, peer, naming_node(job, verdict) if is_the_nodes_doing else verdict, now)
            queue.save(peer)


def naming_node(node: Job, verdict: Verdict) -> Verdict:
    return verdict._replace(reason=f"Node {node.id.proc}: {verdict.reason}")


def call_off(queue: JobQueue, job: Job) -> None:
    """Nothing is to come of the job's run, whether it is under way or has left a provisional result."""
    if job.placement and not job.placement.cancelled:
        job.placement.cancelled = True
        queue.send(job.placement, Cancel(job.placement.attempt))
    if result := job.provisional:
        job.provisional = None
        result.run.usage = accounting.close_run(job, result.run, result.outcome.usage, result.at, is_committed=False)
        lost_work.note_cut_short(queue, job, result.run, result.at, is_evicted=False)
        job.forget_host()


def carry_out_alone(queue: JobQueue, job: Job, verdict: Verdict, now: float, outputs: Outputs | None = None) -> None:
    """Whatever its peers in a parallel job do. The nodes of a DAG do follow it."""
    pass_on(queue, job, verdict, now)
    if dags.is_second_removal(queue, job, verdict.verb):
        for each in (job, *dags.jobs_below(queue, job.id.cluster)):
            if queue.cluster_of(each).is_dag:
                each.is_removed_twice = True
                queue.save(each)
    else:
        _change(queue, job, verdict, now, outputs)


def pass_on(queue: JobQueue, dag: Job, verdict: Verdict, now: float) -> None:
    for node, verb in dags.followers(queue, dag, verdict.verb):
        _follow(queue, node, verb, f"DAG {dag.id.cluster} was {_DONE[verdict.verb]}: {verdict.reason}", now)
        queue.save(node)


def catch_up_with_dag(queue: JobQueue, node: Job, now: float) -> None:
    if verb := dags.missed_by(queue, node):
        _follow(queue, node, verb, f"DAG {queue.cluster_of(node).record.dag} was {_DONE[verb]}", now)


def _follow(queue: JobQueue, node: Job, verb: dags.Verb, reason: str, now: float) -> None:
    _change(queue, node, Verdict(verb, reason, HoldCode.USER_REQUEST if verb == "hold" else 0), now, None)
    node.is_held_with_dag = verb == "hold"


def _change(queue: JobQueue, job: Job, verdict: Verdict, now: float, outputs: Outputs | None) -> None:
    reason = fit_for_an_ad(verdict.reason)
    if verdict.verb == "vacate":
        assert job.placement is not None
        job.placement.sent_away = (reason, int(verdict.code))
        queue.send(job.placement, Vacate(job.placement.attempt, reason, verdict.code))
        return
    if verdict.verb == "remove" and queue.cluster_of(job).is_dag and not job.is_over:
        is_at_rest = job.placement is None or job.placement.cancelled
        job.is_owed_a_last_run = is_at_rest and "NumJobStarts" in job.facts
    call_off(queue, job)
    job.is_held_with_dag = False
    job.facts.update({f"Last{name}": job.facts.pop(name) for name in HOLD_FACTS if name in job.facts})
    if verdict.verb == "hold":
        _hold(queue, job, userlog.Held(reason, int(verdict.code), verdict.subcode), now, outputs)
    elif verdict.verb == "release":
        job.enter(JobStatus.IDLE, now)
        job.facts["ReleaseReason"] = reason
        queue.log(job, userlog.Released(reason), now)
    else:
        _remove(queue, job, reason, now, outputs)


def _hold(queue: JobQueue, job: Job, held: userlog.Held, now: float, outputs: Outputs | None) -> None:
    if job.status != JobStatus.HELD:
        job.count("NumHolds")
        queue.log(job, held, now, outputs)
    job.enter(JobStatus.HELD, now)
    job.facts.update(zip(HOLD_FACTS, (held.reason, held.code, held.subcode), strict=True))


def _remove(queue: JobQueue, job: Job, reason: str, now: float, outputs: Outputs | None) -> None:
    # A completed job has its last event already. Removing it lets it leave the queue, or gives up on delivery.
    if job.status != JobStatus.COMPLETED:
        queue.log(job, userlog.Aborted(reason), now, outputs)
    elif "DeliveryProblem" not in job.facts:
        job.facts["LeaveJobInQueue"] = False
        return
    queue.keep(job, [])
    job.enter(JobStatus.REMOVED, now)
    job.facts["RemoveReason"] = reason
