"""Rules that can make their attribute for all of a sweep's jobs at once, which is many times faster than for each.

A column only ever stands for jobs of which the rule would have nothing to say. With any doubt there is none, and the
rule runs for each job in turn, so that mistakes and warnings come in one order and one wording.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from idlepool.errors import UserError
from idlepool.formats.submit.job import Job


@dataclass(frozen=True)
class ColumnRule:
    for_one: Callable[[Job], dict[str, Any]]
    """It makes a single attribute."""
    for_later_jobs: Callable[[Job], list[Any] | None]
    """Asked of a queue statement's first job, once that has been made."""
    claims_files: bool = False

    def __call__(self, job: Job) -> dict[str, Any]:
        return self.for_one(job)


def read_later(job: Job, command: str, reader: Callable[[str], object]) -> list[Any] | None:
    """What `reader` makes of the command in each later job, if that is always a text or a whole number."""
    texts = job.later_texts(command)
    if texts is None or not all(texts):
        return None
    try:
        column = list(map(reader, texts))
    except (UserError, ValueError):
        return None
    return column if set(map(type, column)) <= {str, int} else None
