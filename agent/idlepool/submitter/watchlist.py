"""The ledger's tally of the batches that asked for a desktop notice, and which notice is due."""

import sqlite3
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from idlepool.database import transaction
from idlepool.formats.endings import exit_code_in_words
from idlepool.formats.userlog import Aborted, Held, LogEvent, Terminated
from idlepool.protocol.ids import HoldCode, JobId
from idlepool.submitter.intentions import Notification, Watch

_ENDINGS = ("succeeded", "failed", "removed")
_ON_PURPOSE = (HoldCode.USER_REQUEST, HoldCode.SUBMITTED_ON_HOLD)


class Notice(NamedTuple):
    title: str
    text: str


class Watchlist:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, job: JobId, watch: Watch) -> None:
        self._database.execute("INSERT INTO watched VALUES (?, ?, ?, ?, ?, ?, NULL, NULL, 0)", (*job, *watch))

    def hear(self, events: Iterable[tuple[JobId, LogEvent]]) -> list[Notice]:
        """The notices that these delivered events call for. Hearing an event again calls for none."""
        telling = [(job, event) for job, event in events if isinstance(event, Terminated | Aborted | Held)]
        if not telling:
            return []
        with transaction(self._database):
            batches = dict.fromkeys(self._note(job, event) for job, event in telling)
            return [notice for batch in batches if batch and (notice := self._due(batch))]

    def _note(self, job: JobId, event: Terminated | Aborted | Held) -> tuple[int, str] | None:
        query = "SELECT submit, batch, success_code FROM watched WHERE cluster = ? AND proc = ?"
        if not (row := self._database.execute(query, job).fetchone()):
            return None
        submit, batch, success_code = row
        self._database.execute(
            "UPDATE watched SET ending = coalesce(ending, ?), trouble = ? WHERE cluster = ? AND proc = ?",
            (*_verdict(job, event, success_code), *job),
        )
        return submit, batch

    def _due(self, batch: tuple[int, str]) -> Notice | None:
        its_jobs = "submit = ? AND batch = ?"
        query = f"SELECT notify, ending, count(*), min(trouble), max(told) FROM watched WHERE {its_jobs} GROUP BY 1, 2"
        rows = self._database.execute(query, batch).fetchall()
        endings: Counter[str | None] = Counter()
        for _, ending, jobs, _, _ in rows:
            endings[ending] += jobs
        untold = [] if any(told for *_, told in rows) else rows
        trouble = next((each for when, _, _, each, _ in untold if each and when != Notification.COMPLETE), None)
        if None not in endings:
            self._database.execute(f"DELETE FROM watched WHERE {its_jobs}", batch)
            # Whoever removes a whole batch knows that it has gone.
            if set(endings) != {"removed"} and any(when != Notification.ERROR for when, *_ in rows):
                tally = ", ".join(f"{endings[ending]:,} {ending}" for ending in _ENDINGS if endings[ending])
                return Notice(f"{batch[1]} has finished", f"Jobs: {tally}.")
        if not trouble:
            return None
        self._database.execute(f"UPDATE watched SET told = 1 WHERE {its_jobs}", batch)
        return Notice(f"{batch[1]} is in trouble", trouble)


def _verdict(job: JobId, event: Terminated | Aborted | Held, success_code: int) -> tuple[str | None, str | None]:
    """How the job has ended, if it has, and what went wrong, if anything did."""
    if isinstance(event, Aborted):
        return "removed", None
    if isinstance(event, Held):
        return None, None if event.code in _ON_PURPOSE else f"Job {job} is held: {event.reason}"
    if event.exit_code == success_code:
        return "succeeded", None
    how = f"signal {event.signal}" if event.exit_code is None else exit_code_in_words(event.exit_code)
    return "failed", f"Job {job} ended with {how}."
