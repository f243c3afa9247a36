"""Finding the run that a person means, in this home's journal. It needs neither the shadow nor the manager."""

import os
from contextlib import closing
from itertools import islice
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
    named = None if word is None else _named(word)
    if run := _find(home, named, ended_too=True):
        return run
    if word is None:
        raise UserError("no DAG has been submitted from here", fix="`idlepool dag submit FILE` starts one.")
    if isinstance(named, Path):
        raise UserError("this DAG file has not been submitted from here", file=word, fix=_WHERE)
    raise UserError(f"there is no DAG {word}", fix=_WHERE)


def numbered_or_running(home: Home, word: str) -> Run | None:
    return _find(home, named, ended_too=False) if isinstance(named := _named(word), Path) else find(home, word)


def failures(home: Home, core: DagCore, most: int) -> dict[int, str]:
    """Why the first failed nodes did. Of a SUBDAG, that is why its own first one did."""
    found = dict(islice(core.board.failures.items(), most))
    for node in found:
        if (number := core.subdags.get(node)) and (below := _find(home, number, ended_too=True)):
            for inner, why in failures(home, below.core, 1).items():
                found[node] = f"in DAG {number}, node {below.core.dag.nodes[inner].name}: {why}"
    return found


def _find(home: Home, named: int | Path | None, *, ended_too: bool) -> Run | None:
    if not Journal.exists(home):
        return None
    with closing(Journal(home)) as journal:
        outermost = [run for run in journal.unfinished() if not journal.terms(run.id).depth]
        if named is None:
            heading = max(outermost, key=lambda run: run.recorded_at, default=None) or journal.last_ended()
        else:
            heading = journal.latest_of(named) if isinstance(named, Path) else journal.heading(named)
        if heading is None or (heading.ended_at is not None and not ended_too):
            return None
        return Run(heading, journal.replayed(heading.id), sorted(run.id for run in outermost if run != heading))


def _named(word: str) -> int | Path:
    try:
        return Path(word) if os.path.isfile(word) else JobPattern.parse(word).cluster
    except UserError:
        return Path(word)
