"""What `dag check` tells of a DAG that has been read."""

import json
import os
from collections.abc import Iterator
from functools import cache

from idlepool.errors import UserError
from idlepool.formats.dag.draft import Warnings
from idlepool.formats.dag.graph import Dag, Kind, Node
from idlepool.text import excerpt

MAX_EDGES_LISTED = 10_000_000


def missing_files(dag: Dag) -> list[str]:
    """Warnings of the submit files and scripts that are not there, and that nothing runs early enough to write."""
    writers = [index for index, node in enumerate(dag.nodes) if not node.done and _runs_something(node)]
    provided_for = dag.descendants(*writers)
    if set(writers) - {dag.final} and dag.final is not None:
        provided_for.add(dag.final)
    exists, warnings, told = cache(os.path.isfile), Warnings(), set()
    for index in writers:
        if index in provided_for:
            continue
        what, name = _first_needed(dag.nodes[index])
        shown = os.path.join(dag.nodes[index].folder, name)
        if name and shown not in told and not exists(os.path.join(dag.folder, shown)):
            told.add(shown)
            cause = f"there is no {what} {excerpt(shown)}, and no parent or script that could write it"
            warnings.add(dag.place_of(index), cause, "Names start from the current folder, or from the node's DIR.")
    return warnings.sentences()


def _runs_something(node: Node) -> bool:
    return bool(not node.noop or node.pre or node.post)


def _first_needed(node: Node) -> tuple[str, str]:
    if script := node.pre or (node.post if node.noop else None):
        return "script", script.words[0]
    return "DAG file" if node.kind is Kind.SUBDAG else "submit file", node.file


def json_pieces(dag: Dag) -> Iterator[str]:
    """One JSON object, in pieces, since its edges may be far larger than the DAG."""
    if sum(len(link.parents) * len(link.children) for link in dag.links) > MAX_EDGES_LISTED:
        cause = f"the DAG has more edges than the {MAX_EDGES_LISTED:,} that can be listed"
        raise UserError(cause, file=dag.sources[0], fix="It can still be run, and checked without --json.")
    names = [json.dumps(node.name) for node in dag.nodes]
    yield '{"nodes": {'
    for index, node in enumerate(dag.nodes):
        yield f"{',' * bool(index)}\n  {names[index]}: {json.dumps(_details(dag, node))}"
    yield '\n}, "edges": ['
    for number, (parent, child) in enumerate(dag.edges()):
        yield f"{',' * bool(number)}\n  [{names[parent]}, {names[child]}]"
    yield f'\n], "maxjobs": {json.dumps(dag.category_limits)}}}\n'


def _details(dag: Dag, node: Node) -> dict[str, object]:
    details = {
        "kind": node.kind,
        "file": node.file or None,
        "inline": None if node.description is None else dag.descriptions[node.description].text,
        "dir": node.folder or None,
        "noop": node.noop or None,
        "done": node.done or None,
        "vars": (node.prepended or {}) | (node.appended or {}) or None,
        "pre": node.pre and node.pre.words,
        "post": node.post and node.post.words,
        "pre_skip": node.pre_skip,
        "retry": node.retries or None,
        "unless_exit": node.unless_exit,
        "abort_dag_on": node.abort and node.abort.status,
        "abort_return": node.abort and node.abort.dag_returns,
        "priority": node.priority or None,
        "category": node.category,
    }
    return {name: value for name, value in details.items() if value is not None}
