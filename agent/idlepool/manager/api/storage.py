"""Routes that show and set users' quotas of storage."""

import asyncio

from idlepool.errors import UserError
from idlepool.manager.api.routing import SUBMITTERS, Call, Route
from idlepool.protocol.api import Role
from idlepool.protocol.storage import SetQuota, Storage
from idlepool.text import rough_size


async def _storage(call: Call) -> list[Storage]:
    await call.body(type(None))
    others = call.pool.enrolments.user_names() if call.caller.role is Role.ADMIN else []
    found = []
    for user in sorted({call.caller.name, *others}):
        await asyncio.sleep(0)
        call.pool.hub.commit()
        found.append(call.pool.quotas.storage(user))
    return found


async def _set_quota(call: Call) -> None:
    change = await call.body(SetQuota)
    if change.user not in (None, call.caller.name, *call.pool.enrolments.user_names()):
        raise UserError(f"the pool has no user {str(change.user)[:80]!r}", fix="`idlepool quota` lists them.")
    call.pool.quotas.change(change.user, change.size)
    call.record("quota", f"{change.user or 'everyone'}: {rough_size(change.size) if change.size else 'the default'}")
    call.pool.quotas.review()


ROUTES = (Route("/v1/storage", SUBMITTERS, _storage), Route("/v1/storage/quota", (Role.ADMIN,), _set_quota))
