"""Jobs, added up by batch."""

from collections.abc import Callable

from idlepool.classad import ClassAd
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Cluster, Job, batch_name_in
from idlepool.protocol.api import Batch, DagBatch
from idlepool.protocol.dag_progress import DagProgress
from idlepool.protocol.ids import JobStatus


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
        """A node counts in its DAG's batch if the DAG is among the jobs."""
        queue = self._queue
        chosen = {job.id.cluster for job in jobs}
        batches: dict[tuple[str, str | int], Batch] = {}
        counted: set[int] = set()
        for job in jobs:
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
            self._count(batch, job, is_dag=cluster.is_dag)
        return sorted(batches.values(), key=lambda batch: batch.first)

    def _dag(self, cluster: Cluster) -> DagBatch:
        job = cluster.jobs[0]
        ad = self._ad_of(job)
        return DagBatch(job.id, job.status, DagProgress.of(ad), str(ad.get("DAG_Absence", "")))

    def _count(self, batch: Batch, job: Job, *, is_dag: bool) -> None:
        state = job.status.name.lower()
        setattr(batch, state, getattr(batch, state) + 1)
        if batch.dag and not is_dag:
            batch.dag.node_jobs[state] = batch.dag.node_jobs.get(state, 0) + 1
        batch.first, batch.last = min(batch.first, job.id), max(batch.last, job.id)
        batch.total += 1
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


def _name(cluster: Cluster, job: Job) -> str:
    return batch_name_in(job.differences if "JobBatchName" in job.differences else cluster.record.ad)
