"""How a round of a parallel job ends. Its nodes are the jobs of one cluster, and they share one fate.

A node cannot tell whether it ended because a peer went, and its word may arrive long before the peer's. So its result
is provisional until every node has answered for itself: by ending of its own accord, or by being stopped for our reason
and not for one of its machine's. Any other end voids the round, which then counts for nothing.
"""

from idlepool.classad.limits import MAX_POLICY_STEPS
from idlepool.classad.metering import Meter
from idlepool.formats import userlog
from idlepool.manager.schedd import accounting, endings, memory, policy
from idlepool.manager.schedd.cluster import Cluster
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job, Placement, Provisional
from idlepool.manager.schedd.transitions import call_off, carry_out_alone, naming_node
from idlepool.protocol import channel
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import HoldCode, JobStatus, VacateCode

_GRACE_SECONDS = 5
_LONGEST_STOP_SECONDS = 60
"""A machine's policy may let a vacated job retire for hours."""
_STOP = ("node 0 has ended, and this node was still running, so it was stopped", int(VacateCode.JOB_REMOVED))
_OUTAGE_FELT_SECONDS = 30
_OUTAGE_NOTICED_SECONDS = 120
"""An outage is blamed for a failure if it ended no longer before it than the first, or came to light within this."""
_GRAVEST_FIRST = ("hold", "remove", "retry")


def end(queue: JobQueue, job: Job, run: Placement, outcome: channel.Outcome, at: float) -> None:
    """Of one node's run."""
    cluster = queue.cluster_of(job)
    outcome = outcome if run.cancelled else endings.as_understood(job, run, outcome)
    queue.unplace(job, run)
    if not run.cancelled and (result := _result_of(run, outcome, at)):
        job.provisional = result
        review(queue, cluster, at)
        return
    endings.conclude(queue, job, run, outcome, at)
    if not run.cancelled and job.status == JobStatus.IDLE:
        assert not isinstance(outcome, channel.Finished)
        code = VacateCode.STARTER_ERROR if isinstance(outcome, channel.Declined) else outcome.code
        if kills := job.facts.get("NumOutsideKills"):
            # Or a gang whose nodes kill each other would be excused afresh for each of them.
            for node in cluster.jobs.values():
                node.facts["NumOutsideKills"] = kills
        _void(queue, cluster, f"node {job.id.proc} left {run.machine_name} ({outcome.reason})", code, at)


def review(queue: JobQueue, cluster: Cluster, now: float) -> None:
    """Of a gang in which some node has a provisional result."""
    nodes = list(cluster.jobs.values())
    results = [(node, node.provisional) for node in nodes if node.provisional]
    if excuse := _excuse(cluster, results, now):
        _void(queue, cluster, excuse, VacateCode.RECONNECT_FAILED, now)
    elif len(results) == len(nodes):
        _accept(queue, cluster, results)
    elif (first := nodes[0].provisional) and not _waits_for_all(cluster):
        for node in nodes:
            _stop_when_due(queue, node, first.at, now)


def is_being_stopped(run: Placement) -> bool:
    return run.sent_away == _STOP and not run.cancelled


def _result_of(run: Placement, outcome: channel.Outcome, at: float) -> Provisional | None:
    match outcome:
        case channel.Finished() | channel.Faulted(code=HoldCode.TRANSFER_OUTPUT_ERROR):
            # An output may be missing because a peer went before it was written.
            return Provisional(run, outcome, at)
        case channel.Evicted(code=VacateCode.JOB_REMOVED) if is_being_stopped(run):
            return Provisional(run, channel.Finished(0, None, outcome.usage, Outputs()), at, was_stopped=True)
    return None


def _waits_for_all(cluster: Cluster) -> bool:
    wish = cluster.ad_of(cluster.jobs[0]).evaluate("ParallelShutdownPolicy", now=0)
    return isinstance(wish, str) and wish.upper() == "WAIT_FOR_ALL"


