"""Holds a batch whose first jobs all fail alike, before the rest are burnt. When in doubt, it lets the batch run."""

from idlepool.classad import ClassAd
from idlepool.manager.schedd import dags
from idlepool.manager.schedd.cluster import Cluster
from idlepool.manager.schedd.kin import FirstFailures
from idlepool.manager.schedd.policy import Verdict
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job, Placement
from idlepool.manager.schedd.transitions import carry_out
from idlepool.protocol import channel
from idlepool.protocol.ids import HoldCode, JobStatus

_ENOUGH_FAILURES = 5
_ENOUGH_ON_ONE_OF_SEVERAL_MACHINES = 25
_WORTH_HOLDING = 5
_MOST_WATCHED = 1000
_OWN_HANDLING = {"OnExitRemove": True, "OnExitHold": False, "PeriodicRelease": False, "JobMaxRetries": None}
"""Each with the value that means none."""


def note_ending(
    queue: JobQueue, job: Job, run: Placement, ending: channel.Finished | channel.Faulted, now: float
) -> None:
    cluster = queue.cluster_of(job)
    if (seen := cluster.kin.first_failures) is None or cluster.is_gang or cluster.is_dag:
        return
    manner = _manner_of_failure(cluster.ad_of(job), ending)
    is_too_few = cluster.record.size < _ENOUGH_FAILURES + _WORTH_HOLDING and not cluster.record.dag
    if manner is None or seen.manner not in ("", manner) or is_too_few or len(seen.jobs) >= _MOST_WATCHED:
        cluster.kin.first_failures = None
        return
    seen.manner = manner
    seen.jobs.add(job.id)
    seen.machines.add(run.machine)
    if _jobs_are_to_blame(queue, cluster, seen, run) and _count_as_failures(queue, cluster):
        cluster.kin.first_failures = None
        _hold_the_rest(queue, cluster, job, seen, now)


def _manner_of_failure(ad: ClassAd, ending: channel.Finished | channel.Faulted) -> str | None:
    """None for a success, and for a job that sees to its own failures."""
    if any(ad.get(name, default) is not default for name, default in _OWN_HANDLING.items()):
        return None
    if isinstance(ending, channel.Faulted):
        return f"hold code {ending.code}, subcode {ending.subcode}"
    if ending.signal is not None:
        return f"signal {ending.signal}"
    return None if ending.exit_code in (0, ad.get("JobSuccessExitCode")) else f"exit code {ending.exit_code}"


def _count_as_failures(queue: JobQueue, cluster: Cluster) -> bool:
    """A DAG may retry a node, or have a script that judges its exit code."""
    dag = dags.job_above(queue, cluster)
    failed = queue.cluster_of(dag).ad_of(dag).get("DAG_NodesFailed") if dag else None
    return not cluster.record.dag or (isinstance(failed, int) and failed >= _ENOUGH_FAILURES)


def _jobs_are_to_blame(queue: JobQueue, cluster: Cluster, seen: FirstFailures, run: Placement) -> bool:
    has_second_opinion = len(seen.machines) > 1 or len(queue.memory_of) <= 1 or run.is_local
    if len(seen.jobs) < (_ENOUGH_FAILURES if has_second_opinion else _ENOUGH_ON_ONE_OF_SEVERAL_MACHINES):
        return False
    # Failures come in sooner than successes do, so machines that are still at their first job have a say.
    undecided = sum(
        machine not in seen.machines and any(job.cluster in cluster.kin.clusters for job in jobs)
        for machine, jobs in queue.placed.items()
    )
    return undecided * 10 < len(seen.machines)


def _hold_the_rest(queue: JobQueue, cluster: Cluster, latest: Job, seen: FirstFailures, now: float) -> None:
    rest = [job for job in cluster.kin.jobs() if job.status == JobStatus.IDLE and job is not latest]
    if len(rest) < _WORTH_HOLDING:
        return
    number = cluster.record.dag or cluster.record.id
    these = "nodes of this kind" if cluster.record.dag else "jobs of this batch"
    evidence = "hold reason" if latest.status == JobStatus.HELD else "error file"
    reason = (
        f"The first {len(seen.jobs)} {these} all failed with {seen.manner}, so the rest have not been run. "
        f"See the {evidence} of job {latest.id}. Then `idlepool rm {number}` and submit again, "
        f"or `idlepool release {number}` to run them all as they are"
    )
    for job in rest:
        carry_out(queue, job, Verdict("hold", reason, HoldCode.SYSTEM_POLICY), now)
        queue.save(job)
