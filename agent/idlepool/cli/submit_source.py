"""Which text `submit` is to read, and what its flags add to it."""

import re
import sys
from itertools import filterfalse
from pathlib import Path

import click

from idlepool.formats.macros import MAX_FILE_BYTES
from idlepool.formats.submit.command_line import CommandLine
from idlepool.submitter.submitting import Source

_PROGRAM = re.compile(r"\s*(executable|shell)\s*=", re.IGNORECASE)
_QUEUE = re.compile(r"\s*queue(?!\S)(?!\s*=)", re.IGNORECASE)


def source_of(file: str | None, overrides: list[str], appended: tuple[str, ...], queue: str | None) -> Source:
    command_line = _command_line(overrides, appended, queue)
    if file is not None and file != "-":
        return Source(Path(file), command_line)
    names_program = any(map(_PROGRAM.match, (*command_line.overrides, *command_line.appended)))
    if file is None and command_line.queue is not None and names_program:
        return Source(Path("command line"), command_line, b"")
    if sys.stdin is None or (file is None and sys.stdin.isatty()):
        raise click.UsageError("Give a submit file, or - to read one from standard input.")
    return Source(Path("standard input"), command_line, sys.stdin.buffer.read(MAX_FILE_BYTES + 1))


def _command_line(overrides: list[str], appended: tuple[str, ...], queue: str | None) -> CommandLine:
    """To append a queue statement is the older way to say -queue."""
    queues = [line[found.end() :] for line in appended if (found := _QUEUE.match(line))]
    queues += [] if queue is None else [queue]
    if len(queues) > 1:
        raise click.UsageError("Give one queue statement, with -queue or -append.")
    return CommandLine(overrides, tuple(filterfalse(_QUEUE.match, appended)), queues[0] if queues else None)
