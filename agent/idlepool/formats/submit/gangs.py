"""The parallel universe. A cluster is one gang, and each of its nodes is made a job of its own."""

from collections.abc import Iterable, Iterator

from idlepool.classad import ClassAd
from idlepool.errors import UserError
from idlepool.formats.submit import values
from idlepool.formats.submit.cluster import Cluster
from idlepool.formats.submit.file_rules import Attributes, Rule
from idlepool.formats.submit.job import Job, Turn
from idlepool.formats.submit.limits import MAX_GANG_NODES
from idlepool.formats.submit.universes import PARALLEL, universe_of

_SHUTDOWN_POLICIES = ("WAIT_FOR_NODE0", "WAIT_FOR_ALL")
_POLICY = "my.parallelshutdownpolicy"


def node_turns(job: Job, turns: Iterable[Turn], first_node: int) -> Iterator[Turn]:
    """Each of a queue statement's turns, once for each node of its `machine_count`."""
    node = first_node
    for turn in turns:
        job.become(turn)
        count = _machine_count(job)
        if node + count > MAX_GANG_NODES:
            cause = f"this makes {node + count:,} nodes, and a parallel job may have at most {MAX_GANG_NODES:,}"
            raise job.place("machine_count").error(cause, "Use fewer nodes, with more request_cpus for each.")
        yield from (turn._replace(node=each) for each in range(node, node + count))
        node += count


def rules(job: Job) -> list[Rule]:
    return [_numbering, _needs] if job.is_node else [_alone]


def as_written(cluster: Cluster) -> Cluster:
    """As HTCondor has it: one job for all the nodes of a `machine_count`. The first of them stands for the rest."""
    if "GangSize" not in cluster.ad:
        return cluster
    firsts, node = [], 0
    while node < len(cluster.differences):
        firsts.append(dict(cluster.differences[node]))
        node += firsts[-1].get("MaxHosts", cluster.ad["MaxHosts"])
        firsts[-1].pop("Node", None)
    shared = ClassAd({name: value for name, value in cluster.ad.items() if name not in ("Node", "GangSize")})
    return Cluster(cluster.id, shared, firsts)


def _machine_count(job: Job) -> int:
    count = job.read("machine_count", values.natural)
    if count is None:
        fix = "Add `machine_count = 4`, or however many nodes it has."
        raise job.place("universe").error("a parallel job needs a machine_count", fix)
    if count < 1:
        raise job.blame("machine_count", "", UserError("a parallel job needs at least one node"))
    return count


def _numbering(job: Job) -> Attributes:
    if universe_of(job) != PARALLEL:
        raise mixed_universes(job)
    job.varied, count = True, _machine_count(job)
    return {"Node": job.turn.node, "MinHosts": count, "MaxHosts": count}


def _needs(job: Job) -> Attributes:
    if job.read("want_job_networking", values.boolean) is False:
        cause = "`want_job_networking` cannot be off in a parallel job, whose nodes must reach each other"
        job.findings.refuse(job.place("want_job_networking"), cause, "Remove this line.")
    if "EVICT" in job.text("when_to_transfer_output").upper():
        cause = "ON_EXIT_OR_EVICT is not for a parallel job, whose nodes all start afresh after an eviction"
        job.findings.refuse(job.place("when_to_transfer_output"), cause, "Write ON_EXIT.")
    policy = job.read(_POLICY, values.expression)
    if policy is not None and not (isinstance(policy, str) and policy.upper() in _SHUTDOWN_POLICIES):
        fix = 'Write "WAIT_FOR_ALL" or "WAIT_FOR_NODE0", with the quotes.'
        job.findings.refuse(job.place(_POLICY), "ParallelShutdownPolicy is not one that is known", fix)
    return {"WantJobNetworking": True}


def _alone(job: Job) -> Attributes:
    if universe_of(job) == PARALLEL:
        raise mixed_universes(job)
    if values.unquoted(job.text("machine_count")) not in ("", "1"):
        fix = "Each job runs on one machine. For several at once, add `universe = parallel`."
        job.findings.warn(job.place("machine_count"), "`machine_count` has no effect in this universe", fix)
    return {}


def mixed_universes(job: Job) -> UserError:
    cause = "a parallel job cannot share its cluster with jobs of another universe"
    return job.place("universe").error(cause, "Put them in a submit file of their own.")
