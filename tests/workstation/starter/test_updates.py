"""Long runs and long transfers are told of. Short ones are not."""

import asyncio

from idlepool.formats.userlog import RunUsage
from idlepool.protocol.channel import Transferring
from idlepool.workstation.starter import updates


def test_only_a_long_transfer_is_told_of(monkeypatch):
    monkeypatch.setattr(updates, "_LONG_TRANSFER_SECONDS", 0.01)

    async def story():
        told = asyncio.Queue()
        with updates.transferring("input", told.put_nowait):
            pass
        with updates.transferring("output", told.put_nowait):
            assert await told.get() == Transferring("output", finished=False)
        assert (told.get_nowait(), told.qsize()) == (Transferring("output", finished=True), 0)

    asyncio.run(story())


def test_usage_is_told_only_when_it_has_changed(monkeypatch):
    monkeypatch.setattr(updates, "_FIRST_UPDATE_SECONDS", 0.001)
    measured = iter([RunUsage(1), RunUsage(1), RunUsage(1), RunUsage(2)])

    async def story():
        told = asyncio.Queue()
        with updates.progressing(measured.__next__, told.put_nowait):
            assert [(await told.get()).usage for _ in range(2)] == [RunUsage(1), RunUsage(2)]

    asyncio.run(story())
