"""Printing tables and JSON."""

import errno
import re
import sys
import unicodedata
from collections.abc import Container, Iterable, Sequence

import click

from idlepool.text import printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


def print_json(value: object) -> None:
    import json

    import msgspec

    text = msgspec.json.format(msgspec.json.encode(value)).decode()
    # JSON itself lets through some characters that a terminal obeys.
    text = re.sub(r"[^\n -~]", lambda found: found[0] if found[0].isprintable() else json.dumps(found[0])[1:-1], text)
    _print(text.encode())


def print_lines(lines: Sequence[str]) -> None:
    if lines:
        _print("\n".join(lines))


def print_bytes(content: bytes) -> None:
    _print(content, with_line_end=False)


def _print(message: str | bytes, *, with_line_end: bool = True) -> None:
    try:
        click.echo(message, nl=with_line_end)
    except OSError as failure:
        # This is how Windows tells of a closed pipe, about which click keeps quiet.
        if sys.platform == "win32" and failure.errno == errno.EINVAL:
            raise BrokenPipeError(errno.EPIPE, "Broken pipe") from None
        raise


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], flush_right: Container[str] = ()) -> list[str]:
    """Plain columns that `awk` can split, however wide the terminal is."""
    lines = [[printable(str(cell)) for cell in row] for row in (headings, *rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]

    def padded(cell: str, width: int, heading: str) -> str:
        gap = " " * (width - _width(cell))
        return gap + cell if heading in flush_right else cell + gap

    return ["  ".join(map(padded, line, widths, headings)).rstrip() for line in lines]


def _width(text: str) -> int:
    """In a terminal's cells."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def warn(sentence: str) -> None:
    click.echo(f"idlepool: warning: {printable(sentence)}", err=True)
