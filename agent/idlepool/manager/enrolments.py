"""Who belongs to the pool. Secrets and tokens are stored only as hashes."""

import hashlib
import math
import secrets
import sqlite3
from http import HTTPStatus
from typing import Literal, NamedTuple

from idlepool.database import transaction
from idlepool.errors import UserError
from idlepool.protocol.api import Enrolled, EnrolRequest, InviteRequest, Refusal, Role
from idlepool.protocol.credentials import home_id
from idlepool.protocol.https import Refused
from idlepool.protocol.names import checked_name, plain_name

ASK_AGAIN = "Ask the pool's administrator for a new invite."
_NOT_PEOPLE = (Role.MACHINE, Role.SCRAPER)


class UnknownSecret(Refused):
    """A failed login: a token or an invite that this pool never gave out."""

    def __init__(self, cause: str) -> None:
        super().__init__(HTTPStatus.UNAUTHORIZED, Refusal(cause, ASK_AGAIN))


class Member(NamedTuple):
    id: str
    role: Role
    name: str
    home: str
    revoked: bool
    ends: float | None

    def standing(self, now: float) -> Literal["member", "expired", "revoked"]:
        return "revoked" if self.revoked else "expired" if self.ends is not None and self.ends <= now else "member"


def invite_label(secret: str) -> str:
    """Tells invites apart in the audit log, and gives nothing of them away."""
    return _hashed(secret)[:8]


def _hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _dead_invite(fate: str) -> Refused:
    return Refused(HTTPStatus.UNAUTHORIZED, Refusal(f"this invite has {fate}", ASK_AGAIN))


class Enrolments:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def new_invite_secret(self, request: InviteRequest, now: float) -> str:
        user = "" if request.role is Role.MACHINE else checked_name(request.user)
        if request.ends is not None and request.ends <= now:
            raise UserError("that membership would already be over", fix="Give a later date, or check the clocks.")
        secret, expires = secrets.token_urlsafe(18), min(now + request.seconds, request.ends or math.inf)
        row = (_hashed(secret), request.role, user, request.uses, expires, request.ends)
        self._database.execute("INSERT INTO invites VALUES (?, ?, ?, ?, ?, 0, ?)", row)
        return secret

    def redeem(self, request: EnrolRequest, now: float) -> Enrolled:
        key = (_hashed(request.secret),)
        with transaction(self._database) as database:
            query = "SELECT role, user, uses_left, expires, revoked, ends FROM invites WHERE secret_hash = ?"
            invite = database.execute(query, key).fetchone()
            if invite is None:
                raise UnknownSecret("the manager does not know this invite")
            role, user, uses_left, expires, revoked, ends = invite
            if revoked:
                raise _dead_invite("been revoked")
            if expires <= now:
                raise _dead_invite("expired")
            if uses_left <= 0:
                raise _dead_invite("already been used")
            if request.only_as not in (None, role):
                cause = f"this invite is for a {role}, not for a {request.only_as}"
                raise Refused(HTTPStatus.CONFLICT, Refusal(cause, "Get one from `idlepool invite --machine`."))
            database.execute("UPDATE invites SET uses_left = uses_left - 1 WHERE secret_hash = ?", key)
            return self.enrol(Role(role), user or plain_name(request.host), request.home_key, ends)

    def enrol(self, role: Role, name: str, home_key: str, ends: float | None = None) -> Enrolled:
        token = secrets.token_urlsafe(32)
        row = (secrets.token_hex(6), role, name, home_id(home_key), _hashed(token), ends)
        self._database.execute("INSERT INTO enrolments VALUES (?, ?, ?, ?, ?, 0, ?, 0)", row)
        return Enrolled(role, name, token)

    def bearer_of(self, token: str) -> Member | None:
        return next(iter(self._members("token_hash = ?", _hashed(token))), None)

    def with_id(self, member_id: str) -> Member | None:
        return next(iter(self._members("id = ?", member_id)), None)

    def everyone(self) -> list[Member]:
        return sorted(self._members("1"), key=lambda member: (member.role, member.name))

    def user_names(self) -> list[str]:
        return [
            row[0]
            for row in self._database.execute("SELECT DISTINCT name FROM enrolments WHERE role IN ('user', 'admin')")
        ]

    def rename(self, member: Member, name: str) -> None:
        if name != member.name:
            self._database.execute("UPDATE enrolments SET name = ? WHERE id = ?", (name, member.id))

    def withdraw(self, member: Member) -> None:
        self._database.execute("UPDATE enrolments SET revoked = 1 WHERE id = ?", (member.id,))

    def revoke_invite(self, secret: str) -> None:
        with transaction(self._database) as database:
            invites = database.execute("UPDATE invites SET revoked = 1 WHERE secret_hash = ?", (_hashed(secret),))
        if not invites.rowcount:
            raise UserError("this pool made no such invite")

    def revoke(self, name: str, now: float) -> list[Member]:
        """One enrolment by its id or, by name, one machine or a user's every token. A user's invites go too."""
        # An id comes first, since a machine chooses its own name, and could take another's id for it.
        found = self._members("id = ? AND NOT revoked", name) or self._members(
            "name = ? AND NOT revoked AND role != 'admin'", name
        )
        found = [member for member in found if member.standing(now) == "member"] or found
        if len(found) > 1 and any(member.role in _NOT_PEOPLE for member in found):
            choices = ", ".join(f"{member.id} ({member.role})" for member in found)
            raise UserError(f"several members are called {name!r}", fix=f"Give one of their ids: {choices}.")
        user = name if not found else found[0].name if found[0].role not in _NOT_PEOPLE else None
        with transaction(self._database) as database:
            database.executemany("UPDATE enrolments SET revoked = 1 WHERE id = ?", [(member.id,) for member in found])
            invites = database.execute(
                "UPDATE invites SET revoked = 1"
                " WHERE user = ? AND role != 'machine' AND NOT revoked AND uses_left AND expires > ?",
                (user, now),
            )
        if not (found or invites.rowcount):
            if admins := self._members("name = ? AND NOT revoked", name):
                ids = ", ".join(member.id for member in admins)
                raise UserError(f"{name!r} is an administrator", fix=f"To revoke such a token, give its id: {ids}.")
            raise UserError(f"no user or machine in this pool is called {name!r}", fix="`idlepool members` lists them.")
        return [member._replace(revoked=True) for member in found]

    def newly_expired(self, now: float) -> list[Member]:
        return self._members("ends <= ? AND NOT (revoked OR shown_out)", now)

    def note_shown_out(self, members: list[Member]) -> None:
        with transaction(self._database) as database:
            database.executemany("UPDATE enrolments SET shown_out = 1 WHERE id = ?", [(each.id,) for each in members])

    def _members(self, condition: str, *values: object) -> list[Member]:
        query = f"SELECT id, role, name, home, revoked, ends FROM enrolments WHERE {condition}"
        rows = self._database.execute(query, values)
        return [Member(row[0], Role(row[1]), row[2], row[3], bool(row[4]), row[5]) for row in rows]
