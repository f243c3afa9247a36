"""Many users' shadows in one process. They take and acknowledge every event, and count it instead of logging it."""

import asyncio
import multiprocessing
from collections import Counter
from contextlib import contextmanager

import aiohttp
import msgspec
import uvloop

from idlepool.protocol.api import DeliveryRequest, Role
from idlepool.protocol.credentials import load_credentials
from idlepool.protocol.tls import MANAGER_NAME, client_context

_ONCE_IN_A_LIFE = ("Executing", "Terminated")


class _Event(msgspec.Struct, gc=False):
    type: str


class _Delivery(msgspec.Struct, gc=False):
    cursor: int
    job: tuple[int, int]
    number: int
    event: _Event


class _Deliveries(msgspec.Struct):
    deliveries: list[_Delivery]
    open_clusters: list[int]


@contextmanager
def light_shadows(homes):
    """Gives a function that counts the events by kind. A job's second start counts as `Executing again` too."""
    spawning = multiprocessing.get_context("spawn")
    ours, theirs = spawning.Pipe()
    process = spawning.Process(target=_main, args=(homes, theirs), daemon=True)
    process.start()
    theirs.close()

    def counts():
        ours.send(None)
        return ours.recv()

    try:
        yield counts
    finally:
        process.kill()
        process.join()
        ours.close()


def _main(homes, pipe):
    uvloop.run(_serve(homes, pipe))


async def _serve(homes, pipe):
    counts = Counter()
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session, asyncio.TaskGroup() as tasks:
        for home in homes:
            tasks.create_task(_follow(session, load_credentials(home), counts))
        while True:
            await asyncio.to_thread(pipe.recv)
            pipe.send(counts)


async def _follow(session, credentials, counts):
    url, seen = f"https://{credentials.addresses[0]}/v1/deliveries", set()
    way = {"ssl": client_context(credentials.authority), "server_hostname": MANAGER_NAME, "raise_for_status": True}
    way["headers"] = {"Authorization": f"Bearer {credentials.token(Role.USER)}"}
    request = DeliveryRequest(0, 30)
    while True:
        try:
            async with session.post(url, data=msgspec.json.encode(request), **way) as answer:
                news = msgspec.json.decode(await answer.read(), type=_Deliveries)
        except (aiohttp.ClientError, OSError):
            counts["failed calls"] += 1
            await asyncio.sleep(1)
            continue
        for each in news.deliveries:
            counts[kind := each.event.type] += 1
            if kind in _ONCE_IN_A_LIFE:
                counts[f"{kind} again"] += (each.job, kind) in seen
                seen.add((each.job, kind))
        after = news.deliveries[-1].cursor if news.deliveries else request.after
        request = DeliveryRequest(after, 30, list({each.job: each.number for each in news.deliveries}.items()))
        if not news.open_clusters:
            await asyncio.sleep(1)
