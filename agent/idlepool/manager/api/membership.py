"""Routes for inviting, joining, leaving and revoking."""

import logging
import time

from idlepool.manager.api.routing import Call, Route
from idlepool.manager.enrolments import Member
from idlepool.manager.events import MachineWithdrew
from idlepool.protocol.api import Departure, Enrolled, EnrolRequest, InviteRequest, Revocation, Role
from idlepool.protocol.invite import Invite, fingerprint_of, looks_like_invite

log = logging.getLogger(__name__)


async def _authority(call: Call) -> bytes:
    return call.pool.authority.certificate_der


async def _invite(call: Call) -> str:
    secret = call.pool.enrolments.new_invite_secret(await call.body(InviteRequest), time.time())
    return str(Invite(call.pool.addresses, fingerprint_of(call.pool.authority.certificate_pem), secret))


async def _enrol(call: Call) -> Enrolled:
    enrolled = call.pool.enrolments.redeem(await call.body(EnrolRequest), time.time())
    log.info("%s joined as a %s, from %s", enrolled.name, enrolled.role, call.request.remote)
    return enrolled


async def _revoke(call: Call) -> str:
    name = (await call.body(Revocation)).name
    if looks_like_invite(name):
        call.pool.enrolments.revoke_invite(Invite.parse(name).secret)
        return "the invite"
    members = call.pool.enrolments.revoke(name)
    for member in members:
        _show_out(call, member, has_stopped_its_jobs=False)
    revoked = f"the {members[0].role} {members[0].name}"
    log.info("%s revoked %s", call.caller.name, revoked)
    return revoked


async def _leave(call: Call) -> None:
    await call.body(Departure)
    member = call.caller
    call.pool.enrolments.withdraw(member)
    _show_out(call, member, has_stopped_its_jobs=True)
    call.pool.hub.commit()
    log.info("The machine %s left the pool", member.name)


def _show_out(call: Call, member: Member, *, has_stopped_its_jobs: bool) -> None:
    call.pool.hub.hang_up(member.id)
    call.pool.hub.handle(MachineWithdrew(member.id, has_stopped_its_jobs))


ROUTES = (
    Route("/v1/authority", None, _authority),
    Route("/v1/enrol", None, _enrol),
    Route("/v1/leave", (Role.MACHINE,), _leave),
    Route("/v1/invite", (Role.ADMIN,), _invite),
    Route("/v1/revoke", (Role.ADMIN,), _revoke),
)
