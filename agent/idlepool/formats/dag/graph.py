"""A DAG as it has been read: splices flattened, every setting on its node, and each node known by its index."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from functools import cached_property
from pathlib import Path

import msgspec

from idlepool.formats.macros import Place


class Kind(StrEnum):
    JOB = "JOB"
    SUBDAG = "SUBDAG"
    FINAL = "FINAL"


class Script(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    words: tuple[str, ...]
    """The program, then its arguments, with `$RETURN` and the like still in them."""
    defer_status: int | None = None
    """With this exit code it has not failed, but runs again after `defer_seconds`."""
    defer_seconds: int = 0
    debug_file: str | None = None
    """Where the chosen streams are appended, from the node's folder."""
    debug_stdout: bool = False
    debug_stderr: bool = False


class Abort(msgspec.Struct, frozen=True, array_like=True, gc=False):
    status: int
    dag_returns: int | None = None
    """None: the DAG exits with `status`."""


class Description(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A submit description that stands in a DAG file, below `line`."""

    text: str
    source: int
    line: int


class Node(msgspec.Struct, omit_defaults=True, gc=False):
    """Only the readers change one."""

    name: str
    file: str
    """The submit file, or a SUBDAG's DAG file, from `folder`. Empty if there is a `description`."""
    line: int
    source: int = 0
    """Index into `Dag.sources` of the file that defines it."""
    kind: Kind = Kind.JOB
    description: int | None = None
    """Index into `Dag.descriptions`."""
    folder: str = ""
    """Its DIR under those of its splices, from `Dag.folder`."""
    noop: bool = False
    done: bool = False
    prepended: dict[str, str] | None = None
    appended: dict[str, str] | None = None
    pre: Script | None = None
    post: Script | None = None
    pre_skip: int | None = None
    retries: int = 0
    unless_exit: int | None = None
    abort: Abort | None = None
    priority: int = 0
    category: str | None = None


class Link(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One PARENT line: every child waits for every parent. Neither side is empty or repeats a node."""

    parents: tuple[int, ...]
    children: tuple[int, ...]


class Dag(msgspec.Struct, frozen=True, dict=True):
    folder: str
    """The absolute folder from which relative names start."""
    sources: list[str]
    """The DAG file, then those that it includes and splices, from `folder`."""
    nodes: list[Node]
    links: list[Link]
    descriptions: list[Description] = []
    final: int | None = None
    """The FINAL node. It is in `nodes` and in no link."""
    category_limits: dict[str, int] = {}
    """MAXJOBS. A limit of 0 lets none of the category's nodes be submitted."""
    max_jobs: int | None = None
    """From CONFIG. The command line's limit comes first."""
    always_run_post: bool = False
    """From CONFIG: a POST script runs even after its PRE script has failed."""
    environment: dict[str, str] = {}
    """ENV SET: what scripts and submit files see, over the submitter's own variables."""
    attributes: dict[str, str] = {}
    """SET_JOB_ATTR: ClassAd expressions for the DAG's own job."""
    warnings: list[str] = []
    """Each is `file:line: sentence`."""

    def snapshot(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def from_snapshot(cls, snapshot: bytes) -> "Dag":
        return msgspec.msgpack.decode(snapshot, type=cls)

    @property
    def path(self) -> Path:
        return Path(self.folder, self.sources[0])

    def folder_of(self, node: int) -> Path:
        return Path(self.folder, self.nodes[node].folder)

    def place_of(self, node: int) -> Place:
        return Place(self.sources[self.nodes[node].source], self.nodes[node].line)

    @cached_property
    def index_of(self) -> dict[str, int]:
        return {node.name: index for index, node in enumerate(self.nodes)}

    @cached_property
    def links_below(self) -> list[list[int]]:
        """For each node, the indexes of the links in which it is a parent."""
        return self._by_node(link.parents for link in self.links)

    @cached_property
    def links_above(self) -> list[list[int]]:
        """For each node, the indexes of the links in which it is a child."""
        return self._by_node(link.children for link in self.links)

    def children(self, node: int) -> list[int]:
        return sorted({child for link in self.links_below[node] for child in self.links[link].children})

    def parents(self, node: int) -> list[int]:
        return sorted({parent for link in self.links_above[node] for parent in self.links[link].parents})

    def edges(self) -> Iterator[tuple[int, int]]:
        """Every parent and child once. There may be far more of these than of links."""
        return ((parent, child) for parent in range(len(self.nodes)) for child in self.children(parent))

    def descendants(self, *nodes: int) -> set[int]:
        found: set[int] = set()
        followed: set[int] = set()
        pending = list(nodes)
        while pending:
            for link in self.links_below[pending.pop()]:
                if link not in followed:
                    followed.add(link)
                    fresh = [child for child in self.links[link].children if child not in found]
                    found.update(fresh)
                    pending += fresh
        return found

    def _by_node(self, sides: Iterable[tuple[int, ...]]) -> list[list[int]]:
        table: list[list[int]] = [[] for _ in self.nodes]
        for link, side in enumerate(sides):
            for node in side:
                table[node].append(link)
        return table
