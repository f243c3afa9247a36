"""Running the manager: opens its state, listens, and keeps the core's time."""

import asyncio
import ctypes
import gc
import itertools
import logging
import platform
import socket
import sqlite3
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from types import ModuleType

from aiohttp import web

from idlepool.daemon import sole_instance, stop_requests
from idlepool.database import open_database
from idlepool.durable import private_folder
from idlepool.garbage import keep_searches_short, search_seldom, thaw
from idlepool.home import Home
from idlepool.manager.addresses import DEFAULT_LISTEN, Endpoint, listen, public_endpoints
from idlepool.manager.api import (
    agents,
    catching_up,
    fairness,
    files,
    forgetting,
    groups,
    local_jobs,
    membership,
    monitoring,
    overflow,
    oversight,
    queries,
    remote_files,
    storage,
    submission,
    tail,
)
from idlepool.manager.api.crowding import SILENCE_SECONDS, against_crowding
from idlepool.manager.api.gate import Gate
from idlepool.manager.api.relay import Relay
from idlepool.manager.api.releases import RELEASES, Releases
from idlepool.manager.api.routing import Pool
from idlepool.manager.authority import Authority
from idlepool.manager.backup.keeping import may_delete_files
from idlepool.manager.clearance import Clearance
from idlepool.manager.dashboard import job_story, jobs_view, pages, pool_view, signing_in
from idlepool.manager.dashboard.site_certificate import SiteCertificate
from idlepool.manager.enrolments import Enrolments
from idlepool.manager.events import Ticked
from idlepool.manager.file_store import FileStore
from idlepool.manager.groups import Groups
from idlepool.manager.guarding import guard, keep_private
from idlepool.manager.hub import CannotSave, Hub
from idlepool.manager.overflow.link import RemoteLink
from idlepool.manager.own_admin import enrol_as_admin, own_credentials
from idlepool.manager.pruning import Pruner
from idlepool.manager.quotas import Quotas
from idlepool.manager.reachability import advice_on
from idlepool.manager.removals import Removals
from idlepool.manager.room import Room
from idlepool.manager.schedd.store import QueueStore
from idlepool.manager.schema import MIGRATIONS
from idlepool.manager.sightings import Sightings
from idlepool.manager.trends.monitor import MONITOR, Monitor
from idlepool.protocol.api import MAX_BODY_BYTES
from idlepool.protocol.credentials import find_credentials
from idlepool.watchdog import watched

log = logging.getLogger(__name__)

_ROUTE_MODULES: tuple[ModuleType, ...] = (
    membership, files, submission, queries, agents, fairness, local_jobs, tail, remote_files, catching_up, oversight,
    storage, monitoring, forgetting, groups, signing_in, pool_view, jobs_view, job_story, overflow,
)  # fmt: skip
ROUTES = tuple(route for module in _ROUTE_MODULES for route in module.ROUTES)
_DEFAULT_LEASE_SECONDS = 600
_SWEEP_SECONDS = 3600
_M_MMAP_THRESHOLD = -3
_THAW_SECONDS = 86400
_DISCARD_SECONDS = 5


def run_manager(
    home: Home,
    listen_at: str | None,
    known_as: Sequence[str],
    lease_seconds: float | None,
    checkpoint_quota_mib: int | None,
    history_jobs: int | None,
) -> None:
    """Until a signal stops it. What is given here is remembered for the next start."""
    wanted = Endpoint.parse(listen_at) if listen_at else None
    aliases = " ".join(str(Endpoint.parse(alias)) for alias in known_as)
    private_folder(home.state)
    keep_private(home.manager_folder)
    with sole_instance(home.manager_folder, "manager"):
        room = Room(home.manager_folder)
        authority = Authority(home.manager_folder)
        credentials = own_credentials(home, find_credentials(home), authority)
        with closing(open_database(home.manager_folder / "queue.sqlite", MIGRATIONS)) as database:
            store = QueueStore(database)
            keep_searches_short()
            _map_large_buffers_apart()
            search_seldom(is_pool_large=False)
            wanted = wanted or Endpoint.parse(store.setting("listen") or DEFAULT_LISTEN)
            listener = listen(wanted)
            endpoint = wanted._replace(port=listener.getsockname()[1])
            store.remember("listen", str(endpoint))
            if lease_seconds:
                store.remember("lease", lease_seconds)
            if checkpoint_quota_mib:
                store.remember("checkpoint_quota", checkpoint_quota_mib << 20)
            if history_jobs:
                store.remember("history_jobs", history_jobs)
            if aliases:
                store.remember("known_as", aliases)
            addresses = (store.setting("known_as") or "").split() or map(str, public_endpoints(endpoint))
            pool = Pool(
                hub := Hub(store, store.setting("lease") or _DEFAULT_LEASE_SECONDS, room),
                enrolments := Enrolments(database),
                file_store := FileStore(home.manager_folder, database),
                authority,
                tuple(addresses),
                Gate(database, enrolments),
                room,
                clearance := Clearance(file_store, database),
                relay := Relay(),
                Quotas(hub, file_store, clearance, relay),
                SiteCertificate(home.state / "site"),
                Groups(database),
                Sightings(database),
                Removals(database, file_store),
            )
            enrol_as_admin(home, credentials, pool.enrolments, endpoint)
            log.info("The manager is listening on %s. Invite others with `idlepool invite`.", endpoint)
            log.info("%s", advice_on(*endpoint))
            pruner = Pruner(database, lambda: hub.core.queue)
            if sys.platform == "win32":
                asyncio.run(_serve_watched(pool, listener, pruner, database))
            else:
                import uvloop

                uvloop.run(_serve_watched(pool, listener, pruner, database))
            gc.freeze()  # Or Python would free a million jobs one by one before it exits.


