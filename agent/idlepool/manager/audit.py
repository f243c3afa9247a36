"""Who did what, from where and when.

What anyone can cause at will is counted in memory and has a limit of its own, so that a flood of it neither keeps the
disk busy nor pushes a deed out of the log.
"""

import logging
import sqlite3
from collections.abc import Container
from typing import NamedTuple

from idlepool.database import transaction
from idlepool.manager.enrolments import Member
from idlepool.protocol.access import AuditEntry, AuditQuery

log = logging.getLogger(__name__)

MOST_DEEDS = 100_000
MOST_COUNTED = 10_000
MOST_UNSAVED = 500
REFUSED = "refused"
_COUNTED_TOGETHER_SECONDS = 3600
_LONGEST_DETAIL = 500


class _What(NamedTuple):
    who: str
    member: str
    address: str
    action: str
    detail: str


class _When(NamedTuple):
    at: float
    last_at: float
    times: int


def _what(member: Member | None, address: str, action: str, detail: str) -> _What:
    kept = detail if len(detail) <= _LONGEST_DETAIL else f"{detail[: _LONGEST_DETAIL - 3]}..."
    return _What(member.name if member else "", member.id if member else "", address, action, kept)


class Audit:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._deeds: list[tuple[_When, _What]] = []
        self._counted: dict[_What, _When] = {}

    def record(self, member: Member | None, address: str, action: str, detail: str, now: float) -> None:
        """On disk before it returns or, if the disk is full, with the next `save` that succeeds."""
        self._deeds = [*self._deeds[1 - MOST_UNSAVED :], (_When(now, now, 1), _what(member, address, action, detail))]
        try:
            self.save()
        except sqlite3.Error as failure:
            log.error("Could not add to the audit log yet (%s): %s", failure, self._deeds[-1][1])

    def count(self, member: Member | None, address: str, action: str, detail: str, now: float) -> None:
        """For what may come very often. The like of it within an hour makes one entry."""
        what = _what(member, address, action, detail)
        if what not in self._counted and len(self._counted) >= MOST_UNSAVED:
            what = _what(None, "", action, "too many different ones to list")
        earlier = self._counted.get(what, _When(now, now, 0))
        self._counted[what] = _When(earlier.at, now, earlier.times + 1)

    def save(self) -> None:
        if not (self._deeds or self._counted):
            return
        with transaction(self._database) as database:
            fresh = [(when, what) for what, when in self._counted.items() if not self._added_to_earlier(what, when)]
            for table, entries, most in (
                ("audit_deeds", self._deeds, MOST_DEEDS),
                ("audit_counts", fresh, MOST_COUNTED),
            ):
                rows = [(*when, *what) for when, what in entries]
                database.executemany(f"INSERT INTO {table} VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
                database.execute(f"DELETE FROM {table} WHERE id <= (SELECT max(id) FROM {table}) - ?", (most,))
        self._deeds, self._counted = [], {}

    def record_settings(self, but: Container[str], now: float) -> None:
        """Those that differ from the last start's."""
        query = "SELECT detail FROM audit_deeds WHERE action = 'setting' AND instr(detail, ?) = 1 ORDER BY id DESC"
        for name, value in self._database.execute("SELECT name, value FROM settings").fetchall():
            what = _what(None, "", "setting", f"{name} = {value}")
            is_audited = name.partition(":")[0] not in but
            if is_audited and self._database.execute(query, (f"{name} = ",)).fetchone() != (what.detail,):
                self.record(None, "", what.action, what.detail, now)

    def entries(self, query: AuditQuery, now: float) -> list[AuditEntry]:
        rows = self._database.execute(
            "SELECT at, last_at, times, who, member, address, action, detail"
            " FROM (SELECT * FROM audit_deeds UNION ALL SELECT * FROM audit_counts)"
            " WHERE last_at >= ? AND action != ? ORDER BY last_at DESC, id DESC LIMIT ?",
            (now - query.seconds if query.seconds else 0, "" if query.refusals else REFUSED, query.limit),
        )
        return [AuditEntry(*row) for row in rows][::-1]

    def _added_to_earlier(self, what: _What, when: _When) -> bool:
        return bool(
            self._database.execute(
                "UPDATE audit_counts SET last_at = ?, times = times + ? WHERE id = (SELECT max(id) FROM audit_counts"
                " WHERE (who, member, address, action, detail) = (?, ?, ?, ?, ?) AND at BETWEEN ? AND ?)",
                (when.last_at, when.times, *what, when.at - _COUNTED_TOGETHER_SECONDS, when.at),
            ).rowcount
        )
