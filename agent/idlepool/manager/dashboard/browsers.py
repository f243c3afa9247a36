"""The browsers that are signed in, and the links that would sign one in. Secrets are stored only as hashes."""

import hashlib
import secrets
import sqlite3
from http import HTTPStatus

from idlepool.database import transaction
from idlepool.manager.enrolments import Enrolments, Member
from idlepool.protocol.api import Refusal
from idlepool.protocol.https import Refused
from idlepool.protocol.overview import BROWSER_PREFIX, LINK_SECONDS

SIGNED_IN_SECONDS = 7 * 86400
MOST_OF_A_MEMBER = 50
NEW_LINK = "Run `idlepool dashboard` for a new link."
HOMES_ALONE = (
    *("/v1/clusters/", "/v1/deliveries", "/v1/files/", "/v1/local-jobs/", "/v1/remote-files/"),
    *("/v1/enrol", "/v1/dashboard/link"),
)
"""How the paths begin that are closed to a browser."""


class Browsers:
    """A secret counts only with the key of the relay that it was made for, or with none if it was made for none."""

    def __init__(self, database: sqlite3.Connection, enrolments: Enrolments) -> None:
        self._database, self._enrolments = database, enrolments

    def new_link(self, member: Member, relay_key: str, now: float) -> str:
        secret = secrets.token_urlsafe(24)
        with transaction(self._database) as database:
            database.execute("DELETE FROM browsers WHERE expires <= ?", (now,))
            self._add("link", _hashed(secret, relay_key), member, now + LINK_SECONDS)
        return secret

    def sign_in(self, secret: str, relay_key: str, now: float) -> tuple[Member, str]:
        link, token = _hashed(secret, relay_key), BROWSER_PREFIX + secrets.token_urlsafe(32)
        member = self._holder("link", link, now)
        if member is None or member.standing(now) != "member":
            cause = f"this link has been used or has expired: it works once, within {LINK_SECONDS // 60} minutes"
            raise Refused(HTTPStatus.UNAUTHORIZED, Refusal(cause, NEW_LINK))
        with transaction(self._database) as database:
            database.execute("DELETE FROM browsers WHERE secret_hash = ?", (link,))
            self._add("token", _hashed(token, relay_key), member, now + SIGNED_IN_SECONDS)
        return member, token

    def bearer_of(self, token: str, relay_key: str, now: float) -> Member:
        if member := self._holder("token", _hashed(token, relay_key), now):
            return member
        raise Refused(HTTPStatus.UNAUTHORIZED, Refusal("this browser is not signed in", NEW_LINK))

    def sign_out(self, token: str, relay_key: str) -> None:
        with transaction(self._database) as database:
            database.execute("DELETE FROM browsers WHERE secret_hash = ?", (_hashed(token, relay_key),))

    def _holder(self, kind: str, secret_hash: str, now: float) -> Member | None:
        query = "SELECT member FROM browsers WHERE secret_hash = ? AND kind = ? AND expires > ?"
        row = self._database.execute(query, (secret_hash, kind, now)).fetchone()
        return self._enrolments.with_id(row[0]) if row else None

    def _add(self, kind: str, secret_hash: str, member: Member, expires: float) -> None:
        self._database.execute(
            "DELETE FROM browsers WHERE secret_hash IN"
            " (SELECT secret_hash FROM browsers WHERE member = ? AND kind = ? ORDER BY expires DESC LIMIT -1 OFFSET ?)",
            (member.id, kind, MOST_OF_A_MEMBER - 1),
        )
        self._database.execute("INSERT INTO browsers VALUES (?, ?, ?, ?)", (secret_hash, kind, member.id, expires))


def _hashed(secret: str, relay_key: str) -> str:
    return hashlib.sha256(ascii((secret, relay_key)).encode()).hexdigest()
