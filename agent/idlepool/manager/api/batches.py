"""Jobs, added up by batch."""

from collections.abc import Callable, Iterator

from idlepool.classad import ClassAd
from idlepool.manager.schedd.cluster import Cluster, batch_name_in
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job
from idlepool.protocol.api import Batch, DagBatch
from idlepool.protocol.dag_progress import DagProgress
from idlepool.protocol.ids import JobId, JobStatus


class Tally:
    def __init__(
        self,
        queue: JobQueue,
        may_manage: Callable[[str], bool],
        ad_of: Callable[[Job], ClassAd],
        idle_reason: Callable[[Job], str],
    ) -> None:
        self._queue, self._may_manage, self._ad_of, self._idle_reason = queue, may_manage, ad_of, idle_reason

    def of(self, jobs: list[Job]) -> list[Batch]:
        """A node counts in its DAG's batch if the DAG is among the jobs. An unmade job stands for all its like."""
        queue = self._queue
        runs = list(_runs(jobs))
        chosen = {run[0].id.cluster for run in runs}
        batches: dict[tuple[str, str | int], Batch] = {}
        counted: set[int] = set()
        for run in runs:
            job = run[0]
            head = cluster = queue.cluster_of(job)
            while head.record.dag in chosen:
                head = queue.clusters[head.record.dag or 0]
            record, name = cluster.record, _name(head, head.jobs[0] if head.is_dag else job)
            key = (record.owner, head.record.id if head.is_dag or not name else name)
            if (batch := batches.get(key)) is None:
                dag = self._dag(head) if head.is_dag else None
                batch = batches[key] = Batch(record.owner, name, record.queued_at, job.id, job.id, dag=dag)
            if record.id not in counted:
                counted.add(record.id)
                gone = 0 if batch.dag else record.size - len(cluster.jobs)
                batch.done += gone
                batch.total += gone
                batch.queued_at = min(batch.queued_at, record.queued_at)
            self._count(batch, run, cluster)
        return sorted(batches.values(), key=lambda batch: batch.first)

    def _dag(self, cluster: Cluster) -> DagBatch:
        job = cluster.jobs[0]
        ad = self._ad_of(job)
        return DagBatch(job.id, job.status, DagProgress.of(ad), str(ad.get("DAG_Absence", "")))

    def _count(self, batch: Batch, run: list[Job], cluster: Cluster) -> None:
        job, procs = run[0], [each.id.proc for each in run]
        if not all(map(cluster.jobs.made.__contains__, procs)):
            procs += cluster.jobs.unmade()[1:]
        state = job.status.name.lower()
        setattr(batch, state, getattr(batch, state) + len(procs))
        if batch.dag and not cluster.is_dag:
            batch.dag.node_jobs[state] = batch.dag.node_jobs.get(state, 0) + len(run)
        batch.first = min(batch.first, JobId(job.id.cluster, min(procs)))
        batch.last = max(batch.last, JobId(job.id.cluster, max(procs)))
        batch.total += len(procs)
        batch.done += job.is_over
        if job.status == JobStatus.IDLE and not batch.idle_reason:
            batch.idle_reason = self._idle_reason(job)
        if job.facts and self._may_manage(batch.owner):
            batch.hold_reason = batch.hold_reason or job.facts.get("HoldReason", "")
            batch.delivery_problem = batch.delivery_problem or job.facts.get("DeliveryProblem", "")
            batch.seconds_kept += job.seconds_kept
            batch.seconds_lost += job.facts.get("LostTime", 0)
            if not job.is_over and (warning := job.facts.get("LostWorkAdvice") or job.facts.get("CheckpointProblem")):
                batch.work_warning = batch.work_warning or f"Job {job.id}: {warning}"


def _runs(jobs: list[Job]) -> Iterator[list[Job]]:
    """Neighbours in a cluster that have only ever waited count alike. Every other job is a run of its own."""
    run: list[Job] = []
    open_to, idle = None, JobStatus.IDLE
    for job in jobs:
        is_plain = job.status == idle and not job.facts and "JobBatchName" not in job.differences
        if is_plain and job.id.cluster == open_to:
            run.append(job)
            continue
        if run:
            yield run
        run, open_to = [job], job.id.cluster if is_plain else None
    if run:
        yield run


def _name(cluster: Cluster, job: Job) -> str:
    return batch_name_in(job.differences if "JobBatchName" in job.differences else cluster.record.ad)
