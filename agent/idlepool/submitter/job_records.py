"""The ledger's record of each job: where its results may go, and how much of its story has been logged.

Destinations are kept a page at a time, since a row for each job of a sweep would be most of its submit's work.
"""

import sqlite3
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from idlepool.protocol.ids import JobId
from idlepool.submitter.destination import Destination

_JOBS_A_PAGE = 100
_decode_page = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode = msgspec.json.Decoder(Destination).decode


class JobRecord(NamedTuple):
    destination: Destination
    logged_through: int


class JobRecords:
    """A part of the ledger. Its changes are made within the ledger's transactions."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, cluster: int, destinations: Sequence[Destination]) -> None:
        firsts = range(0, len(destinations), _JOBS_A_PAGE)
        pages = ((first, msgspec.json.encode(destinations[first : first + _JOBS_A_PAGE])) for first in firsts)
        rows = ((cluster, first, zlib.compress(page, 1)) for first, page in pages)
        self._database.executemany("INSERT INTO destinations VALUES (?, ?, ?)", rows)

    def of(self, jobs: Iterable[JobId]) -> dict[JobId, JobRecord]:
        """Those that have a record."""
        pages: dict[tuple[int, int], tuple[list[msgspec.Raw], dict[int, int]]] = {}
        found = {}
        for job in jobs:
            cluster, proc = job
            position = proc % _JOBS_A_PAGE
            if (key := (cluster, proc - position)) not in pages:
                pages[key] = self._page(*key), self._logged(*key)
            page, logged = pages[key]
            if position < len(page):
                found[job] = JobRecord(_decode(page[position]), logged.get(proc, 0))
        return found

    def count(self, cluster: int) -> int:
        query = "SELECT coalesce(max(first_proc), 0) FROM destinations WHERE cluster = ?"
        first: int = self._database.execute(query, (cluster,)).fetchone()[0]
        return first + len(self._page(cluster, first))

    def note_logged(self, logged_through: Mapping[JobId, int]) -> None:
        self._database.executemany(
            "INSERT INTO logged VALUES (?, ?, ?) ON CONFLICT (cluster, proc)"
            " DO UPDATE SET number = max(number, excluded.number)",
            [(*job, number) for job, number in logged_through.items()],
        )

    def _page(self, cluster: int, first: int) -> list[msgspec.Raw]:
        query = "SELECT page FROM destinations WHERE cluster = ? AND first_proc = ?"
        row = self._database.execute(query, (cluster, first)).fetchone()
        return _decode_page(zlib.decompress(row[0])) if row else []

    def _logged(self, cluster: int, first: int) -> dict[int, int]:
        query = "SELECT proc, number FROM logged WHERE cluster = ? AND proc >= ? AND proc < ?"
        return dict(self._database.execute(query, (cluster, first, first + _JOBS_A_PAGE)))
