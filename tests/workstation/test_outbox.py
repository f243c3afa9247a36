import asyncio

import msgspec

from idlepool.protocol import channel
from idlepool.protocol.ids import AttemptId
from idlepool.workstation.outbox import Outbox

STARTED = channel.Report(AttemptId(1, 0, 1, 1), 1, 0, channel.Started())
SUSPENDED = channel.Report(AttemptId(1, 0, 1, 1), 2, 0, channel.Suspended(1))


def first_write(*messages):
    async def run():
        writes = asyncio.Queue()
        outbox = Outbox(writes.put_nowait)
        for message in messages:
            await asyncio.sleep(0)
            outbox.put(message)
        return [msgspec.json.decode(each, type=channel.FromAgent) for each in await writes.get()]

    return asyncio.run(asyncio.wait_for(run(), 20))


def test_word_of_a_start_goes_ahead_of_the_next_message_in_one_write(monkeypatch):
    monkeypatch.setattr("idlepool.workstation.outbox._START_WAITS_SECONDS", 3600)
    assert first_write(STARTED, SUSPENDED) == [STARTED, SUSPENDED]


def test_word_of_a_start_goes_alone_if_nothing_follows():
    assert first_write(STARTED) == [STARTED]
