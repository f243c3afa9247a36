"""`idlepool dag check` and `dag graph`: they need no pool. Their imports wait, so as not to delay `dag submit`."""

import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from idlepool.cli.output import json_option
from idlepool.durable import write_file
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.text import count_of, printable

if TYPE_CHECKING:
    from idlepool.formats.dag import Dag
    from idlepool.formats.dag.dot import Look

_PICTURES = (".svg", ".png", ".pdf")
_TEXTS = (".dot", ".gv")
_MOST_NODES_DRAWN = 5000
_DRAWING_SECONDS = 120
_DRAW_IT_YOURSELF = "Leave out -o, and give the DOT text to a viewer of your choice."
_PATH = click.Path(path_type=Path)

picture_option = click.option(
    "-o", "--output", type=_PATH, metavar="FILE", help="Write a .svg, .png or .pdf (needs Graphviz), or a .dot file."
)


@click.command()
@click.argument("file", type=_PATH)
@json_option
def check(file: Path, as_json: bool) -> None:
    """Look for mistakes in a DAG file, and run nothing."""
    from idlepool.formats.dag import newest_rescue, read_dag, rescued
    from idlepool.formats.dag.report import json_pieces, missing_files

    dag = read_dag(file, folder=Path.cwd())
    if as_json:
        _warn(dag.warnings)
        sys.stdout.writelines(json_pieces(dag))
        return
    if rescue := newest_rescue(dag):
        dag = rescued(dag, rescue)
    _warn([*dag.warnings, *missing_files(dag)])
    click.echo(printable(f"{file} is valid, with {count_of(len(dag.nodes), 'node')}."))
    if rescue:
        left = sum(not node.done for node in dag.nodes)
        click.echo(printable(f"{rescue.name} leaves {count_of(left, 'node')} to run."))


@click.command()
@click.argument("word", metavar="FILE|ID")
@picture_option
def graph(word: str, output: Path | None) -> None:
    """Draw a DAG, as DOT text or as a picture.

    One that is running, or is named by its number, is coloured by the state of its nodes.
    """
    from idlepool.formats.dag import newest_rescue, read_dag, rescued
    from idlepool.submitter.dag import lookup, summary

    if run := lookup.numbered_or_running(Home.current(), word):
        draw(run.core.dag, output, lambda node: summary.look_of(run.core, node))
        return
    dag = read_dag(Path(word), folder=Path.cwd())
    if rescue := newest_rescue(dag):
        dag = rescued(dag, rescue)
    _warn(dag.warnings)
    draw(dag, output)


def draw(dag: "Dag", output: Path | None, look_of: "Callable[[int], Look | None] | None" = None) -> None:
    """`look_of` gives each node's state, by its index."""
    from idlepool.formats.dag.dot import dot_lines

    text = "\n".join([*dot_lines(dag, look_of), ""]).encode()
    if output is None:
        click.echo(text, nl=False)
        return
    suffix = output.suffix.lower()
    if suffix not in _PICTURES + _TEXTS:
        raise UserError("cannot tell what to write", file=output, fix="End the name with .svg, .png, .pdf or .dot.")
    if suffix in _PICTURES and len(dag.nodes) > _MOST_NODES_DRAWN:
        raise UserError(f"a picture can have at most {_MOST_NODES_DRAWN:,} nodes", fix=_DRAW_IT_YOURSELF)
    content = _picture(text, suffix[1:]) if suffix in _PICTURES else text
    try:
        write_file(output, content, mode=0o666)
    except OSError as failure:
        raise UserError(f"cannot write the file: {failure.strerror}", file=output) from None


def _picture(text: bytes, kind: str) -> bytes:
    if not (dot := shutil.which("dot")):
        raise UserError("a picture needs Graphviz's `dot`", fix="Install Graphviz, or leave out -o for DOT text.")
    try:
        done = subprocess.run([dot, f"-T{kind}"], input=text, capture_output=True, timeout=_DRAWING_SECONDS)
    except subprocess.TimeoutExpired:
        raise UserError(f"Graphviz did not finish in {_DRAWING_SECONDS} s", fix=_DRAW_IT_YOURSELF) from None
    if done.returncode:
        raise UserError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()[:300]}")
    return done.stdout


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        click.echo(f"idlepool: warning: {printable(warning)}", err=True)
