"""Finds nodes that wait for each other, and names them with the line that closes the circle."""

from collections.abc import Callable

from idlepool.formats.dag.graph import Dag
from idlepool.formats.dag.readiness import Readiness
from idlepool.formats.macros import Place
from idlepool.text import excerpt

_MOST_NAMED = 12


def refuse_cycles(dag: Dag, place_of_link: Callable[[int], Place]) -> None:
    if all(max(link.parents) < min(link.children) for link in dag.links):  # most files define parents first
        return
    stuck = set(range(len(dag.nodes))) - {dag.final}
    readiness = Readiness(dag, done=())
    pending = readiness.ready()
    while pending:
        stuck.remove(node := pending.pop())
        pending += readiness.finish(node)
    if not stuck:
        return
    steps = _cycle(dag, stuck)
    last = max(range(len(steps)), key=lambda step: steps[step][1])
    names = [excerpt(dag.nodes[node].name) for node, _ in steps[last:] + steps[:last]]
    place = place_of_link(steps[last][1])
    if len(names) == 1:
        raise place.error(f"this makes a cycle: {names[0]} is its own parent")
    shown = names if len(names) <= _MOST_NAMED else [*names[:6], f"({len(names) - 9:,} more)", *names[-3:]]
    raise place.error(f"this closes a cycle: {' -> '.join([*shown, names[0]])}", "None of these could ever start.")


def _cycle(dag: Dag, stuck: set[int]) -> list[tuple[int, int]]:
    """From parent to child: each node with the link that leads to it. Every stuck node has a stuck parent."""
    walked: dict[int, int] = {}
    stuck_parent: dict[int, int | None] = {}
    node = min(stuck)
    while node not in walked:
        for link in dag.links_above[node]:
            if link not in stuck_parent:
                stuck_parent[link] = next(filter(stuck.__contains__, dag.links[link].parents), None)
            if (parent := stuck_parent[link]) is not None:
                walked[node], node = link, parent
                break
    return list(walked.items())[list(walked).index(node) :][::-1]
