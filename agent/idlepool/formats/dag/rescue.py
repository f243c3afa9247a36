"""Rescue files in DAGMan's partial form: `x.dag.rescue001` says which nodes of `x.dag` need not run again."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from idlepool.durable import write_file
from idlepool.formats.dag.draft import MAX_CHARACTERS, Warnings
from idlepool.formats.dag.graph import Dag
from idlepool.formats.dag.node_settings import read_retry
from idlepool.formats.dag.statements import Statements
from idlepool.formats.macros import read_file_text
from idlepool.text import excerpt, printable

_LAST_NUMBER = 999
_HTCONDORS_OWN_NODES = "_condor_join_node"


def newest_rescue(dag: Dag) -> Path | None:
    return _path(dag, max(numbers)) if (numbers := _numbers(dag)) else None


def rescue_files(dag: Dag) -> list[Path]:
    """Oldest first."""
    return [_path(dag, number) for number in sorted(_numbers(dag))]


def retire(rescues: list[Path]) -> None:
    """Adds `.old` to their names, so that a fresh start is not undone by one."""
    for path in rescues:
        with suppress(FileNotFoundError):  # A quick run and its submit may both be at it.
            path.replace(f"{path}.old")


def retire_rescues(dag: Dag) -> None:
    retire(rescue_files(dag))


def rescued(dag: Dag, path: Path) -> Dag:
    """A copy of `dag` with the file's DONE and RETRY lines applied, and any warnings added."""
    nodes, warnings = list(dag.nodes), Warnings()
    for statement in Statements(read_file_text(path, MAX_CHARACTERS), str(path)):
        changes: dict[str, object]
        if statement.keyword == "RETRY":
            name, retries, unless_exit = read_retry(statement)
            changes = {"retries": retries} | ({} if unless_exit is None else {"unless_exit": unless_exit})
        elif statement.keyword != "DONE":
            cause = f"a rescue file has only DONE and RETRY lines, not {excerpt(statement.keyword)}"
            raise statement.place.error(cause, "Remove the file to run the whole DAG again.")
        elif len(words := statement.rest.split()) != 1:
            raise statement.malformed()
        else:
            name, changes = words[0], {"done": True}
        if (index := dag.index_of.get(name)) is None:
            if _HTCONDORS_OWN_NODES not in name:
                fix = "If it was renamed, it runs again."
                warnings.add(statement.place, f"the DAG no longer has a node {excerpt(name)}", fix)
        elif index != dag.final:
            nodes[index] = replace(nodes[index], **changes)
    return replace(dag, nodes=nodes, warnings=dag.warnings + warnings.sentences())


def write_rescue(
    dag: Dag, done: Iterable[int], failed: Iterable[int] = (), retries_left: Mapping[int, int] | None = None
) -> Path:
    """Writes the next rescue file, whole or not at all.

    A node that is not in `retries_left` has all its retries again, as is DAGMan's default.
    """
    finished = {*done, *(index for index, node in enumerate(dag.nodes) if node.done)} - {dag.final}
    failures = [dag.nodes[index].name for index in sorted(failed)]
    lines = [
        f"# Rescue DAG file, created after running the {printable(dag.sources[0])} DAG file",
        "# Rescue DAG version: 2.0.1 (partial)",
        "#",
        f"# Total number of Nodes: {len(dag.nodes)}",
        f"# Nodes premarked DONE: {len(finished)}",
        f"# Nodes that failed: {len(failures)}",
        f"#   {','.join([*failures, '<ENDLIST>'])}",
        "",
    ]
    for index, node in enumerate(dag.nodes):
        if index in finished:
            lines.append(f"DONE {node.name}")
        elif retries_left and index in retries_left:
            unless = "" if node.unless_exit is None else f" UNLESS-EXIT {node.unless_exit}"
            lines.append(f"RETRY {node.name} {retries_left[index]}{unless}")
    path = _path(dag, min(max(_numbers(dag), default=0) + 1, _LAST_NUMBER))
    write_file(path, "\n".join([*lines, ""]).encode(), mode=0o644)
    return path


def _path(dag: Dag, number: int) -> Path:
    return Path(f"{dag.path}.rescue{number:03}")


def _numbers(dag: Dag) -> list[int]:
    name = re.compile(rf"{re.escape(dag.path.name)}\.rescue([0-9]{{3}})")
    return [int(found[1]) for found in map(name.fullmatch, os.listdir(dag.path.parent)) if found]
