"""Holds the jobs that take too long to match."""

from idlepool.manager.schedd.policy import Verdict
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.transitions import carry_out
from idlepool.manager.schedd.waiting import Group
from idlepool.protocol.ids import HoldCode

_GROUPS_THAT_CONDEMN_A_CLUSTER = 3
"""To find that out for each of a sweep's jobs would take the manager days."""
_CURE = (
    "to evaluate against the pool's machines. Simplify its requirements, rank or requests, or the attributes that"
    " machines read, with `idlepool qedit`; then release it"
)
_ITSELF = Verdict("hold", f"The job takes too long {_CURE}", HoldCode.JOB_POLICY_UNDEFINED)
_WITH_OTHERS = _ITSELF._replace(reason=f"Other jobs of its cluster take too long {_CURE}")


def hold(queue: JobQueue, group: Group, now: float) -> None:
    cluster = group.cluster
    _hold_those_waiting(queue, group, sorted(group.procs), _ITSELF, now)
    cluster.costly_groups += 1
    if cluster.costly_groups == _GROUPS_THAT_CONDEMN_A_CLUSTER:
        cluster.costly_groups = 0
        _hold_those_waiting(queue, group, list(cluster.jobs), _WITH_OTHERS, now)


def _hold_those_waiting(queue: JobQueue, group: Group, procs: list[int], verdict: Verdict, now: float) -> None:
    for job in map(group.cluster.jobs.__getitem__, procs):
        if queue.waiting.group_of(job.id):
            carry_out(queue, job, verdict, now)
            queue.save(job)
