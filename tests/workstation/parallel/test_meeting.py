import asyncio
import socket
from contextlib import asynccontextmanager, closing

import pytest
from msgspec.structs import replace

from idlepool.protocol.channel import Gang
from idlepool.workstation.parallel.meeting import Guest, Host

HERE = "127.0.0.1"


@pytest.fixture
def gang():
    """Node 1 of two. The port stays reserved, yet a server that reuses addresses can have it."""
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind((HERE, 0))
        yield Gang(1, (HERE, HERE), "the secret", held.getsockname()[1])


@asynccontextmanager
async def hosting(gang):
    heard = []
    with closing(Host(gang, lambda *ready: heard.append(ready), heard.append, heard.append)) as host:
        await host.open(HERE)
        yield host, heard


async def until_turned_away(guest, asking):
    task, before = asyncio.create_task(asking), guest.obstacle
    while guest.obstacle == before and not task.done():
        await asyncio.sleep(0.01)
    return task


def test_a_node_that_starts_first_gets_its_commands_in_order(gang):
    async def story():
        guest = Guest(gang, HERE, 4)
        first = await until_turned_away(guest, guest.next_command())
        async with hosting(gang) as (host, heard):
            host.post(1, b"one")
            host.post(1, b"two words")
            assert (await first, await guest.next_command()) == (b"one", b"two words")
            await guest.tell(b"12 0")
            await guest.take_leave()
        assert heard == [(1, 4), (1, 4), b"12 0", 1]
        await guest.take_leave()  # Nobody is left to tell.

    asyncio.run(story())


def test_a_node_of_another_round_is_not_heard_and_gets_nothing(gang):
    async def story():
        async with hosting(gang) as (host, heard):
            host.post(1, b"one")
            stranger = Guest(replace(gang, secret="another"), HERE, 1)
            assert not (await until_turned_away(stranger, stranger.next_command())).done()
        assert heard == []

    asyncio.run(story())


def test_another_program_on_the_port_commands_nobody(gang):
    async def story():
        async with await asyncio.start_server(lambda _, to: to.write(b"0" * 64 + b" 1 true\n"), HERE, gang.port):
            guest = Guest(gang, HERE, 1)
            assert not (await until_turned_away(guest, guest.next_command())).done()
        assert "secret" in guest.obstacle

    asyncio.run(story())


def test_news_that_is_repeated_counts_once(gang):
    async def story():
        async with hosting(gang) as (_, heard):
            for _ in range(2):
                await Guest(gang, HERE, 1).tell(b"12 0")
        assert heard == [b"12 0"]

    asyncio.run(story())
