"""A run in numbers and words, for its job's ad and for `dag status`."""

from datetime import datetime

from idlepool.formats.dag import DagStatus
from idlepool.formats.dag.dot import DONE, Look
from idlepool.submitter.dag.board import Phase
from idlepool.submitter.dag.core import MOST_SUBDAGS, SUBDAGS, DagCore
from idlepool.text import count_of, printable

_LONGEST_BLOCKER = 500
_COUNTED = {
    "DAG_NodesDone": (Phase.DONE,),
    "DAG_NodesFailed": (Phase.FAILED,),
    "DAG_NodesFutile": (Phase.FUTILE, Phase.STOPPED),
    "DAG_NodesQueued": (Phase.QUEUED,),
    "DAG_NodesReady": (Phase.READY, Phase.SENDING),
    "DAG_NodesUnready": (Phase.WAITING,),
    "DAG_NodesPrerun": (Phase.PRE,),
    "DAG_NodesPostrun": (Phase.POST,),
}
STATES = {phase: phase.name.lower() for phase in Phase} | {Phase.SENDING: "ready"}
_COLOURS = {
    **dict.fromkeys((Phase.PRE, Phase.QUEUED, Phase.POST), "#bbdefb"),
    **dict.fromkeys((Phase.READY, Phase.SENDING), "#fff9c4"),
    **dict.fromkeys((Phase.FUTILE, Phase.STOPPED), "#e0e0e0"),
    Phase.DONE: DONE.colour,
    Phase.FAILED: "#ffcdd2",
}


def look_of(core: DagCore, node: int) -> Look | None:
    phase = core.board.phases[node]
    return Look(STATES[phase], _COLOURS[phase]) if phase in _COLOURS else None


def counted(counts: list[int]) -> dict[str, int]:
    """`counts` is by phase."""
    numbers = {name: sum(counts[phase] for phase in phases) for name, phases in _COUNTED.items()}
    return {"DAG_NodesTotal": sum(counts), **numbers}


def attributes(core: DagCore) -> dict[str, int | str]:
    return {**counted(core.board.counts), "DAG_Status": int(core.status), "DAG_Blocker": blocker(core)}


def blocker(core: DagCore) -> str:
    """What will not pass by itself, or else a node that has been put off."""
    if core.stuck:
        job, why = next(iter(core.stuck.items()))
        others = f" ({count_of(len(core.stuck) - 1, 'more job')} too)" if len(core.stuck) > 1 else ""
        sentence = f"node {core.dag.nodes[core.node_of[job.cluster]].name}{others}: job {job} {why}"
    elif held_up := [node for node in sorted(core.submitting) if node in core.tries and core.tries[node].held_up_by]:
        sentence = f"node {core.dag.nodes[held_up[0]].name}: {core.tries[held_up[0]].held_up_by}"
    elif core.crowded_out:
        node, why = next(iter(core.crowded_out.items()))
        sentence = f"node {core.dag.nodes[node].name}, until others end: {why}"
    elif core.deferred:
        node = next(iter(core.deferred))
        sentence = f"node {core.dag.nodes[node].name}: its {core.board.phases[node].name} script has deferred"
    else:
        return ""
    return printable(sentence[:_LONGEST_BLOCKER])


def state(core: DagCore) -> str:
    if core.conclusion is None:
        return "stopping" if core.is_stopping else "running" if core.is_running else "paused"
    if core.status == DagStatus.REMOVED:
        return "removed"
    return "succeeded" if core.exit_code == 0 else "aborted" if core.abort else "failed"


def activity(core: DagCore, node: int) -> str:
    """Of a node that is under way."""
    phase, attempt = core.board.phases[node], core.tries[node]
    again = f" (try {attempt.retry + 1} of {core.dag.nodes[node].retries + 1})" if attempt.retry else ""
    if phase is Phase.QUEUED:
        total, clusters = sum(attempt.sizes.values()), ", ".join(map(str, attempt.sizes))
        left = f", with {attempt.jobs_left} of {total} jobs left" if total > 1 else ""
        return f"queued as cluster {clusters}{left}{again}"
    if node in core.submitting:
        return f"being submitted{again}"
    if node in core.crowded_out:
        return f"waits for room in your quota of storage{again}"
    if node in core.deferred:
        return f"its {phase.name} script has deferred until {datetime.fromtimestamp(core.deferred[node]):%X}{again}"
    if node in core.throttles[phase].seated:
        return f"its {phase.name} script is running{again}"
    return f"waits for {_awaited(core, node)}{again}"


def _awaited(core: DagCore, node: int) -> str:
    phase = core.board.phases[node]
    throttle = core.throttles[phase]
    if not core.is_running and not core.is_stopping:
        return "the DAG to go on"
    if phase is not Phase.READY:
        return f"one of the {throttle.limit} {phase.name} scripts that may run at once to end"
    if (group := throttle.full_group(node)) == SUBDAGS:
        return f"room under the limit of {MOST_SUBDAGS} SUBDAGs at once"
    if group is not None:
        return f"room under MAXJOBS {group} {core.dag.category_limits[group]}"
    if len(throttle.seated) >= throttle.limit:
        return f"room under the limit of {count_of(throttle.limit, 'node')} in the queue (--maxjobs)"
    return "other nodes to be submitted"
