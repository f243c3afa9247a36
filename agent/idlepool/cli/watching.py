"""A view that keeps itself up to date."""

import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress

import click

from idlepool.cli.output import print_lines
from idlepool.interrupts import interrupts_noted
from idlepool.protocol.https import Unreachable
from idlepool.text import printable

_SECONDS = 2


def keep_showing(view: Callable[[], list[str]]) -> None:
    """Until Ctrl+C, and through the manager's restarts. A pipe gets the view each time that it changes."""
    shown = None
    with suppress(KeyboardInterrupt), interrupts_noted() as raise_if_interrupted:
        while True:
            try:
                lines = view()
            except Unreachable as obstacle:
                lines = [printable(f"Still trying: {obstacle.cause}")]
            if sys.stdout.isatty():
                lines = _fitted(lines, *shutil.get_terminal_size())
            if lines != shown:
                click.clear()
                print_lines([*lines, ""])
                shown = lines
            raise_if_interrupted()
            time.sleep(_SECONDS)


def _fitted(lines: list[str], columns: int, rows: int) -> list[str]:
    """Leaves out the middle, since the headings come first and the totals last."""
    for keep in range(min(len(lines), rows), 0, -1):
        head, tail = lines[: (keep + 1) // 2], lines[len(lines) - keep // 2 :]
        kept = lines if keep == len(lines) else [*head, f"... {len(lines) - keep} more lines ...", *tail]
        if sum(len(line) // columns + 1 for line in kept) <= rows - 2:
            return kept
    return lines[:1]
