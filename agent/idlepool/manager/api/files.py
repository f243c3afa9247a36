"""Routes to the file store. A workstation reaches only the files of attempts that it holds."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from idlepool.database import DiskFull
from idlepool.full_disk import is_for_want_of_room
from idlepool.manager.api.routing import MEMBERS, SUBMITTERS, Call, Route
from idlepool.manager.file_store import OutOfStep
from idlepool.manager.room import NoRoom, Room
from idlepool.manager.schedd.cluster import Cluster
from idlepool.manager.schedd.records import Job
from idlepool.protocol.api import Hashes, Refusal, Role
from idlepool.protocol.files import FileEntry, in_store
from idlepool.protocol.https import Refused
from idlepool.protocol.ids import AttemptId
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.software import Software

_FILE = "/v1/files/{sha256:[0-9a-f]{64}}"
_SILENCE_SECONDS = 300
_Bytes = Annotated[int, msgspec.Meta(ge=0, le=1 << 60)]


def _held_job(call: Call) -> tuple[Cluster, Job]:
    queue = call.pool.hub.core.queue
    attempt = AttemptId.parse(call.request.query.get("attempt", ""))
    job = attempt and queue.held_by(call.caller.id, attempt)
    if not job:
        raise Refused(403, Refusal("this workstation does not hold that job"))
    return queue.cluster_of(job), job


async def _missing(call: Call) -> list[str]:
    asked, user = await call.body(Hashes), call.caller.name
    call.pool.clearance.await_submit(user, asked.sha256s, time.time())
    missing = call.pool.files.pin(user, asked.sha256s, time.time())
    sizes = dict(zip(asked.sha256s, asked.sizes, strict=False))
    call.pool.quotas.require(user, {sha256: sizes.get(sha256, 0) for sha256 in missing})
    return missing


def _require_quota(call: Call, sha256: str, size: int) -> None:
    """Not of a workstation: a result is never turned away."""
    if call.caller.role is not Role.MACHINE:
        call.pool.clearance.await_submit(call.caller.name, [sha256], time.time())
        if call.pool.files.size_of(call.caller.name, sha256) != size:
            call.pool.quotas.require(call.caller.name, {sha256: size})


@contextmanager
def _needing_room(call: Call) -> Iterator[None]:
    """A job whose files are turned away waits, and says why. A submit ends."""
    job = _held_job(call)[1].id if call.caller.role is Role.MACHINE else None
    try:
        call.pool.room.require()
        yield
    except Exception as failure:
        if isinstance(failure, NoRoom | DiskFull) or is_for_want_of_room(failure):
            call.pool.room.note_refusal(job) if job else call.pool.clearance.note_turned_away(call.caller.name)
        raise
    if job:
        call.pool.room.note_arrival(job)


def _uploader(call: Call) -> str:
    """The user whose file it will be."""
    if call.caller.role is not Role.MACHINE:
        return call.caller.name
    cluster, job = _held_job(call)
    call.pool.files.unreported.setdefault(job.id, set()).add(call.request.match_info["sha256"])
    return cluster.record.owner


def _offset(call: Call) -> int:
    offset: int = msgspec.json.decode(call.request.query.get("offset", "0"), type=_Bytes)
    return offset


async def _received(call: Call) -> int | None:
    """Where an upload should go on from. None if the user has the whole file, and the caller may know that."""
    size: int = msgspec.convert(await call.body(int), _Bytes)
    user, sha256 = _uploader(call), call.request.match_info["sha256"]
    files, is_machine = call.pool.files, call.caller.role is Role.MACHINE
    may_know = not is_machine or _knows(call, _held_job(call)[1], sha256)
    if may_know and not files.pin(user, [sha256], time.time()):
        if is_machine:  # The checkpoint that it had the file from may be gone by the time that it reports.
            files.note_known_to(call.caller.id, sha256)
        return None
    _require_quota(call, sha256, size)
    with _needing_room(call):
        return files.received(user, call.caller.id, sha256, size)


async def _pieces(request: web.Request, room: Room) -> AsyncIterator[bytes]:
    while True:
        try:
            async with asyncio.timeout(_SILENCE_SECONDS):
                piece = await request.content.readany()
        except (TimeoutError, web.RequestPayloadError, HttpProcessingError):
            raise ConnectionError from None
        if not piece:
            return
        room.require()
        yield piece


async def _upload(call: Call) -> None:
    user, offset, length = _uploader(call), _offset(call), call.request.content_length
    if length is None:
        raise Refused(411, Refusal("an upload must state its length"))
    entry = FileEntry("upload", call.request.match_info["sha256"], offset + length)
    _require_quota(call, entry.sha256, entry.size)
    try:
        with _needing_room(call), call.pool.quotas.arriving(user, entry.sha256, entry.size):
            pieces = _pieces(call.request, call.pool.room)
            await call.pool.files.receive(user, call.caller.id, entry, offset, pieces, time.time)
    except OutOfStep:
        raise Refused(409, Refusal("what the manager had of this file does not fit the rest")) from None


@dataclass(frozen=True)
class _ByIdentity:
    files: Inputs | Software

    def __hash__(self) -> int:
        return id(self.files)


@lru_cache(maxsize=16)
def _hashes(of: _ByIdentity) -> frozenset[str]:
    """Or each of a job's 50,000 downloads would search them all, while the agents wait."""
    entries = of.files.stored() if isinstance(of.files, Inputs) else in_store(*of.files.parts)
    return frozenset(entry.sha256 for entry in entries)


