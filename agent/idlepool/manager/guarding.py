"""The chores that keep a pool closed: private files, ended memberships, a fresh certificate and the audit log."""

import asyncio
import logging
import os
import sqlite3
import sys
import time
from collections.abc import Callable
from pathlib import Path

from idlepool.accounts import set_access
from idlepool.durable import private_folder
from idlepool.manager.api.membership import show_out_the_expired
from idlepool.manager.api.routing import Pool
from idlepool.manager.hub import CannotSave

log = logging.getLogger(__name__)

_UNAUDITED_SETTINGS = ("epoch", "lease_seconds", "storage_quota")
"""A quota is recorded when it is set."""


def keep_private(folder: Path) -> None:
    """What this process makes from now on, and a folder that a copy or an archive has left open."""
    os.umask(0o077)
    private_folder(folder)
    if sys.platform != "win32" and folder.stat().st_mode & 0o077:
        log.warning("%s was open to other accounts. It is private again.", folder)
        set_access(folder)


async def guard(pool: Pool) -> None:
    audit = pool.gate.audit

    def renew() -> None:
        if pool.authority.renew_if_due(time.time()):
            audit.record(None, "", "renew", "the manager's certificate", time.time())

    def note_sightings() -> None:
        pool.sightings.note_connected(pool.connections, time.time())
        pool.sightings.save()

    audit.record(None, "", "start", "the manager", time.time())
    audit.record_settings(_UNAUDITED_SETTINGS, time.time())
    try:
        await asyncio.gather(
            _repeat("end a membership", 1, lambda: show_out_the_expired(pool, time.time())),
            _repeat("renew the manager's certificate", 1, renew),
            _repeat("read the site's certificate", 5, lambda: pool.site.review(time.time())),
            _repeat("add to the audit log", 10, audit.save),
            _repeat("note which machines were seen", 10, note_sightings),
        )
    finally:
        _attempt(audit.save)
        _attempt(note_sightings)


async def _repeat(aim: str, seconds: float, chore: Callable[[], None]) -> None:
    trouble = ""
    while True:
        earlier, trouble = trouble, _attempt(chore)
        if trouble and not earlier:
            log.warning("Cannot %s yet: %s", aim, trouble)
        await asyncio.sleep(seconds)


def _attempt(chore: Callable[[], None]) -> str:
    try:
        chore()
    except (CannotSave, sqlite3.Error, OSError) as failure:
        return str(failure)
    return ""
