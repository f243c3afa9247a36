"""A progress bar on stderr, shown only on a terminal and only once the work proves long."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

BYTES = "B"
_PATIENCE_SECONDS = 1.0
_REDRAW_SECONDS = 0.1
_CELLS = 20


@contextmanager
def bar(label: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
    """Gives `advance(n)`; 0 only redraws, and less than 0 goes back. `unit` is BYTES or a plural, such as "jobs"."""
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    began = time.monotonic()
    due = began + _PATIENCE_SECONDS
    done = width = 0

    def advance(amount: int) -> None:
        nonlocal done, due, width
        done += amount
        if on_terminal and (now := time.monotonic()) >= due:
            due = now + _REDRAW_SECONDS
            text = _line(label, min(done, total), total, unit, now - began)[1 - shutil.get_terminal_size().columns :]
            print(f"\r{text:<{width}}", end="", file=sys.stderr, flush=True)
            width = len(text)

    try:
        yield advance
    finally:
        if width:
            print(f"\r{'':<{width}}\r", end="", file=sys.stderr, flush=True)


def _line(label: str, done: int, total: int, unit: str, seconds: float) -> str:
    filled = _CELLS * done // total if total else _CELLS
    amounts = f"{_size(done)} of {_size(total)}" if unit == BYTES else f"{done:,} of {total:,} {unit}"
    left = f", {_duration(seconds * (total - done) / done)} left" if 0 < done < total else ""
    return f"{label} [{'#' * filled:-<{_CELLS}}] {amounts}{left}"


def _size(size: int) -> str:
    return f"{size / 1e9:,.2f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
