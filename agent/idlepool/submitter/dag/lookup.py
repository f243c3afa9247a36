"""Finding the run that a person means, in this home's journal. It needs neither the shadow nor the manager."""

import os
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol.ids import JobPattern
from idlepool.submitter.dag.core import DagCore
from idlepool.submitter.dag.journal import Heading, Journal

_WHERE = "A DAG is known only to the machine that submitted it, until 30 days after its end."


class Run(NamedTuple):
    heading: Heading
    core: DagCore
    others: list[int]
    """The other DAGs that were submitted here and have not ended."""


def find(home: Home, word: str | None) -> Run:
    """By its number or its file. With neither, the newest that has not ended, or else the last that did."""
    if run := _find(home, word, ended_too=True):
        return run
    if word is None:
        raise UserError("no DAG has been submitted from here", fix="`idlepool dag submit FILE` starts one.")
    if _number(word) is None:
        raise UserError("this DAG file has not been submitted from here", file=word, fix=_WHERE)
    raise UserError(f"there is no DAG {word}", fix=_WHERE)


def numbered_or_running(home: Home, word: str) -> Run | None:
    return _find(home, word, ended_too=False) if _number(word) is None else find(home, word)


def _find(home: Home, word: str | None, *, ended_too: bool) -> Run | None:
    if not Journal.exists(home):
        return None
    with closing(Journal(home)) as journal:
        outermost = [run for run in journal.unfinished() if not journal.terms(run.id).depth]
        if word is None:
            heading = max(outermost, key=lambda run: run.recorded_at, default=None) or journal.last_ended()
        else:
            heading = journal.latest_of(Path(word)) if (number := _number(word)) is None else journal.heading(number)
        if heading is None or (heading.ended_at is not None and not ended_too):
            return None
        return Run(heading, journal.replayed(heading.id), sorted(run.id for run in outermost if run != heading))


def _number(word: str) -> int | None:
    try:
        return None if os.path.isfile(word) else JobPattern.parse(word).cluster
    except UserError:
        return None