def _is_given(call: Call, job: Job, sha256: str) -> bool:
    """To the workstation that holds the job."""
    cluster = call.pool.hub.core.queue.cluster_of(job)
    offered = (cluster.record.input_sets[job.input_set], *cluster.software_offered(job))
    return (
        any(sha256 in _hashes(_ByIdentity(each)) for each in offered)
        or any(sha256 in kept.hashes for kept in job.kept)
        or bool(job.placement and call.pool.relay.has_served(job.placement.attempt, sha256))
    )


def _knows(call: Call, job: Job, sha256: str) -> bool:
    return call.pool.files.is_known_to(call.caller.id, sha256) or _is_given(call, job, sha256)


def may_report(call: Call, job: Job, entries: Iterable[FileEntry]) -> bool:
    """Or a workstation could name any file of the job's user in a checkpoint, and then fetch it."""
    return all(_knows(call, job, entry.sha256) for entry in entries)


def _readable(call: Call) -> tuple[str, str]:
    """Whose file it is, and its hash."""
    sha256 = call.request.match_info["sha256"]
    user, named = call.caller.name, True
    if call.caller.role is Role.MACHINE:
        cluster, job = _held_job(call)
        user, named = cluster.record.owner, _is_given(call, job, sha256)
    if not (named and call.pool.files.has(user, sha256)):
        raise Refused(404, Refusal("the manager's store has no such file"))
    return user, sha256


async def _download(call: Call) -> web.StreamResponse:
    (user, sha256), offset = _readable(call), _offset(call)
    response = web.StreamResponse()
    response.content_length = max((call.pool.files.size_of(user, sha256) or 0) - offset, 0)

    async def write(piece: bytes) -> None:
        async with asyncio.timeout(_SILENCE_SECONDS):
            await response.write(piece)

    try:
        await response.prepare(call.request)
        await call.pool.files.send(user, sha256, offset, write)
    except OSError:  # It is too late for an answer in words. The caller asks again for the rest.
        if call.request.transport:
            call.request.transport.abort()
    return response


async def _check(call: Call) -> None:
    await call.pool.files.drop_if_damaged(*_readable(call))


ROUTES = (
    Route("/v1/files/missing", SUBMITTERS, _missing),
    Route(_FILE, MEMBERS, _upload, "PUT"),
    Route(_FILE, MEMBERS, _download, "GET"),
    Route(f"{_FILE}/received", MEMBERS, _received),
    Route(f"{_FILE}/check", MEMBERS, _check),
)