def _map_large_buffers_apart() -> None:
    """Each TLS connection has 256 KiB that it hardly touches. Left to itself, glibc gives it pages that others have."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 128 << 10)


async def _serve_watched(pool: Pool, listener: socket.socket, pruner: Pruner, database: sqlite3.Connection) -> None:
    with watched("manager"):
        await _serve(pool, listener, pruner, database)


async def _serve(pool: Pool, listener: socket.socket, pruner: Pruner, database: sqlite3.Connection) -> None:
    stop = stop_requests()
    application = web.Application(client_max_size=MAX_BODY_BYTES)
    application[RELEASES] = Releases(pool.enrolments, pool.sightings)
    application[MONITOR] = Monitor(pool.hub, pool.room, database)
    application.middlewares.append(application[RELEASES].check)
    application.middlewares.append(against_crowding())
    application.add_routes(route.bound_to(pool) for route in (*ROUTES, *pages.page_routes()))
    application.on_response_prepare.append(pages.protect)
    runner = web.AppRunner(
        application, access_log=None, shutdown_timeout=1, auto_decompress=False, keepalive_timeout=SILENCE_SECONDS
    )
    await runner.setup()
    await web.SockSite(runner, listener, ssl_context=pool.site.offered_beside(pool.authority.server_context())).start()
    async with asyncio.TaskGroup() as tasks:
        chores = [
            tasks.create_task(_tick(pool.hub)),
            tasks.create_task(_sweep(pool)),
            tasks.create_task(guard(pool)),
            tasks.create_task(pruner.run()),
            tasks.create_task(application[MONITOR].recorder.run()),
            tasks.create_task(forgetting.keep_removing(pool)),
            tasks.create_task(RemoteLink(pool.hub, pool.files, pool.authority).run()),
        ]
        await stop.wait()
        for chore in chores:
            chore.cancel()
    pool.hub.close()
    await runner.cleanup()


async def _tick(hub: Hub) -> None:
    while True:
        with suppress(CannotSave):
            hub.handle(Ticked())
        await asyncio.sleep(1)


async def _sweep(pool: Pool) -> None:
    is_due, last_trouble = False, ""
    pool.clearance.recall_unreported(pool.hub.core.queue, _named_by_jobs(pool.hub))
    for turn in itertools.count():
        try:
            if turn and turn % (_THAW_SECONDS // _DISCARD_SECONDS) == 0:
                thaw()
            is_short = pool.room.review()
            pool.clearance.stop_awaiting_the_late(time.time())
            pool.hub.commit()
            is_due |= turn % (_SWEEP_SECONDS // _DISCARD_SECONDS) == 0
            with may_delete_files(pool.files.folder) as may_delete:
                if may_delete:
                    pool.room.at_any_cost(partial(_discard_old_checkpoints, pool))
                if may_delete and is_short:
                    pool.room.at_any_cost(partial(pool.clearance.clear, _named_by_jobs(pool.hub), time.time()))
                if may_delete and is_due:
                    is_due = False
                    pool.files.sweep(_named_by_jobs(pool.hub), time.time())
            pool.quotas.review()
            last_trouble = ""
        except (CannotSave, sqlite3.Error, OSError) as failure:
            if str(failure) != last_trouble:
                log.warning("Could not tidy the file store: %s", last_trouble := str(failure))
        await asyncio.sleep(_DISCARD_SECONDS)


def _discard_old_checkpoints(pool: Pool) -> None:
    queue, files = pool.hub.core.queue, pool.files
    files.unreported = {
        each: sent for each, sent in files.unreported.items() if (job := queue.find(each)) and job.placement
    }
    if queue.let_go:
        files.discard(queue.let_go, _named_by_jobs(pool.hub))
        queue.let_go = set()


def _named_by_jobs(hub: Hub) -> set[str]:
    queue = hub.core.queue
    named = {entry.sha256 for cluster in queue.clusters.values() for entry in cluster.record.stored()}
    named.update(entry.sha256 for each in hub.store.undelivered_outputs() for entry in each.stored())
    results = (node.provisional.outcome.outputs for node in queue.provisional.values() if node.provisional)
    named.update(entry.sha256 for each in results if each for entry in each.stored())
    saving = (job for jobs in queue.with_checkpoints.values() for job in jobs.values())
    return named.union(*(kept.hashes for job in saving for kept in job.kept))
