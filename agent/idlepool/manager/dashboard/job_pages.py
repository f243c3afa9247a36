"""Finds one page of a batch's jobs, in the queue and the history, at a cost that does not grow with their number."""

import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

from idlepool.manager.batches import CODES, Batch
from idlepool.manager.schedd.batch_store import BatchStore
from idlepool.manager.schedd.records import BatchRecord
from idlepool.protocol.ids import JobId
from idlepool.protocol.overview import JobState

_MOST_PASSED_OVER = 5000


class Page(NamedTuple):
    jobs: list[JobId]
    next: JobId | None


def page_of(
    record: BatchRecord, batch: Batch | None, store: BatchStore, states: Collection[JobState], start: JobId, size: int
) -> Page:
    found = list(islice(queued(batch, states, start), size + 1)) if batch else []
    wanted = [state for state in record.gone if state in states]
    horizon = None
    if "completed" in wanted:
        # Only the jobs that went wrong have a list of their own.
        reach = size + 2 if len(wanted) == len(record.gone) else _MOST_PASSED_OVER
        gone = store.jobs_gone(record.id, start, reach)
        horizon = gone[-1][0] if len(gone) == reach else None
        found += [job for job, state in gone if state in wanted]
    else:
        found += [job for state in wanted for job in store.mishaps(record.id, state, start, size + 1)]
    found = sorted(job for job in found if horizon is None or job <= horizon)
    return Page(found[:size], found[size - 1] if len(found) > size > 0 else horizon)


def queued(batch: Batch, states: Collection[JobState], start: JobId) -> Iterator[JobId]:
    if codes := bytes(CODES[state] for state in states if batch.counts[state]):
        wanted = re.compile(b"[%s]" % re.escape(codes))
        for cluster in sorted(filter(start.cluster.__le__, batch.parts)):
            for match in wanted.finditer(batch.parts[cluster].codes, start.proc if cluster == start.cluster else 0):
                yield JobId(cluster, match.start())
