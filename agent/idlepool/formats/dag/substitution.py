"""What a node's submit description and scripts are told of the node and of the run."""

import re
from collections import Counter
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from idlepool.formats.dag.graph import Dag, Node, Script
from idlepool.formats.submit.command_line import CommandLine

_MOST_PARENTS_NAMED = 100
_MOST_PADDING = 5000
_QUEUE = re.compile(r"^[ \t]*queue(?!\S)(?![ \t]*=)", re.IGNORECASE | re.MULTILINE)


class DagStatus(IntEnum):
    """HTCondor's `DAG_Status`."""

    OK = 0
    ERROR = 1
    NODE_FAILED = 2
    ABORTED = 3
    REMOVED = 4


class Progress(NamedTuple):
    dag_id: int = 0
    retry: int = 0
    """The node's: 0 on its first try."""
    status: int = DagStatus.OK
    failed: int = 0
    done: int = 0
    queued: int = 0
    futile: int = 0
    nodes: int = 0


class Outcome(NamedTuple):
    """What a POST script is told."""

    returned: int
    """The first failed job's exit code, or minus its signal; -1001 not submitted, -1002 removed, -1004 PRE failed."""
    cluster: int = -1
    jobs: int = 0
    pre_returned: int = -1
    exit_codes: tuple[int, ...] = ()
    removed: int = 0


class Submission(NamedTuple):
    """`read_submit_file(path, folder=folder, command_line=command_line, content=content, environ=...)`"""

    path: Path
    folder: Path
    command_line: CommandLine
    content: bytes | None


def script_command(node: Node, script: Script, progress: Progress, outcome: Outcome | None = None) -> list[str]:
    """The program as written, and its arguments. A PRE script has no `outcome`."""
    values = _for_any_script(node, progress) | ({} if outcome is None else _for_post_scripts(outcome))
    program, *arguments = script.words
    return [program, *(str(values.get(word[1:].upper(), word)) if word[0] == "$" else word for word in arguments)]


def _for_any_script(node: Node, progress: Progress) -> dict[str, object]:
    return {
        "JOB": node.name,
        "NODE": node.name,
        "RETRY": progress.retry,
        "MAX_RETRIES": node.retries,
        "DAGID": progress.dag_id,
        "DAG_STATUS": int(progress.status),
        "FAILED_COUNT": progress.failed,
        "DONE_COUNT": progress.done,
        "QUEUED_COUNT": progress.queued,
        "FUTILE_COUNT": progress.futile,
        "NODE_COUNT": progress.nodes,
    }


def _for_post_scripts(outcome: Outcome) -> dict[str, object]:
    counts = sorted(Counter(outcome.exit_codes).items())
    return {
        "RETURN": outcome.returned,
        "PRE_SCRIPT_RETURN": outcome.pre_returned,
        "JOBID": f"{outcome.cluster}.{outcome.jobs - 1}",
        "CLUSTERID": outcome.cluster,
        "JOB_COUNT": outcome.jobs,
        "JOB_ABORT_COUNT": outcome.removed,
        "SUCCESS": outcome.returned == 0,
        "EXIT_CODES": ",".join(str(code) for code, _ in counts),
        "EXIT_CODE_COUNTS": ",".join(f"{code}:{count}" for code, count in counts),
    }


POST_MACROS = frozenset(_for_post_scripts(Outcome(0)))
SCRIPT_MACROS = POST_MACROS | frozenset(_for_any_script(Node("", "", 0), Progress()))


def submission(dag: Dag, index: int, progress: Progress, added_priority: int = 0) -> Submission:
    """For a JOB or FINAL node. `added_priority` is that of the SUBDAG nodes that this DAG runs under.

    It defines macros only: the attributes that tie a job to its DAG are the caller's to add.
    """
    node, folder = dag.nodes[index], dag.folder_of(index)
    before = [
        ("JOB", node.name),
        ("NODE_NAME", node.name),
        ("RETRY", str(progress.retry)),
        ("DAGManJobId", str(progress.dag_id)),
        ("DAG_STATUS", str(int(progress.status))),
        ("FAILED_COUNT", str(progress.failed)),
        ("DAG_PARENT_NAMES", _parent_names(dag, index)),
    ]
    if priority := node.priority + added_priority:
        before.append(("priority", str(priority)))
    command_line = CommandLine(first=[*before, *_macros(node.prepended)], last=_macros(node.appended))
    if node.description is None:
        return Submission(folder / node.file, folder, command_line, None)
    description = dag.descriptions[node.description]
    path, text = Path(dag.folder, dag.sources[description.source]), description.text
    if description.line <= _MOST_PADDING:  # so that a message's line is the DAG file's own
        text = "\n" * description.line + text
    else:
        path = Path(f"{path}, below line {description.line}")
    return Submission(
        path, folder, command_line, (text if _QUEUE.search(description.text) else f"{text}\nqueue\n").encode()
    )


def _macros(variables: dict[str, str] | None) -> list[tuple[str, str]]:
    return [(f"MY.{name[1:]}" if name[0] == "+" else name, value) for name, value in (variables or {}).items()]


def _parent_names(dag: Dag, index: int) -> str:
    links = dag.links_above[index]
    if sum(len(dag.links[link].parents) for link in links) > _MOST_PARENTS_NAMED:
        return ""
    return ",".join(dag.nodes[parent].name for parent in dag.parents(index))
