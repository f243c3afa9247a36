"""What the routes for history and monitoring share."""

import asyncio
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from aiohttp import web

from idlepool import clock
from idlepool.database import open_as_it_is
from idlepool.manager.hub import Hub
from idlepool.manager.room import Room
from idlepool.manager.trends.health import Health
from idlepool.manager.trends.recorder import Recorder

T = TypeVar("T")


class Monitor:
    def __init__(self, hub: Hub, room: Room, database: sqlite3.Connection) -> None:
        self.store = Path(database.execute("PRAGMA database_list").fetchone()[2])
        self.recorder = Recorder(database, hub, clock.now())
        self.health = Health(hub, room)
        self._one_reader = asyncio.Lock()

    async def read(self, question: Callable[[sqlite3.Connection, float], T]) -> T:
        """Up to this moment, and off the event loop, since a year of many users is many rows."""

        def answer(now: float) -> T:
            with closing(open_as_it_is(self.store)) as database:
                database.execute("BEGIN")
                return question(database, now)

        async with self._one_reader:
            self.recorder.record(now := clock.now())
            return await asyncio.to_thread(answer, now.wall)


MONITOR = web.AppKey("monitor", Monitor)