def _stop_when_due(queue: JobQueue, node: Job, ended_at: float, now: float) -> None:
    """A node that is still fetching its inputs, or already sending its outputs, is waited for."""
    run = node.placement
    if run is None or run.started_at is None or run.exited_at is not None:
        return
    waited = abs(now - max(ended_at, run.started_at))  # the clock may have been set back
    if is_being_stopped(run) and waited >= _GRACE_SECONDS + _LONGEST_STOP_SECONDS:
        queue.send(run, channel.Cancel(run.attempt))
    elif waited >= _GRACE_SECONDS and not run.is_leaving:
        run.sent_away = _STOP
        queue.send(run, channel.Vacate(run.attempt, *_STOP))
        queue.save(node)


def _excuse(cluster: Cluster, results: list[tuple[Job, Provisional]], now: float) -> str | None:
    """Why a failure may be no fault of the job's: a peer that is frozen or cut off looks dead to the rest."""
    failures = [result.at for node, result in results if _has_failed(cluster, node, result)]
    if not failures:
        return None
    first, last = min(failures), max(failures)
    for node in cluster.jobs.values():
        run = node.provisional.run if node.provisional else node.placement
        assert run is not None
        if node.placement and run.suspended_at is not None and run.suspended_at <= last:
            return f"a node failed while node {node.id.proc} was suspended on {run.machine_name}"
        away_at = now if run.is_lost else run.found_at
        if away_at is not None and first - _OUTAGE_FELT_SECONDS <= away_at <= last + _OUTAGE_NOTICED_SECONDS:
            return f"a node failed while node {node.id.proc} was out of touch on {run.machine_name}"
    return None


def _has_failed(cluster: Cluster, node: Job, result: Provisional) -> bool:
    success = node.differences.get("JobSuccessExitCode", cluster.record.ad.get("JobSuccessExitCode", 0))
    return isinstance(result.outcome, channel.Faulted) or result.outcome.exit_code not in (0, success)


def _void(queue: JobQueue, cluster: Cluster, why: str, code: int, now: float) -> None:
    reason = f"{why}, so the whole parallel job will run again"
    for node in cluster.jobs.values():
        run = node.provisional.run if node.provisional else node.placement
        if run and not run.cancelled:
            call_off(queue, node)
            endings.requeue(queue, node, run, channel.Evicted(reason, code, run.usage), now)
            memory.catch_up(queue, node, now)
            queue.save(node)


def _accept(queue: JobQueue, cluster: Cluster, results: list[tuple[Job, Provisional]]) -> None:
    """Each node that ended by itself has a say, and the gravest verdict goes for all."""
    usages, verdicts = [], []
    for node, result in results:
        node.provisional, outcome = None, result.outcome
        usages.append(accounting.close_run(node, result.run, outcome.usage, result.at, is_committed=True))
        if isinstance(outcome, channel.Faulted):
            verdicts.append((node, policy.Verdict("hold", outcome.reason, outcome.code, outcome.subcode)))
            continue
        endings.note_exit(queue, node, outcome, result.at)
        if result.was_stopped:
            queue.log(node, userlog.Remark(f"{_STOP[0].capitalize()}. It sends no outputs."), result.at)
        elif own := policy.on_exit(node, cluster.ad_of(node), Meter(result.at, MAX_POLICY_STEPS)):
            verdicts.append((node, own))
    gravest = min(verdicts, key=lambda each: _GRAVEST_FIRST.index(each[1].verb), default=None)
    verdict = naming_node(*gravest) if gravest else None
    for (node, result), usage in zip(results, usages, strict=True):
        if isinstance(result.outcome, channel.Finished):
            endings.leave(queue, node, result.run, result.outcome, verdict, usage, result.at)
        elif verdict:
            carry_out_alone(queue, node, verdict, result.at, result.outcome.outputs)
        node.forget_host()
        queue.save(node)
