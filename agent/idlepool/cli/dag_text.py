"""A run of a DAG, as `dag status` shows it."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime

from idlepool.formats.dag import DagStatus
from idlepool.home import Home
from idlepool.submitter.dag import summary
from idlepool.submitter.dag.board import Phase
from idlepool.submitter.dag.core import DagCore
from idlepool.submitter.dag.lookup import Run, failures
from idlepool.text import count_of, printable

_MOST_LISTED = 10
_IN_WORDS = {
    "failed": "failed",
    "pre": "at their PRE script",
    "ready": "ready",
    "queued": "queued",
    "post": "at their POST script",
    "waiting": "waiting for others",
    "futile": "ruled out by a failure",
    "stopped": "stopped",
}


def listed_nodes(core: DagCore) -> list[int]:
    """The first of those under way: stuck, then in the queue, then the rest."""
    stuck = {core.node_of[job.cluster] for job in core.stuck}
    return sorted(core.tries, key=lambda n: (n not in stuck, core.board.phases[n] is not Phase.QUEUED))[:_MOST_LISTED]


def lines(home: Home, run: Run, situations: Mapping[int, str]) -> list[str]:
    """`situations` has what the manager says of some nodes' jobs."""
    return [printable(line) for line in _lines(home, run, situations)]


def _lines(home: Home, run: Run, situations: Mapping[int, str]) -> Iterator[str]:
    core, counts = run.core, _counts(run.core)
    yield f"DAG {core.id} ({_near(str(core.dag.path))}) {_headline(run)}."
    words = _IN_WORDS | ({"waiting": "not started"} if core.conclusion else {})
    rest = "".join(f", {counts[state]} {said}" for state, said in words.items() if counts[state])
    yield f"{counts['done']} of {count_of(len(core.dag.nodes), 'node')} done{rest}."
    if core.abort:
        yield f"ABORT-DAG-ON was set off by {core.abort[1]}."
    if blocker := summary.blocker(core):
        yield f"Blocked by {blocker.rstrip('.')}."
    doing = {node: situations.get(node) or summary.activity(core, node) for node in listed_nodes(core)}
    yield from _section("Under way", core, doing, len(core.tries))
    yield from _section("Failed", core, failures(home, core, _MOST_LISTED), len(core.board.failures))
    yield from (f"Warning: {warning}" for warning in core.warnings)
    if core.conclusion and core.conclusion.problem:
        yield f"Warning: {core.conclusion.problem}."
    if core.conclusion and core.conclusion.rescue:
        yield f"{_near(core.conclusion.rescue)} lists what is done, so submitting it again runs only the rest."


def _section(title: str, core: DagCore, entries: Mapping[int, str], total: int) -> Iterator[str]:
    shown = {core.dag.nodes[node].name: text for node, text in entries.items()}
    if shown:
        width = max(map(len, shown))
        yield f"{title}:"
        yield from (f"  {name:<{width}}  {text}" for name, text in shown.items())
    if total > len(shown):
        yield f"  and {total - len(shown)} more, which --json lists"


def _headline(run: Run) -> str:
    core, state = run.core, summary.state(run.core)
    if run.heading.ended_at is None:
        return {
            "running": "is running",
            "stopping": f"was {core.status.name.lower()}, and is clearing up",
            "paused": "is not advancing: it is held, or has yet to start",
        }[state]
    ending = f"{'was ' * (state in ('removed', 'aborted'))}{state}"
    when = f"{datetime.fromtimestamp(run.heading.ended_at):%Y-%m-%d %H:%M}"
    by_final = state == "succeeded" and core.status != DagStatus.OK and core.dag.final is not None
    return f"{ending} at {when}{', since its FINAL node did' * by_final}"


def as_json(run: Run) -> dict[str, object]:
    core = run.core
    return {
        "id": core.id,
        "file": str(core.dag.path),
        "state": summary.state(core),
        "exit_code": core.exit_code if core.conclusion else None,
        "submitted_at": int(run.heading.recorded_at),
        "ended_at": run.heading.ended_at and int(run.heading.ended_at),
        "blocker": summary.blocker(core),
        "rescue_file": (core.conclusion and core.conclusion.rescue) or None,
        "warnings": [*core.warnings, *filter(None, [core.conclusion and core.conclusion.problem])],
        "counts": {"total": len(core.dag.nodes), **_counts(core)},
        "nodes": {node.name: _node_json(core, index) for index, node in enumerate(core.dag.nodes)},
    }


def _node_json(core: DagCore, node: int) -> dict[str, object]:
    details: dict[str, object] = {"state": summary.STATES[core.board.phases[node]]}
    if attempt := core.tries.get(node):
        return details | {"why": summary.activity(core, node), "retry": attempt.retry, "clusters": list(attempt.sizes)}
    return details | ({"why": core.board.failures[node]} if node in core.board.failures else {})


def _counts(core: DagCore) -> Counter[str]:
    counts: Counter[str] = Counter()
    for phase in Phase:
        counts[summary.STATES[phase]] += core.board.counts[phase]
    return counts


def _near(path: str) -> str:
    return path.removeprefix(os.getcwd() + os.sep)
