"""What holds a DAG up, as far as the manager can see."""

from idlepool.clock import Instant
from idlepool.manager.core import ManagerCore
from idlepool.manager.schedd import dags
from idlepool.manager.schedd.cluster import Cluster
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job
from idlepool.protocol.ids import JobStatus
from idlepool.text import rough_duration

_SILENT_SECONDS = 60
"""A shadow asks for news at least twice as often."""
_QUIET_SECONDS = 3
"""Time for a shadow to act on what it has been told, and to bring its counts up to date."""


def absence(core: ManagerCore, cluster: Cluster, now: Instant) -> str:
    """Of a DAG's job or a node's: a sentence, if the computer that runs the DAG seems to be off."""
    dag = dags.outermost(core.queue, cluster)
    silence = core.silence_of(dag.record.home, now)
    if not dag.is_dag or silence < _SILENT_SECONDS or dag.jobs[0].placement is None:
        return ""
    return (
        f"DAG {dag.record.id} starts no more nodes: {dag.record.host}, which submitted it, has not been heard from for"
        f" {rough_duration(silence)}. Once that computer is up, `idlepool q` there makes it go on"
    )


def needs_a_person(job: Job) -> bool:
    return "DeliveryProblem" in job.facts or (job.status == JobStatus.HELD and job.is_delivered)


def is_stuck(queue: JobQueue, dag: Cluster) -> bool:
    """Whether every node that it waits for needs a person, and it has nothing else to do."""
    if not dag.is_dag or abs(queue.now - dag.stirred_at) < _QUIET_SECONDS:
        return False
    names = set()
    for node in queue.nodes.get(dag.record.id, {}).values():
        # A node's last jobs may be held while others are done, and stay because they asked to.
        unfinished = [job for job in node.jobs.values() if not (job.is_over and job.is_delivered)]
        if not (all(map(needs_a_person, unfinished)) or is_stuck(queue, node)):
            return False
        if unfinished:
            names.add(str(node.record.ad.get("DAGNodeName")))
    ad = dag.ad_of(dag.jobs[0])
    is_busy = ad.get("DAG_NodesPrerun") or ad.get("DAG_NodesPostrun")
    return bool(names) and ad.get("DAG_NodesQueued") == len(names) and not is_busy
