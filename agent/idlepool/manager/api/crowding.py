"""Keeps a caller from filling the manager with calls that wait, or that never finish arriving."""

import asyncio
from collections import Counter
from collections.abc import Hashable
from http import HTTPStatus

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from idlepool.protocol.api import MAX_BODY_BYTES, Refusal

SILENCE_SECONDS = 120
"""For a connection's next request to begin and its head to arrive. Longer than any long poll."""
MOST_OPEN_CALLS = 256
_MOST_OPEN_BYTES = 2 * MAX_BODY_BYTES
_SLOWEST_BYTES_A_SECOND = 16 << 10


def against_crowding(silence_seconds: float = SILENCE_SECONDS) -> Middleware:
    """Counts for each route apart, so that a user's many `wait`s never shut out the shadow that would end them."""
    calls: Counter[Hashable] = Counter()
    sizes: Counter[Hashable] = Counter()

    @web.middleware
    async def middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
        key = (request.headers.get("Authorization") or request.remote, request.match_info.route.resource)
        # A file is streamed and may be throttled to a trickle. Any other body is held whole.
        size = 0 if request.method == "PUT" else min(request.content_length or 0, MAX_BODY_BYTES)
        if calls[key] >= MOST_OPEN_CALLS:
            return _later(f"this home has {MOST_OPEN_CALLS} calls of this kind open already, which is the limit")
        if sizes[key] + size > _MOST_OPEN_BYTES:
            return _later(f"this home's calls of this kind would come to over {_MOST_OPEN_BYTES >> 20} MiB at once")
        seconds = silence_seconds + size / _SLOWEST_BYTES_A_SECOND
        deadline = asyncio.get_running_loop().call_later(seconds, _cut_if_unfinished, request) if size else None
        calls[key] += 1
        sizes[key] += size
        try:
            return await handler(request)
        finally:
            if deadline:
                deadline.cancel()
            calls[key] -= 1
            sizes[key] -= size
            if not calls[key]:
                del calls[key], sizes[key]

    return middleware


def _cut_if_unfinished(request: web.Request) -> None:
    if request.transport and not request.content.is_eof():
        request.transport.abort()


def _later(cause: str) -> web.Response:
    body = msgspec.json.encode(Refusal(cause, "Run fewer commands at once: one `wait` can take many jobs."))
    headers = {"Retry-After": "5", "Content-Type": "application/json"}
    response = web.Response(body=body, status=HTTPStatus.TOO_MANY_REQUESTS, headers=headers)
    response.force_close()
    return response
