"""The route that forgets a machine, or removes a user with their jobs and files."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from idlepool.errors import UserError
from idlepool.manager.api.membership import show_out
from idlepool.manager.api.routing import Call, Pool, Route
from idlepool.manager.enrolments import Member
from idlepool.manager.events import UserActed, UserRemoved
from idlepool.manager.hub import CannotSave
from idlepool.manager.schedd.records import Job
from idlepool.protocol.administration import Forgetting, Forgotten
from idlepool.protocol.api import Role
from idlepool.text import count_of, rough_size

log = logging.getLogger(__name__)

_RETRY_SECONDS = 5
_PATIENCE_SECONDS = 10
_one_at_a_time = asyncio.Lock()


async def _forget(call: Call) -> Forgotten:
    request, pool = await call.body(Forgetting), call.pool
    members = pool.enrolments.one_machine_or_user(request.name)
    first = members[0]
    if first.role not in (Role.MACHINE, Role.USER) or any(it.role is Role.ADMIN and not it.revoked for it in members):
        raise UserError(f"{first.name!r} is neither a machine nor an ordinary user", fix="Use `idlepool revoke ID`.")
    what = _of_machine(pool, first) if first.role is Role.MACHINE else _of_user(pool, members)
    if not request.confirmed:
        return what
    if first.role is Role.MACHINE:
        # Its last ad goes first. After a crash here it is still a member, and can be forgotten again.
        show_out(pool, first, has_stopped_its_jobs=False)
        pool.hub.commit()
        pool.room.at_any_cost(lambda: pool.enrolments.forget(first))
    else:
        pool.room.at_any_cost(lambda: pool.removals.begin(first.name))
    pool.gate.cut_off([member._replace(revoked=True) for member in members])
    ids = " ".join(f"({member.id})" for member in members)
    held = "" if first.role is Role.MACHINE else f", with {_belongings(what)}"
    call.record("forget", f"the {first.role} {first.name} {ids}{held}")
    log.info("%s had the pool forget the %s %s", call.caller.name, first.role, first.name)
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            await _finish_removals(pool)
    return replace(what, finished=first.role is Role.MACHINE or first.name not in pool.removals.under_way())


def _of_machine(pool: Pool, machine: Member) -> Forgotten:
    jobs = len(pool.hub.core.queue.placed.get(machine.id, ()))
    state = "is connected, and " if machine.id in pool.connections else ""
    summary = f"The machine {machine.name} {state}leaves the pool and its lists. It needs a new invite to come back."
    summary += f" It has {count_of(jobs, 'job')}, to run elsewhere once its lease is over." * bool(jobs)
    return Forgotten(Role.MACHINE, machine.name, summary, machine.id, jobs=jobs, running=jobs)


def _of_user(pool: Pool, members: list[Member]) -> Forgotten:
    user = members[0].name
    jobs, sizes = _jobs_of(pool, user), pool.removals.sizes_held_alone(user)
    what = Forgotten(
        Role.USER,
        user,
        summary="",
        id=members[0].id,
        devices=sum(member.standing(time.time()) == "member" for member in members),
        jobs=len(jobs),
        running=sum(job.placement is not None for job in jobs),
        history=pool.removals.jobs_in_history(user),
        files=len(sizes),
        file_bytes=sum(sizes),
    )
    summary = f"The user {user} goes for good, with {_belongings(what)}. Results that have not gone home are lost."
    return replace(what, summary=summary)


def _belongings(user: Forgotten) -> str:
    return (
        f"{count_of(user.devices, 'device')}, {count_of(user.jobs, 'job')} in the queue ({user.running} running),"
        f" {user.history} in the history, and {count_of(user.files, 'file')} ({rough_size(user.file_bytes)})"
    )


def _jobs_of(pool: Pool, user: str) -> list[Job]:
    clusters = pool.hub.core.queue.clusters.values()
    return [job for cluster in clusters if cluster.record.owner == user for job in cluster.jobs.values()]


async def keep_removing(pool: Pool) -> None:
    """Finishes what a crash, a full disk, a backup or sheer size has left."""
    trouble = ""
    while True:
        try:
            await _finish_removals(pool)
            trouble = ""
        except (CannotSave, sqlite3.Error, OSError) as failure:
            if str(failure) != trouble:
                log.warning("Cannot finish removing a user yet: %s", trouble := str(failure))
        await asyncio.sleep(_RETRY_SECONDS)


async def _finish_removals(pool: Pool) -> None:
    async with _one_at_a_time:
        for user in pool.removals.under_way():
            for _ in _steps(pool, user):
                await asyncio.sleep(0)


def _steps(pool: Pool, user: str) -> Iterator[None]:
    hub, reason = pool.hub, "its user was removed from the pool"
    hub.commit()
    jobs = [job.id for job in _jobs_of(pool, user)]
    # Their home will never collect anything again, so nothing waits for it.
    hub.handle(UserActed("remove", jobs, "administrator", reason))
    hub.handle(UserActed("expel", jobs, "administrator", reason))
    hub.commit()
    if not _jobs_of(pool, user):
        hub.handle(UserRemoved(user))
        hub.commit()
        pool.quotas.forget(user)
        yield from pool.removals.erase(user)


ROUTES = (Route("/v1/forget", (Role.ADMIN,), _forget),)
