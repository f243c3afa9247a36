"""What every route shares: the pool's parts, the way through the gate, and errors as JSON."""

import logging
import sqlite3
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from idlepool.classad import ClassAdSyntaxError
from idlepool.database import DiskFull
from idlepool.errors import UserError
from idlepool.full_disk import is_for_want_of_room
from idlepool.manager.api.connections import Connection
from idlepool.manager.api.gate import Gate, NotNow, Visit
from idlepool.manager.api.relay import Relay
from idlepool.manager.authority import Authority
from idlepool.manager.clearance import Clearance
from idlepool.manager.dashboard.site_certificate import SiteCertificate
from idlepool.manager.enrolments import Enrolments, Member
from idlepool.manager.file_store import FileStore
from idlepool.manager.groups import Groups
from idlepool.manager.hub import CannotSave, Hub
from idlepool.manager.quotas import Quotas
from idlepool.manager.removals import Removals
from idlepool.manager.room import HOW_TO_MAKE_ROOM, NoRoom, Room
from idlepool.manager.sightings import Sightings
from idlepool.protocol.api import MAX_BODY_BYTES, Refusal, Role
from idlepool.protocol.decoding import decode
from idlepool.protocol.https import Refused

log = logging.getLogger(__name__)
T = TypeVar("T")

SUBMITTERS = (Role.USER, Role.ADMIN)
MEMBERS = (Role.MACHINE, *SUBMITTERS)
_STRANGERS_BODY_BYTES = 4096
_RETRY_SECONDS = 30


@dataclass(frozen=True)
class Pool:
    hub: Hub
    enrolments: Enrolments
    files: FileStore
    authority: Authority
    addresses: tuple[str, ...]
    gate: Gate
    room: Room
    clearance: Clearance
    relay: Relay
    quotas: Quotas
    site: SiteCertificate
    groups: Groups
    sightings: Sightings
    removals: Removals
    connections: dict[str, Connection] = field(default_factory=dict)


@dataclass(frozen=True)
class Call:
    pool: Pool
    request: web.Request
    visit: Visit

    @property
    def member(self) -> Member | None:
        return self.visit.member

    @property
    def caller(self) -> Member:
        assert self.member is not None
        return self.member

    def record(self, action: str, detail: str) -> None:
        """In the audit log."""
        self.pool.gate.audit.record(self.member, str(self.visit.address), action, detail, time.time())

    async def body(self, shape: type[T]) -> T:
        """Also commits what is pending, so that what follows sees and tells only what is on disk."""
        found = await self.body_alone(shape)
        self.pool.hub.commit()
        return found

    async def body_alone(self, shape: type[T]) -> T:
        """For a route that commits before it answers."""
        limit = MAX_BODY_BYTES if self.member else _STRANGERS_BODY_BYTES
        if self.request.content_length is None or self.request.content_length > limit:
            raise Refused(413, Refusal(f"a request must state its length, and be at most {limit:,} bytes"))
        return decode(await self.request.read(), shape)


Handler = Callable[[Call], Awaitable[Any]]


@dataclass(frozen=True)
class Route:
    path: str
    roles: tuple[Role, ...] | None
    """None lets anyone call."""
    handler: Handler
    method: str = "POST"

    def bound_to(self, pool: Pool) -> web.RouteDef:
        async def respond(request: web.Request) -> web.StreamResponse:
            try:
                async with pool.gate.admitting(request, self.roles) as visit:
                    answer = await self.handler(Call(pool, request, visit))
            except NotNow as refusal:
                response = _json(Refusal(refusal.cause, refusal.fix), refusal.status)
                response.headers["Retry-After"] = str(_RETRY_SECONDS)
                response.force_close()
                return response
            except (NoRoom, DiskFull) as lack:
                return _no_room(pool, lack)
            except UserError as mistake:
                return _json(Refusal(mistake.cause, mistake.fix), getattr(mistake, "status", 400))
            except (msgspec.DecodeError, ClassAdSyntaxError, RecursionError, OverflowError) as nonsense:
                return _json(Refusal(f"the manager cannot read this request: {nonsense}"), 400)
            except ConnectionError:
                return _json(Refusal("the connection broke"), 503)
            except (CannotSave, sqlite3.Error, OSError) as failure:
                if is_for_want_of_room(failure) or isinstance(failure.__cause__, DiskFull):
                    return _no_room(pool, failure)
                log.error("Could not serve %s: %s", request.path, failure)
                return _json(Refusal(f"the manager could not save this: {failure}", "Tell its administrator."), 507)
            return answer if isinstance(answer, web.StreamResponse) else _json(answer)

        return web.route(self.method, self.path, respond)


def _no_room(pool: Pool, lack: Exception) -> web.Response:
    """It is not logged here, since every workstation with a result asks again and again."""
    pool.room.note_refusal()
    detail = f": {lack.strerror}" if isinstance(lack, OSError) else ""
    return _json(Refusal(f"the manager's disk is full{detail}", HOW_TO_MAKE_ROOM), 507)


def _json(body: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(body), status=status, content_type="application/json")
