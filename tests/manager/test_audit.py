from contextlib import closing

import pytest

from idlepool.database import open_database
from idlepool.manager import audit as module
from idlepool.manager.audit import MOST_UNSAVED, REFUSED, Audit
from idlepool.manager.schema import MIGRATIONS
from idlepool.protocol.access import AuditQuery


@pytest.fixture
def database():
    with closing(open_database(":memory:", MIGRATIONS)) as database:
        yield database


def everything(audit):
    audit.save()
    return audit.entries(AuditQuery(1_000_000), 0)


def test_like_refusals_make_one_entry_an_hour(database):
    audit = Audit(database)
    for minute in range(90):
        audit.count(None, "192.0.2.1", REFUSED, "unknown", minute * 60)
        audit.save()
    assert [(each.at, each.last_at, each.times) for each in everything(audit)] == [(0, 3600, 61), (3660, 5340, 29)]


def test_a_flood_of_refusals_is_counted_in_bounded_room_and_pushes_out_no_deed(database, monkeypatch):
    monkeypatch.setattr(module, "MOST_COUNTED", 600)
    audit = Audit(database)
    audit.record(None, "", "revoke", "x" * 10_000, 0)
    for wave in range(3):
        for number in range(2000):
            audit.count(None, f"2001:db8:{wave}::{number}", REFUSED, "unknown", 1 + wave * 4000)
        found = everything(audit)
    assert len(found) == 601 and (found[0].action, len(found[0].detail)) == ("revoke", 500)
    assert (found[-1].detail, found[-1].times) == ("too many different ones to list", 2000 - MOST_UNSAVED)


def test_only_the_newest_deeds_are_kept(database, monkeypatch):
    monkeypatch.setattr(module, "MOST_DEEDS", 3)
    audit = Audit(database)
    for number in range(10):
        audit.record(None, "", "invite", str(number), number)
    assert [each.detail for each in everything(audit)] == ["7", "8", "9"]
    assert [each.detail for each in audit.entries(AuditQuery(2), 10)] == ["8", "9"]
    assert [each.detail for each in audit.entries(AuditQuery(9, seconds=1), 10)] == ["9"]


def test_a_deed_waits_out_a_store_that_cannot_be_written(database):
    audit = Audit(database)
    database.execute("PRAGMA query_only = ON")
    audit.record(None, "", "revoke", "the user alice", 1)
    database.execute("PRAGMA query_only = OFF")
    assert [each.detail for each in everything(audit)] == ["the user alice"]
