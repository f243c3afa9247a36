import msgspec
import pytest

from idlepool.protocol import channel
from idlepool.protocol.versions import MessageReader
from idlepool.workstation.starter.remote_record import Fact, Record

DEEP = b"[" * 5000 + b"]" * 5000


@pytest.mark.parametrize("kind", [b"Heartbeat", b"OfALaterRelease"])
def test_a_message_nested_too_deeply_is_malformed(kind):
    with pytest.raises(msgspec.DecodeError, match="nested too deeply"):
        MessageReader(channel.FromAgent)(b'{"type": "%b", "sent_at": 1, "more": %b}' % (kind, DEEP))


def test_a_line_nested_too_deeply_costs_a_jobs_record_only_that_line():
    record = Record([b'["fetched", "a", {"name": "a", "more": %b}]' % DEEP, msgspec.json.encode(Fact("spared", "b"))])
    assert (record.fetched, record.spared) == ({}, {"b"})
