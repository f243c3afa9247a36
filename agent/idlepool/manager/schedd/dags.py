"""A DAG is one job, which its home's shadow runs. What is done to that job is done to its nodes' jobs too."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from idlepool.manager.schedd.cluster import Cluster
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job
from idlepool.protocol.channel import AdJson
from idlepool.protocol.ids import JobId, JobStatus

Verb = Literal["hold", "release", "remove"]
_VERBS: tuple[Verb, ...] = ("hold", "release", "remove")


class Follower(NamedTuple):
    node: Job
    verb: Verb


def named_in(ad: AdJson) -> int | None:
    return number if type(number := ad.get("DAGManJobId")) is int and 0 < number <= 1 << 53 else None


def joined_by(queue: JobQueue, ad: AdJson, owner: str) -> int | None:
    """The DAG of which a new cluster is a node. Nobody can add to another's."""
    dag = queue.clusters.get(named_in(ad) or 0)
    return dag.record.id if dag and dag.is_dag and dag.record.owner == owner else None


def job_above(queue: JobQueue, cluster: Cluster) -> Job | None:
    return queue.find(JobId(cluster.record.dag, 0)) if cluster.record.dag else None


def outermost(queue: JobQueue, cluster: Cluster) -> Cluster:
    """The DAG that a person submitted, as far as it is still in the queue, or else the cluster itself."""
    while above := queue.clusters.get(cluster.record.dag or 0):
        cluster = above
    return cluster


def clusters_below(queue: JobQueue, dag: int) -> Iterator[Cluster]:
    """Those of nested DAGs too. The DAG's own job may have left the queue."""
    pending = [dag]
    while pending:
        for number, cluster in queue.nodes.get(pending.pop(), {}).items():
            pending.append(number)
            yield cluster


def jobs_below(queue: JobQueue, dag: int) -> Iterator[Job]:
    return (job for cluster in clusters_below(queue, dag) for job in cluster.jobs.values())


def is_second_removal(queue: JobQueue, job: Job, verb: str) -> bool:
    is_open = job.status == JobStatus.REMOVED and not job.is_removed_twice
    return verb == "remove" and is_open and queue.cluster_of(job).is_dag


def followers(queue: JobQueue, job: Job, verb: str) -> list[Follower]:
    """What is to be done to which other jobs, if `verb` is now done to this one."""
    first = next((each for each in _VERBS if each == verb), None)
    if first is None or job.id.cluster not in queue.nodes:
        return []
    # A second removal takes the final node, and a release of a DAG that is not held frees the nodes that are.
    takes_all = job.status == JobStatus.REMOVED if verb == "remove" else job.status != JobStatus.HELD
    found = []
    pending = [(job.id.cluster, first)]
    while pending:
        dag, done = pending.pop()
        for number, cluster in queue.nodes.get(dag, {}).items():
            # The final node is there to clear up after a removal.
            due: Verb = "release" if done == "remove" and cluster.is_final_node and not takes_all else done
            for node in cluster.jobs.values():
                if due == "release" and not (takes_all or node.is_held_with_dag):
                    continue
                if node.is_open_to(due):
                    found.append(Follower(node, due))
                if cluster.is_dag:
                    pending.append((number, due))
    return found


def missed_by(queue: JobQueue, node: Job) -> Verb | None:
    """What was done to its DAG while the node was on its way."""
    cluster = queue.cluster_of(node)
    if (dag := job_above(queue, cluster)) is None:
        return None
    if dag.status == JobStatus.REMOVED and (dag.is_removed_twice or not cluster.is_final_node):
        return "remove"
    return "hold" if dag.status == JobStatus.HELD and node.is_open_to("hold") else None
