"""Printing tables and JSON."""

import sys
from collections.abc import Iterable, Sequence

import click
import msgspec

from idlepool.text import printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
    sys.stdout.flush()


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns that `awk` can split, however wide the terminal is."""
    lines = [headings, *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def warn(sentence: str) -> None:
    click.echo(f"idlepool: warning: {printable(sentence)}", err=True)
