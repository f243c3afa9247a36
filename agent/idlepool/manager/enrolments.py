"""Who belongs to the pool. Secrets and tokens are stored only as hashes."""

import hashlib
import math
import secrets
import sqlite3
from collections.abc import Collection
from http import HTTPStatus
from typing import Literal, NamedTuple

from idlepool.database import transaction
from idlepool.errors import UserError
from idlepool.protocol.api import Enrolled, EnrolRequest, InviteRequest, Refusal, Role
from idlepool.protocol.credentials import home_id
from idlepool.protocol.https import Refused
from idlepool.protocol.names import checked_name, plain_name

ASK_AGAIN = "Ask the pool's administrator for a new invite."
_MOST_CHOICES = 20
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
    group: str = ""
    host: str = ""

    def standing(self, now: float) -> Literal["member", "expired", "revoked"]:
        return "revoked" if self.revoked else "expired" if self.ends is not None and self.ends <= now else "member"


def invite_label(secret: str) -> str:
    """Tells invites apart in the audit log, and gives nothing of them away."""
    return _hashed(secret)[:8]


def _hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _dead_invite(fate: str) -> Refused:
    return Refused(HTTPStatus.UNAUTHORIZED, Refusal(f"this invite has {fate}", ASK_AGAIN))


def _only_one(name: str, found: list[Member], kind: str) -> Member:
    if not found:
        raise UserError(f"no {kind} in this pool is called {name[:80]!r}", fix="`idlepool members --all` lists them.")
    if len(found) > 1:
        raise _namesakes(name, found)
    return found[0]


def _namesakes(name: str, found: list[Member]) -> UserError:
    choices = ", ".join(f"{each.id} ({'revoked ' * each.revoked}{each.role})" for each in found[:_MOST_CHOICES])
    fix = f"Give one of their ids: {choices}. `idlepool members --all` says when each machine was last seen."
    return UserError(f"several members are called {name!r}", fix=fix)


class Enrolments:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def new_invite_secret(self, request: InviteRequest, now: float) -> str:
        user = "" if request.role is Role.MACHINE else checked_name(request.user)
        if request.group and request.role is not Role.MACHINE:
            raise UserError("only machines are in groups")
        if self._database.execute("SELECT 1 FROM removals WHERE user = ?", (user,)).fetchone():
            raise UserError(
                f"the user {user} is still being removed", fix="Try again shortly, once any backup is over."
            )
        if request.ends is not None and request.ends <= now:
            raise UserError("that membership would already be over", fix="Give a later date, or check the clocks.")
        secret, expires = secrets.token_urlsafe(18), min(now + request.seconds, request.ends or math.inf)
        row = (_hashed(secret), request.role, user, request.uses, expires, request.ends)
        with transaction(self._database) as database:
            if request.group:
                database.execute("INSERT OR IGNORE INTO machine_groups VALUES (?, '')", (checked_name(request.group),))
            database.execute("INSERT INTO invites VALUES (?, ?, ?, ?, ?, 0, ?, ?)", (*row, request.group))
        return secret

    def redeem(self, request: EnrolRequest, now: float) -> Enrolled:
        key = (_hashed(request.secret),)
        with transaction(self._database) as database:
            query = (
                "SELECT role, user, uses_left, expires, revoked, ends, machine_group FROM invites WHERE secret_hash = ?"
            )
            invite = database.execute(query, key).fetchone()
            if invite is None:
                raise UnknownSecret("the manager does not know this invite")
            role, user, uses_left, expires, revoked, ends, group = invite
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
            host = plain_name(request.host)
            return self.enrol(Role(role), user or host, request.home_key, ends, group=group, host=host)

    def enrol(
        self, role: Role, name: str, home_key: str, ends: float | None = None, *, group: str = "", host: str = ""
    ) -> Enrolled:
        token = secrets.token_urlsafe(32)
        row = (secrets.token_hex(6), role, name, home_id(home_key), _hashed(token), ends, group, host)
        columns = "id, role, name, home, token_hash, ends, machine_group, host"
        self._database.execute(f"INSERT INTO enrolments ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        return Enrolled(role, name, token)

    def bearer_of(self, token: str) -> Member | None:
        return next(iter(self._members("token_hash = ?", _hashed(token))), None)

    def with_id(self, member_id: str) -> Member | None:
        return next(iter(self._members("id = ?", member_id)), None)

    def everyone(self) -> list[Member]:
        return sorted(self._members("NOT forgotten"), key=lambda member: (member.role, member.name))

    def user_names(self) -> list[str]:
        query = "SELECT DISTINCT name FROM enrolments WHERE role IN ('user', 'admin') AND NOT forgotten"
        return [row[0] for row in self._database.execute(query)]

    def devices_of(self, user: str) -> list[Member]:
        """Also those that are out. An ordinary user's come first."""
        return self._members("name = ? AND role IN ('user', 'admin') AND NOT forgotten ORDER BY role DESC", user)

    def machines_called(self, names: Collection[str]) -> list[Member]:
        """Each by its id or its name."""
        machines = self._members("role = 'machine' AND NOT revoked") if names else []
        known: dict[str, list[Member]] = {}
        for machine in machines:
            known.setdefault(machine.name, []).append(machine)
        known |= {machine.id: [machine] for machine in machines}
        return [_only_one(name, known.get(name, []), "machine") for name in dict.fromkeys(names)]

    def one_machine_or_user(self, name: str) -> list[Member]:
        """By id or name, and whether in the pool or out. For a user, all their devices."""
        found = self._members("id = ? AND NOT forgotten", name) or self._members("name = ? AND NOT forgotten", name)
        people = [member for member in found if member.role not in _NOT_PEOPLE]
        one = _only_one(name, [*(member for member in found if member not in people), *people[:1]], "user or machine")
        return [one] if one.role in _NOT_PEOPLE else self.devices_of(one.name)

    def forget(self, member: Member) -> None:
        """The row stays, without the name: a restored backup must still know that this token is void."""
        self._database.execute(
            "UPDATE enrolments SET revoked = 1, forgotten = 1, name = '', host = '', machine_group = '', seen_on = '',"
            " version = '' WHERE id = ?",
            (member.id,),
        )

    def revoke_administrators(self) -> list[Member]:
        """Their invites too."""
        with transaction(self._database) as database:
            found = self._members("role = 'admin' AND NOT revoked")
            database.execute("UPDATE enrolments SET revoked = 1 WHERE role = 'admin'")
            database.execute("UPDATE invites SET revoked = 1 WHERE role = 'admin'")
        return found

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
            raise _namesakes(name, found)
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
        query = f"SELECT id, role, name, home, revoked, ends, machine_group, host FROM enrolments WHERE {condition}"
        rows = self._database.execute(query, values)
        return [Member(row[0], Role(row[1]), row[2], row[3], bool(row[4]), *row[5:]) for row in rows]
