"""What the product's own code finds beneath it in a simulated pool: clocks, threads, chance, SQLite and `fsync`."""

import asyncio
import concurrent.futures
import errno
import logging
import os
import random
import secrets
import sqlite3
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from types import SimpleNamespace

from idlepool import clock
from idlepool.database import open_database
from rigs.simulated_host import Flag

_SIMULATED = ("idlepool.manager.", "idlepool.submitter.", "idlepool.protocol.backoff")
_WRITES = ("INSERT", "REPLACE", "UPDATE", "DELETE")


class Database(sqlite3.Connection):
    """In memory, and so shared by all who open the same file. `disk` hears of each commit, and may refuse it."""

    @classmethod
    def empty(cls, migrations, disk):
        database = sqlite3.connect(":memory:", isolation_level=None, factory=cls)
        database.deserialize(_migrated(tuple(migrations)))
        database.disk = disk
        return database

    def execute(self, statement, values=()):
        if self.in_transaction:
            return super().execute(statement, values)
        self.disk.before_statement(statement)
        if statement.startswith("BEGIN"):
            self._changes = self.total_changes
        elif statement.startswith(_WRITES):
            self.execute("BEGIN")
            with self:
                return super().execute(statement, values)
        return super().execute(statement, values)

    def __exit__(self, kind, *details):
        has_written = kind is None and self.total_changes != self._changes
        try:
            if has_written:
                self.disk.before_commit()
        except BaseException:
            self.rollback()
            raise
        super().__exit__(kind, *details)
        if has_written:
            self.disk.after_commit()
        return False

    def close(self):
        """Others may still be using it."""

    def discard(self):
        super().close()


def database_is_full():
    failure = sqlite3.OperationalError("database or disk is full")
    failure.sqlite_errorcode, failure.sqlite_errorname = sqlite3.SQLITE_FULL, "SQLITE_FULL"
    return failure


def disk_is_full():
    return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@cache
def _migrated(migrations):
    with closing(open_database(":memory:", migrations)) as database:
        return database.serialize()


class _Thread:
    def __init__(self, world, target, args=(), daemon=False, name=""):
        self._world, self._work = world, partial(target, *args)

    def start(self):
        self._ended = self._world.process.start_thread(self._work, after=self._world.span(0, 0.01))

    def join(self):
        self._ended.wait()


class _Lock:
    """For threads and for coroutines."""

    def __init__(self, world):
        self._is_free = Flag(world)
        self._is_free.set()

    def locked(self):
        return not self._is_free.is_set()

    def __enter__(self):
        while self.locked():
            self._is_free.wait()
        self._is_free.clear()

    def __exit__(self, *_):
        self._is_free.set()

    async def __aenter__(self):
        self.__enter__()

    async def __aexit__(self, *_):
        self.__exit__()


class InternalError(BaseException):
    """Not an `Exception`, which the product would catch and log again."""


class _Log(logging.Handler):
    def __init__(self, world):
        super().__init__(logging.WARNING)
        self._world = world

    def emit(self, record):
        if record.exc_info:
            raise InternalError(f"{record.getMessage()} ({record.exc_info[1]!r})") from record.exc_info[1]
        self._world.trace(self._world.process.host.name, f"logs: {record.getMessage()}")


def _asyncio(world):
    """A coroutine's waits block its simulated thread, so that it never has to yield."""

    class Event(Flag):
        def wait(self):
            return super().wait

    class Future(concurrent.futures.Future):
        def __await__(self):
            settled = Flag(world)
            self.add_done_callback(lambda _: settled.set())
            settled.wait()
            yield from ()
            return self.result()

    async def wait_for(wait, seconds):
        if not wait(seconds):
            raise TimeoutError

    async def sleep(seconds):
        world.process.pause(seconds)

    loop = SimpleNamespace(call_soon=lambda action: world.process.later(world.span(0.03), action))
    loop.call_later = lambda seconds, action: world.process.later(seconds + world.span(0.03), action)
    return SimpleNamespace(
        Event=partial(Event, world),
        Future=Future,
        Lock=partial(_Lock, world),
        wait_for=wait_for,
        sleep=sleep,
        get_running_loop=lambda: loop,
    )


@cache
def _holders_of(original):
    modules = [module for name, module in list(sys.modules.items()) if name.startswith(_SIMULATED)]
    return [(module, name) for module in modules for name, value in vars(module).items() if value is original]


@contextmanager
def simulated_system(world, stand_ins):
    """Replaces, in the manager's and the submitter's modules alone, the system's parts and the keys of `stand_ins`."""

    def now():
        return world.process.host.now()

    def awake():
        return world.process.host.awake()

    def sleep(seconds):
        world.process.pause(seconds)

    def token_hex(size):
        return world.random.randbytes(size).hex()

    replacements = {
        clock: SimpleNamespace(now=now, steady=lambda: now().steady, awake=awake, Instant=clock.Instant),
        time: SimpleNamespace(time=lambda: now().wall, monotonic=awake, sleep=sleep),
        threading: SimpleNamespace(
            Thread=partial(_Thread, world), Event=partial(Flag, world), Lock=partial(_Lock, world)
        ),
        asyncio: _asyncio(world),
        random: world.random,
        secrets: SimpleNamespace(
            token_hex=token_hex, token_bytes=world.random.randbytes, randbits=world.random.getrandbits
        ),
        open_database: lambda path, migrations, **_: world.process.host.disk.open_database(path, migrations),
        **stand_ins,
    }
    logger = logging.getLogger("idlepool")
    with ExitStack() as undo:

        def replace(holder, name, value):
            undo.callback(setattr, holder, name, getattr(holder, name))
            setattr(holder, name, value)

        for original, stand_in in replacements.items():
            for module, name in _holders_of(original):
                replace(module, name, stand_in)
        replace(os, "fsync", lambda descriptor: world.process.host.disk.sync(descriptor))
        replace(logger, "handlers", [_Log(world)])
        replace(logger, "propagate", False)
        try:
            yield
        finally:
            for process in world.processes:
                process.bury()
