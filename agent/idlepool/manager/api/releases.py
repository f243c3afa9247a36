"""Callers of other releases: whether they can be served, and which machines have been turned away for it."""

import logging
import re
import time
from http import HTTPStatus
from typing import NamedTuple

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from idlepool import clock
from idlepool.errors import UserError
from idlepool.manager.api.gate import token_of
from idlepool.manager.enrolments import Enrolments
from idlepool.manager.sightings import Sightings
from idlepool.protocol import versions
from idlepool.protocol.api import Refusal
from idlepool.protocol.channel import CHANNEL_PATH, AdJson
from idlepool.protocol.versions import Span

log = logging.getLogger(__name__)

_RELEASE = re.compile(r"idlepool/([0-9][0-9A-Za-z.+!-]{0,39})")
_REMEMBERED_SECONDS = 600
"""A machine that is turned away tries again well within this."""


class _TurnedAway(NamedTuple):
    ad: AdJson
    at: float


class Releases:
    def __init__(self, enrolments: Enrolments, sightings: Sightings) -> None:
        self._enrolments, self._sightings = enrolments, sightings
        self.spoken_by: dict[str, int] = {}
        """The newest protocol of each machine that has called."""
        self._turned_away: dict[str, _TurnedAway] = {}

    def turned_away(self) -> dict[str, AdJson]:
        """By machine: what stands in for its ad."""
        since = clock.steady() - _REMEMBERED_SECONDS
        return {machine: each.ad for machine, each in self._turned_away.items() if each.at > since}

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        said = request.headers.get(versions.HEADER)
        if (span := versions.FIRST if said is None else Span.parse(said)) is None:
            return _refused(HTTPStatus.BAD_REQUEST, Refusal(f"{versions.HEADER} must be written like 1-2"))
        if request.path == CHANNEL_PATH:
            self._note(request, span)
        # A browser, a scraper and a health check speak no protocol of ours.
        if request.path.startswith("/v1/") and (refusal := versions.mismatch(span, versions.SPOKEN)):
            return _refused(HTTPStatus.UPGRADE_REQUIRED, refusal)
        if isinstance(request.match_info.http_exception, web.HTTPNotFound):
            cause = "the manager does not offer this, perhaps because it is an older release"
            return _refused(HTTPStatus.NOT_FOUND, Refusal(cause, "Have the manager upgraded."))
        return await handler(request)

    def _note(self, request: web.Request, span: Span) -> None:
        member = self._enrolments.bearer_of(token_of(request))
        if member is None or member.standing(time.time()) != "member" or member.role != "machine":
            return
        release = _RELEASE.fullmatch(request.headers.get("User-Agent", ""))
        self._sightings.note_call(member.id, release[1] if release else "", time.time())
        self.spoken_by[member.id] = span.newest
        earlier = self._turned_away.pop(member.id, None)
        if refusal := versions.mismatch(span, versions.SPOKEN, f"on {member.name}"):
            reason = str(UserError(refusal.cause, fix=refusal.fix))
            ad = {"Name": member.name, "Machine": member.name, "MachineId": member.id, "Protocol": span.newest}
            ad |= {"State": "Incompatible", "Activity": "Idle", "Available": False, "Reason": reason}
            ad |= {"Arch": "unknown", "OpSys": "unknown", "Cpus": 0, "TotalCpus": 0, "NumJobs": 0}
            self._turned_away[member.id] = _TurnedAway(ad, clock.steady())
            if earlier is None:
                log.warning("Turned away: %s", reason)


RELEASES = web.AppKey("releases", Releases)


def _refused(status: int, refusal: Refusal) -> web.Response:
    return web.Response(body=msgspec.json.encode(refusal), status=status, content_type="application/json")
