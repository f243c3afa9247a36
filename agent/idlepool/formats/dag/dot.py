"""A DAG in Graphviz's DOT language."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from idlepool.formats.dag.graph import Dag, Kind
from idlepool.text import printable

_SHAPES = {Kind.SUBDAG: "box3d", Kind.FINAL: "octagon"}
_MOST_ARROWS_OF_A_LINK = 16


class Look(NamedTuple):
    """How a node's state is shown: in a word under its name, since colour alone does not reach everyone."""

    word: str
    colour: str


DONE = Look("done", "#c8e6c9")


def dot_lines(dag: Dag, look_of: Callable[[int], Look | None] | None = None) -> Iterator[str]:
    """Without `look_of`, only the nodes marked DONE are coloured."""
    yield "digraph dag {"
    yield '  node [shape=box, style="rounded,filled", fillcolor=white, fontname=Helvetica];'
    for index, node in enumerate(dag.nodes):
        look = look_of(index) if look_of else DONE if node.done else None
        attributes = [f"label={_quoted(node.name, look.word) if look else _quoted(node.name)}"]
        if look:
            attributes.append(f"fillcolor={_quoted(look.colour)}")
        if node.kind in _SHAPES:
            attributes.append(f"shape={_SHAPES[node.kind]}")
        if node.noop or node.kind in _SHAPES:
            attributes.append(f'style="filled{",dashed" * node.noop}"')
        yield f"  n{index} [{', '.join(attributes)}];"
    drawn: set[tuple[int, int]] = set()
    for number, link in enumerate(dag.links):
        parents, children = link.parents, link.children
        if min(len(parents), len(children)) > 1 and len(parents) * len(children) > _MOST_ARROWS_OF_A_LINK:
            yield f'  j{number} [shape=point, label="", fillcolor=black];'
            yield from (f"  n{parent} -> j{number} [arrowhead=none];" for parent in parents)
            yield from (f"  j{number} -> n{child};" for child in children)
        else:
            edges = [(parent, child) for parent in parents for child in children if (parent, child) not in drawn]
            drawn.update(edges)
            yield from (f"  n{parent} -> n{child};" for parent, child in edges)
    yield "}"


def _quoted(*lines: str) -> str:
    """Graphviz reads backslash escapes and HTML entities even in a plain label."""
    escaped = (printable(line).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(escaped) + '"'
