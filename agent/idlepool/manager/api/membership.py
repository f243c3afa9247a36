"""Routes for inviting, joining, leaving and revoking, and the end of a membership whose time is up."""

import logging
import math
import time
from datetime import UTC, datetime

from idlepool.manager.api.routing import SUBMITTERS, Call, Pool, Route
from idlepool.manager.enrolments import Member, invite_label
from idlepool.manager.events import MachineWithdrew
from idlepool.manager.install_lines import install_lines
from idlepool.protocol.access import Membership
from idlepool.protocol.administration import Invitation
from idlepool.protocol.api import Departure, Enrolled, EnrolRequest, InviteRequest, Revocation, Role
from idlepool.protocol.invite import Invite, fingerprint_of, looks_like_invite
from idlepool.protocol.tls import is_loopback
from idlepool.release import VERSION
from idlepool.text import count_of

log = logging.getLogger(__name__)


async def _authority(call: Call) -> bytes:
    return call.pool.authority.certificate_der


async def _invite(call: Call) -> Invitation:
    request, now = await call.body(InviteRequest), time.time()
    call.pool.groups.refuse_near_namesake(request.group)
    notes = _notes_on(call.pool, request, now)
    secret = call.pool.enrolments.new_invite_secret(request, now)
    whom = "a machine" if request.role is Role.MACHINE else f"the {request.role} {request.user}"
    whom += f" in the group {request.group}" * bool(request.group)
    terms = f"{count_of(request.uses, 'use')} by {_moment(now + request.seconds)}"
    stay = f", to stay until {_moment(request.ends)}" if request.ends else ""
    call.record("invite", f"{invite_label(secret)} for {whom}: {terms}{stay}")
    invite = str(Invite(call.pool.addresses, fingerprint_of(call.pool.authority.certificate_pem), secret))
    return Invitation(invite, install_lines(invite, request.role, VERSION), notes)


def _notes_on(pool: Pool, request: InviteRequest, now: float) -> list[str]:
    notes = []
    if request.group and not pool.groups.exists(request.group):
        notes.append(f"The group {request.group} is new, and has no policy yet.")
    if request.role in SUBMITTERS and (devices := pool.enrolments.devices_of(request.user)):
        notes.append(f"{request.user} is known already. Whoever uses this invite has their jobs and their share.")
        ends = [each.ends or math.inf for each in devices if each.standing(now) == "member"]
        if ends and max(ends) < (request.ends or math.inf):
            notes.append(f"It outlasts their present membership, which ends at {_moment(max(ends))}.")
    if all(map(is_loopback, pool.addresses)):
        notes.append("The manager listens on loopback only, so no other machine can use this invite.")
    return notes


def _moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"


async def _enrol(call: Call) -> Enrolled:
    request = await call.body(EnrolRequest)
    enrolled = call.pool.enrolments.redeem(request, time.time())
    call.visit.member = call.pool.enrolments.bearer_of(enrolled.token)
    call.record("join", f"as a {enrolled.role}, with invite {invite_label(request.secret)}")
    log.info("%s joined as a %s, from %s", enrolled.name, enrolled.role, call.visit.address)
    return enrolled


async def _members(call: Call) -> list[Membership]:
    now, pool = time.time(), call.pool
    pool.sightings.note_connected(pool.connections, now)

    def described(member: Member) -> Membership:
        day, release = pool.sightings.of(member.id)
        basics = member.id, member.role, member.name, member.ends, member.standing(now)
        return Membership(*basics, member.host, member.group, member.id in pool.connections, release, day)

    return list(map(described, pool.enrolments.everyone()))


async def _revoke(call: Call) -> str:
    name, pool = (await call.body(Revocation)).name, call.pool
    if looks_like_invite(name):
        secret = Invite.parse(name).secret
        pool.room.at_any_cost(lambda: pool.enrolments.revoke_invite(secret))
        call.record("revoke", f"invite {invite_label(secret)}")
        return "the invite"
    members = pool.room.at_any_cost(lambda: pool.enrolments.revoke(name, time.time()))
    pool.gate.cut_off(members, but=call.visit)
    revoked = f"the {members[0].role} {members[0].name}" if members else f"the invites for {name}"
    call.record("revoke", " ".join([revoked, *(f"({member.id})" for member in members)]))
    log.info("%s revoked %s", call.caller.name, revoked)
    for member in members:
        show_out(pool, member, has_stopped_its_jobs=False)
    return revoked + (_what_follows(pool, members[0]) if members else "")


def _what_follows(pool: Pool, member: Member) -> str:
    if member.role is Role.ADMIN:
        return ". The manager gives its own home a new token when it next starts, or `idlepool recover` does now"
    others = [each for each in pool.enrolments.devices_of(member.name) if each.standing(time.time()) == "member"]
    if member.role is Role.USER and others:
        return f" on {member.host or 'one device'}. They keep {count_of(len(others), 'other device')}"
    clusters = pool.hub.core.queue.clusters.values()
    jobs = sum(len(cluster.jobs) for cluster in clusters if cluster.record.owner == member.name)
    if member.role is Role.MACHINE or not jobs:
        return ""
    return f", who still has {count_of(jobs, 'job')} in the queue. `idlepool rm {member.name}` removes them"


async def _leave(call: Call) -> None:
    await call.body(Departure)
    member = call.caller
    call.pool.enrolments.withdraw(member)
    call.record("leave", "")
    call.pool.gate.cut_off([member._replace(revoked=True)], but=call.visit)
    show_out(call.pool, member, has_stopped_its_jobs=True)
    call.pool.hub.commit()
    log.info("The machine %s left the pool", member.name)


def show_out_the_expired(pool: Pool, now: float) -> None:
    if not (members := pool.enrolments.newly_expired(now)):
        return
    pool.gate.cut_off(members)
    for member in members:
        show_out(pool, member, has_stopped_its_jobs=False)
    pool.hub.commit()
    pool.enrolments.note_shown_out(members)
    for member in members:
        pool.gate.audit.record(None, "", "expire", f"the {member.role} {member.name} ({member.id})", now)
        log.info("The membership of the %s %s has expired", member.role, member.name)


def show_out(pool: Pool, member: Member, *, has_stopped_its_jobs: bool) -> None:
    pool.hub.hang_up(member.id)
    pool.hub.handle(MachineWithdrew(member.id, has_stopped_its_jobs))


ROUTES = (
    Route("/v1/authority", None, _authority),
    Route("/v1/enrol", None, _enrol),
    Route("/v1/leave", (Role.MACHINE,), _leave),
    Route("/v1/invite", (Role.ADMIN,), _invite),
    Route("/v1/members", (Role.ADMIN,), _members),
    Route("/v1/revoke", (Role.ADMIN,), _revoke),
)
