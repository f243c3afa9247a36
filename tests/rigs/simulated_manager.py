"""The real hub, core, store and submitters' routes, on a host that can crash, lose power, sleep and fill up."""

import hashlib
import sqlite3
from contextlib import suppress
from http import HTTPStatus
from types import SimpleNamespace

import msgspec

from idlepool.errors import UserError
from idlepool.manager.api import agents, local_jobs, queries, submission
from idlepool.manager.api.routing import Pool
from idlepool.manager.enrolments import Member
from idlepool.manager.events import AgentLeft, AgentSpoke, Ticked
from idlepool.manager.hub import CannotSave, Hub
from idlepool.manager.schedd.store import QueueStore
from idlepool.manager.schema import MIGRATIONS
from idlepool.protocol import channel
from idlepool.protocol.api import Role
from idlepool.protocol.files import EMPTY_SHA256, FileEntry
from rigs.simulated_host import Host, Killed, Process
from rigs.simulated_system import Database, database_is_full
from rigs.simulated_world import LEASE_SECONDS

_TICK_SECONDS = 2
_HANDLERS = {route.path: route.handler for part in (submission, queries, local_jobs) for route in part.ROUTES}


def member(name, role=Role.USER):
    return Member(name, role, name, f"home-of-{name}", revoked=False, ends=None)


def entry_for(name, content):
    return FileEntry(name, hashlib.sha256(content).hexdigest(), len(content))


class _Absent:
    """A part of the manager that is not simulated, such as its audit log. It objects to nothing."""

    def __getattr__(self, method):
        return lambda *_, **__: None


class Files(_Absent):
    """A model of the file store."""

    def __init__(self):
        self.contents = {EMPTY_SHA256: b""}

    def has(self, user, sha256):
        return sha256 in self.contents

    is_known_to = has

    def holds_reported(self, user, job, entries):
        return all(entry.sha256 in self.contents for entry in entries)


class _Pool(SimpleNamespace):
    def __getattr__(self, part):
        assert part in Pool.__dataclass_fields__, part
        return _Absent()


class _Call(_Absent):
    def __init__(self, manager, caller, content=b""):
        self.pool = _Pool(hub=manager.hub, files=manager.files)
        self.member = self.caller = caller
        self._content = content

    async def body(self, shape):
        self.pool.hub.commit()
        return await self.body_alone(shape)

    async def body_alone(self, shape):
        return msgspec.json.decode(self._content, type=shape)


class _Store(QueueStore):
    """It is also the database's disk."""

    def __init__(self, manager, on_commit):
        self._manager, self._world, self._on_commit = manager, manager.host.world, on_commit
        self.database = Database.empty(MIGRATIONS, self)
        self._syncs, self._last_synced = True, None
        super().__init__(self.database)

    def commit(self, writes):
        super().commit(writes)
        self._on_commit(writes)
        self._may_crash("manager crashed after a commit")

    def before_statement(self, statement):
        if statement.startswith("PRAGMA synchronous"):
            self._syncs = statement.endswith("FULL")
        elif statement.startswith("BEGIN") and not self._syncs and "manager crashes" in self._world.plan.faults:
            self._last_synced = self._last_synced or self.database.serialize()

    def before_commit(self):
        if self._manager.host.is_full:
            self._world.count("manager could not save")
            raise database_is_full()
        self._may_crash("manager crashed before a commit")

    def after_commit(self):
        if self._syncs:
            self._last_synced = None

    def lose_power(self):
        if self._last_synced:
            self._world.count("unsynced commits lost")
            self.database.deserialize(self._last_synced)

    def _may_crash(self, how):
        if self._world.mishap("manager crashes", how, 0.015):
            self._manager.crash()
            raise Killed


class SimulatedManager:
    def __init__(self, world, promises):
        self._world, self._promises = world, promises
        self.host = Host(world, "manager")
        self.files = Files()
        self.store = _Store(self, promises.check_commit)
        self.hub = self._process = None
        self._heard = set()
        self.host.later(0, self._start)
        world.now_and_then(25, self.crash, "manager crashes")
        world.now_and_then(30, lambda: self.host.sleep("manager"), "manager sleeps")
        world.now_and_then(20, lambda: self.host.fill_disk("manager"), "manager's disk")

    @property
    def is_answering(self):
        return self.hub is not None and not self.host.is_asleep

    def take_call(self, caller, route, content, respond, after):
        self._process.start_thread(self._serve, _HANDLERS[f"/v1/{route}"], caller, content, respond, after=after)

    def accept(self, connection):
        return self._process.run(self._accept, connection)

    def receive(self, connection, message):
        if self._is_current(connection):
            if isinstance(message, channel.Report):
                self._world.happened["report repeated"] += (message.attempt, message.number) in self._heard
                self._heard.add((message.attempt, message.number))
            self._process.run(self._hear, member(connection.workstation.name, Role.MACHINE), message)

    def note_sent(self, connection, message):
        if isinstance(message, channel.Offer):
            self._promises.check_offer(message)

    def notice_break(self, connection):
        if self._is_current(connection):
            del self.hub.outboxes[connection.workstation.name]
            self._process.run(self.hub.handle, AgentLeft(connection.workstation.name))

    def crash(self):
        if self._process and self._process.is_alive:
            self._process.crash("manager crashed")
            for connection in self.hub.outboxes.values() if self.hub else ():
                connection.sever()
            self.hub = None
            self.host.later(self._world.span(1, 1, 5, 1.5 * LEASE_SECONDS), self._start)

    def _is_current(self, connection):
        return self.hub is not None and self.hub.outboxes.get(connection.workstation.name) is connection

    def _accept(self, connection):
        hub, machine = self.hub, connection.workstation.name
        with suppress(CannotSave):
            hub.take_connection(machine, connection)
        return machine in hub.outboxes

    def _hear(self, machine, message):
        self.hub.handle(AgentSpoke(machine.id, machine.home, agents._vetted(_Call(self, machine), message)))

    def _serve(self, handler, caller, content, respond):
        reply = None, b""
        try:
            handler(_Call(self, caller, content)).send(None)
        except StopIteration as done:
            reply = HTTPStatus.OK, msgspec.json.encode(done.value)
        except UserError as mistake:
            reply = getattr(mistake, "status", HTTPStatus.BAD_REQUEST), mistake.cause.encode()
        except (CannotSave, sqlite3.OperationalError):
            reply = HTTPStatus.INSUFFICIENT_STORAGE, b""
        finally:
            respond(*reply)

    def _start(self):
        if self._world.random.random() < 0.5:
            self.store.lose_power()
        self._process = Process(self.host)
        self._process.run(self._load)

    def _load(self):
        try:
            self.hub = Hub(self.store, LEASE_SECONDS)
        except sqlite3.OperationalError:
            self.crash()
        else:
            self._tick()

    def _tick(self):
        self._process.later(_TICK_SECONDS, self._tick)
        self.hub.handle(Ticked())
