"""Who is let in, and the calls that are under way, so that whoever is put out is cut off at once."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus

from aiohttp import web

from idlepool import clock
from idlepool.database import transaction
from idlepool.manager.address_lists import Address, AddressLists, parse_network, plain_address
from idlepool.manager.audit import REFUSED, Audit
from idlepool.manager.dashboard.browsers import HOMES_ALONE, Browsers
from idlepool.manager.enrolments import ASK_AGAIN, Enrolments, Member, UnknownSecret
from idlepool.manager.throttle import Throttle
from idlepool.protocol.api import Refusal, Role
from idlepool.protocol.https import Refused
from idlepool.protocol.overview import BROWSER_PREFIX, RELAY_HEADER

_HELD_SECONDS = 1
_LOCALHOST = plain_address("127.0.0.1")
"""Where a call to this machine's name comes from, if that resolves to 127.0.1.1, as on Debian."""
_WORTH_RECORDING = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS)


class NotNow(Refused):
    """The same call may work later, or from elsewhere."""


@dataclass(eq=False, slots=True)
class Visit:
    """One call."""

    address: Address
    is_from_this_machine: bool
    patience: asyncio.Timeout
    member: Member | None = None
    cut_for: Refused | None = None

    def is_admitted_by(self, lists: AddressLists) -> bool:
        return self.is_from_this_machine or lists.admit(self.address)


class Gate:
    def __init__(self, database: sqlite3.Connection, enrolments: Enrolments) -> None:
        self._database, self._enrolments = database, enrolments
        self.audit = Audit(database)
        self.browsers = Browsers(database, enrolments)
        query = "SELECT network FROM address_lists WHERE list = ?"
        self.lists = AddressLists(
            *([parse_network(row[0]) for row in database.execute(query, (name,))] for name in ("allow", "deny"))
        )
        self._throttle = Throttle()
        self._visits: set[Visit] = set()

    @asynccontextmanager
    async def admitting(self, request: web.Request, roles: tuple[Role, ...] | None) -> AsyncIterator[Visit]:
        """Raises Refused at the start, or from wherever the block is waiting when its caller is put out."""
        ours = request.get_extra_info("sockname")
        if not (ours and request.remote):
            raise ConnectionError
        address = plain_address(request.remote)
        visit = Visit(address, address in (_LOCALHOST, plain_address(ours[0])), asyncio.timeout(None))
        try:
            self._check(visit, request, roles)
            async with visit.patience:
                self._visits.add(visit)
                try:
                    yield visit
                finally:
                    self._visits.discard(visit)
            if visit.cut_for:  # Its answer was ready just then.
                raise TimeoutError
        except TimeoutError:
            if not visit.cut_for:
                raise
            if request.writer.output_size and request.transport:
                request.transport.abort()  # It is too late for words. The caller gets them when it calls again.
            raise visit.cut_for from None
        except Refused as refusal:
            if isinstance(refusal, UnknownSecret) and self._throttle.note_failure(address, clock.steady()):
                cause = f"{refusal.cause}, and there have been too many failed logins from {address}"
                self._note(visit, throttled := NotNow(HTTPStatus.TOO_MANY_REQUESTS, Refusal(cause, refusal.fix)))
                await asyncio.sleep(_HELD_SECONDS)
                raise throttled from None
            self._note(visit, refusal)
            raise

    def change_lists(self, lists: AddressLists) -> list[Member]:
        """Returns the members whom that has cut off."""
        rows = [(each, "allow") for each in lists.allow.listed()] + [(each, "deny") for each in lists.deny.listed()]
        with transaction(self._database) as database:
            database.execute("DELETE FROM address_lists")
            database.executemany("INSERT INTO address_lists VALUES (?, ?)", rows)
        self.lists = lists
        return self._cut(lambda visit: None if visit.is_admitted_by(lists) else _wrong_address(visit.address))

    def cut_off(self, members: list[Member], but: Visit | None = None) -> None:
        now = time.time()
        reasons = {member.id: _no_longer(member, now) for member in members}
        self._cut(lambda visit: reasons.get(visit.member.id) if visit.member and visit is not but else None)

    def _cut(self, reason_for: Callable[[Visit], Refused | None]) -> list[Member]:
        cut = []
        for visit in self._visits:
            if not visit.cut_for and (reason := reason_for(visit)):
                visit.cut_for = reason
                visit.patience.reschedule(0)
                cut += [visit.member] if visit.member else []
        return cut

    def _check(self, visit: Visit, request: web.Request, roles: tuple[Role, ...] | None) -> None:
        if not visit.is_admitted_by(self.lists):
            raise _wrong_address(visit.address)
        token, relay_key = token_of(request), relay_key_of(request)
        is_browser = bool(relay_key) or token.startswith(BROWSER_PREFIX)
        if is_browser and request.path.startswith(HOMES_ALONE):
            raise Refused(HTTPStatus.FORBIDDEN, Refusal("that is not open to a browser"))
        if roles is None:
            return
        if is_browser:
            member = self.browsers.bearer_of(token, relay_key, time.time())
        elif known := self._enrolments.bearer_of(token):
            member = known
        else:
            raise UnknownSecret("the manager does not know this home")
        visit.member = member
        if refusal := _no_longer(member, time.time()):
            raise refusal
        if member.role not in roles:
            raise Refused(HTTPStatus.FORBIDDEN, Refusal(f"that is not open to a {member.role}"))

    def _note(self, visit: Visit, refusal: Refused) -> None:
        if refusal.status in _WORTH_RECORDING:
            self.audit.count(visit.member, str(visit.address), REFUSED, refusal.cause, time.time())


def token_of(request: web.Request) -> str:
    return request.headers.get("Authorization", "").removeprefix("Bearer ")


def relay_key_of(request: web.Request) -> str:
    return request.headers.get(RELAY_HEADER, "")


def _wrong_address(address: Address) -> Refused:
    fix = "Call from a network that it allows, or ask its administrator."
    return NotNow(HTTPStatus.FORBIDDEN, Refusal(f"the pool takes no calls from {address}", fix))


def _no_longer(member: Member, now: float) -> Refused | None:
    if (standing := member.standing(now)) == "member":
        return None
    fate = "expired" if standing == "expired" else "been revoked"
    fix = "Restart the manager, or run `idlepool recover` there." if member.role is Role.ADMIN else ASK_AGAIN
    return Refused(HTTPStatus.UNAUTHORIZED, Refusal(f"this home's place in the pool has {fate}", fix))
