"""A DAG while it is being read, and the limits on its size."""

from array import array
from dataclasses import dataclass, field
from pathlib import Path

from idlepool.errors import UserError
from idlepool.formats.dag.graph import Dag, Description, Link, Node
from idlepool.formats.dag.statements import Statement, suggestion
from idlepool.formats.macros import Place
from idlepool.text import excerpt

MAX_NODES = 500_000
MAX_LINKED = 4_000_000
MAX_CHARACTERS = 128 * 2**20
MAX_LINES = 4_000_000
MAX_FILES = 20_000
MAX_DEPTH = 20
MAX_NAME_CHARACTERS = 1000
_MOST_ALIKE_WARNINGS = 5
_DIVIDE = "Divide the work among SUBDAG EXTERNAL nodes."


class Warnings:
    """A generated file makes the same slip thousands of times, so only the first few of a kind are kept."""

    def __init__(self) -> None:
        self._of_kind: dict[str, dict[tuple[Place, str], None]] = {}

    def add(self, place: Place, cause: str, fix: str) -> None:
        """Warnings with the same `fix` are of a kind."""
        self._of_kind.setdefault(fix, {})[place, cause] = None

    def sentences(self) -> list[str]:
        said = []
        for fix, found in self._of_kind.items():
            said += [str(place.error(cause, fix)) for place, cause in list(found)[:_MOST_ALIKE_WARNINGS]]
            if len(found) > _MOST_ALIKE_WARNINGS:
                said[-1] += f" There are {len(found) - _MOST_ALIKE_WARNINGS:,} more like this."
        return said


@dataclass
class Scope:
    """The top file or one splice, with what it includes. Names, ALL_NODES and categories reach no further."""

    prefix: str = ""
    folder: str = ""
    nodes: dict[str, int] = field(default_factory=dict)
    splices: dict[str, "Splice"] = field(default_factory=dict)
    descriptions: dict[str, int] = field(default_factory=dict)
    later: list[Statement] = field(default_factory=list)
    """What may name a node that is defined further down."""

    def category(self, name: str) -> str:
        return name if name.startswith("+") else self.prefix + name

    def unknown(self, name: str, statement: Statement) -> UserError:
        error = statement.place.error
        if name in self.splices:
            fix = "Name its nodes in its own file, or make it a SUBDAG EXTERNAL."
            return error(f"{statement.keyword} cannot be used on {excerpt(name)}, which is a splice", fix)
        if name.startswith(("#", "//")):
            return statement.malformed()
        if name.partition("+")[0] in self.splices:
            fix = "The nodes of a splice can be named only in its own file."
        elif "," in name:
            fix = "Separate names with spaces, not commas."
        else:
            fix = suggestion(name, [*self.nodes, *self.splices]) or "Define it with JOB."
        return error(f"there is no node {excerpt(name)}", fix)


@dataclass
class Splice:
    place: Place
    first: tuple[int, ...]
    """Its nodes that have no parent in it."""
    last: tuple[int, ...]


@dataclass
class Draft:
    folder: Path
    sources: dict[str, int] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    link_files: list[str] = field(default_factory=list)
    link_lines: "array[int]" = field(default_factory=lambda: array("L"))
    descriptions: list[Description] = field(default_factory=list)
    final: int | None = None
    category_limits: dict[str, tuple[int, Place]] = field(default_factory=dict)
    config: str | None = None
    max_jobs: int | None = None
    always_run_post: bool = False
    vars_append: bool = False
    environment: dict[str, str] = field(default_factory=dict)
    attributes: dict[str, str] = field(default_factory=dict)
    warnings: Warnings = field(default_factory=Warnings)
    _characters: int = 0
    _linked: int = 0
    _files: int = 0
    _lines: int = 0

    def add_node(self, node: Node, statement: Statement) -> int:
        if len(self.nodes) >= MAX_NODES:
            raise statement.place.error(f"there are more nodes than the limit of {MAX_NODES:,}", _DIVIDE)
        self.nodes.append(node)
        return len(self.nodes) - 1

    def add_link(self, parents: tuple[int, ...], children: tuple[int, ...], statement: Statement) -> None:
        self._linked += len(parents) + len(children)
        if self._linked > MAX_LINKED:
            fix = "Name many parents or children on one line."
            raise statement.place.error(f"the PARENT lines name more nodes than the limit of {MAX_LINKED:,}", fix)
        if parents and children:
            self.links.append(Link(parents, children))
            self.link_files.append(statement.file)
            self.link_lines.append(statement.line)

    def place_of_link(self, link: int) -> Place:
        return Place(self.link_files[link], self.link_lines[link])

    def count_file(self, text: str, place: Place) -> None:
        self._files += 1
        if self._files > MAX_FILES:
            raise place.error(f"there are more includes and splices than the limit of {MAX_FILES:,}", _DIVIDE)
        self._lines += max(text.count("\n"), text.count("\r"))
        if self._lines > MAX_LINES:
            raise place.error(f"with includes and splices, the DAG is over the limit of {MAX_LINES:,} lines", _DIVIDE)
        self.count_text(len(text), place)

    def count_text(self, characters: int, place: Place) -> None:
        self._characters += characters
        if self._characters > MAX_CHARACTERS:
            cause = f"with splices and ALL_NODES written out, the DAG is over the limit of {MAX_CHARACTERS >> 20} MiB"
            raise place.error(cause, _DIVIDE)

    def finish(self) -> Dag:
        used = {node.category for node in self.nodes}
        for category, (_, place) in self.category_limits.items():
            if category not in used:
                cause = f"MAXJOBS has no effect, since no node is in the category {excerpt(category)}"
                self.warnings.add(place, cause, "Put nodes in it with CATEGORY.")
        return Dag(
            folder=str(self.folder),
            sources=list(self.sources),
            nodes=self.nodes,
            links=self.links,
            descriptions=self.descriptions,
            final=self.final,
            category_limits={category: limit for category, (limit, _) in self.category_limits.items()},
            max_jobs=self.max_jobs,
            always_run_post=self.always_run_post,
            environment=self.environment,
            attributes=self.attributes,
            warnings=self.warnings.sentences(),
        )
