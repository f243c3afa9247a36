"""Who belongs to the pool. Secrets and tokens are stored only as hashes."""

import hashlib
import secrets
import sqlite3
from http import HTTPStatus
from typing import NamedTuple

from idlepool.database import transaction
from idlepool.errors import UserError
from idlepool.protocol.api import Enrolled, EnrolRequest, InviteRequest, Refusal, Role
from idlepool.protocol.credentials import home_id
from idlepool.protocol.https import Refused
from idlepool.protocol.names import checked_name, plain_name

_ASK_AGAIN = "Ask the pool's administrator for a new invite."


class Member(NamedTuple):
    id: str
    role: Role
    name: str
    home: str
    revoked: bool


def _hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Enrolments:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def new_invite_secret(self, request: InviteRequest, now: float) -> str:
        user = "" if request.role is Role.MACHINE else checked_name(request.user)
        secret = secrets.token_urlsafe(18)
        row = (_hashed(secret), request.role, user, request.uses, now + request.seconds)
        self._database.execute("INSERT INTO invites VALUES (?, ?, ?, ?, ?, 0)", row)
        return secret

    def redeem(self, request: EnrolRequest, now: float) -> Enrolled:
        key = (_hashed(request.secret),)
        with transaction(self._database) as database:
            query = "SELECT role, user, uses_left, expires, revoked FROM invites WHERE secret_hash = ?"
            invite = database.execute(query, key).fetchone()
            if invite is None:
                raise UserError("the manager does not know this invite", fix=_ASK_AGAIN)
            role, user, uses_left, expires, revoked = invite
            if revoked:
                raise UserError("this invite has been revoked", fix=_ASK_AGAIN)
            if expires <= now:
                raise UserError("this invite has expired", fix=_ASK_AGAIN)
            if uses_left <= 0:
                raise UserError("this invite has already been used", fix=_ASK_AGAIN)
            if request.only_as not in (None, role):
                cause = f"this invite is for a {role}, not for a {request.only_as}"
                raise Refused(HTTPStatus.CONFLICT, Refusal(cause, "Get one from `idlepool invite --machine`."))
            database.execute("UPDATE invites SET uses_left = uses_left - 1 WHERE secret_hash = ?", key)
            return self.enrol(Role(role), user or plain_name(request.host), request.home_key)

    def enrol(self, role: Role, name: str, home_key: str) -> Enrolled:
        token = secrets.token_urlsafe(32)
        row = (secrets.token_hex(6), role, name, home_id(home_key), _hashed(token))
        self._database.execute("INSERT INTO enrolments VALUES (?, ?, ?, ?, ?, 0)", row)
        return Enrolled(role, name, token)

    def bearer_of(self, token: str) -> Member | None:
        query = "SELECT id, role, name, home, revoked FROM enrolments WHERE token_hash = ?"
        row = self._database.execute(query, (_hashed(token),)).fetchone()
        return Member(row[0], Role(row[1]), row[2], row[3], bool(row[4])) if row else None

    def user_names(self) -> list[str]:
        return [
            row[0] for row in self._database.execute("SELECT DISTINCT name FROM enrolments WHERE role != 'machine'")
        ]

    def rename(self, member: Member, name: str) -> None:
        if name != member.name:
            self._database.execute("UPDATE enrolments SET name = ? WHERE id = ?", (name, member.id))

    def withdraw(self, member: Member) -> None:
        self._database.execute("UPDATE enrolments SET revoked = 1 WHERE id = ?", (member.id,))

    def revoke_invite(self, secret: str) -> None:
        if not self._database.execute(
            "UPDATE invites SET revoked = 1 WHERE secret_hash = ?", (_hashed(secret),)
        ).rowcount:
            raise UserError("this pool made no such invite")

    def revoke(self, name: str) -> list[Member]:
        """Revoke a user's every token and unused invite, or one machine, by its name or id."""
        query = "SELECT id, role, name, home FROM enrolments WHERE ? IN (id, name) AND NOT revoked AND role != 'admin'"
        found = [Member(row[0], Role(row[1]), row[2], row[3], True) for row in self._database.execute(query, (name,))]
        if not found:
            raise UserError(f"no user or machine in this pool is called {name!r}")
        if len(found) > 1 and any(member.role is Role.MACHINE for member in found):
            choices = ", ".join(f"{member.id} ({member.role})" for member in found)
            raise UserError(f"several members are called {name!r}", fix=f"Give one of their ids: {choices}.")
        with transaction(self._database) as database:
            database.executemany("UPDATE enrolments SET revoked = 1 WHERE id = ?", [(member.id,) for member in found])
            database.execute("UPDATE invites SET revoked = 1 WHERE user = ?", (name,))
        return found
