"""Routes for the lists of addresses and the audit log."""

import sqlite3
import time
from contextlib import suppress

from idlepool.errors import UserError
from idlepool.manager.api.routing import Call, Route
from idlepool.protocol.access import Access, AccessChange, AuditEntry, AuditQuery
from idlepool.protocol.api import Role


async def _access(call: Call) -> Access:
    change, gate = await call.body(AccessChange), call.pool.gate
    cut_off = []
    if change != AccessChange():
        lists = gate.lists.after(change)
        if not call.visit.is_admitted_by(lists):
            raise UserError(
                f"that would shut you out too, at {call.visit.address}, so nothing was changed",
                fix="Leave your own address allowed, or do it on the manager's machine.",
            )
        ids = {member.id for member in call.pool.room.at_any_cost(lambda: gate.change_lists(lists))}
        cut_off = sorted({member.name for member in call.pool.enrolments.everyone() if member.id in ids})
        for verb, networks in (("allow", change.allow), ("deny", change.deny), ("forget", change.forget)):
            if networks:
                call.record("access", f"{verb} {' '.join(networks)}")
    return Access(gate.lists.allow.listed(), gate.lists.deny.listed(), cut_off)


async def _audit(call: Call) -> list[AuditEntry]:
    query, audit = await call.body(AuditQuery), call.pool.gate.audit
    with suppress(sqlite3.Error):  # A full disk hides only the newest.
        audit.save()
    return audit.entries(query, time.time())


ROUTES = (Route("/v1/access", (Role.ADMIN,), _access), Route("/v1/audit", (Role.ADMIN,), _audit))
