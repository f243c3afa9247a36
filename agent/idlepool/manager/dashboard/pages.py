"""Serves the page's files, and tells browsers how little to let them do."""

from pathlib import Path

from aiohttp import web

from idlepool.manager.api.routing import Call, Route
from idlepool.protocol.api import Refusal
from idlepool.protocol.https import Refused
from idlepool.protocol.overview import BROWSER_PREFIX

_FOLDER = Path(__file__).with_name("static")
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".svg": "image/svg+xml",
    ".png": "image/png",
}
"""Not left to `mimetypes`, which on Windows believes whatever the registry says."""
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:;"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_PROTECTIONS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Permissions-Policy": "camera=(), microphone=(), geolocation=()",
}


async def protect(request: web.Request, response: web.StreamResponse) -> None:
    """For every answer but those to a home, which a browser never sees."""
    authorization = request.headers.get("Authorization")
    if authorization is None or BROWSER_PREFIX in authorization:
        response.headers.update(_PROTECTIONS)
        response.headers.setdefault("Cache-Control", "no-store")


def page_routes() -> list[Route]:
    """No path that a caller gives is ever joined to a folder."""
    files = {path.relative_to(_FOLDER).as_posix(): path for path in _FOLDER.rglob("*") if path.is_file()}

    async def serve(call: Call) -> web.FileResponse:
        if (path := files.get(call.request.match_info.get("name", "index.html"))) is None:
            raise Refused(404, Refusal("the dashboard has no such file"))
        content_type = _TYPES.get(path.suffix, "text/plain; charset=utf-8")
        return web.FileResponse(path, headers={"Content-Type": content_type, "Cache-Control": "no-cache"})

    return [Route("/", None, serve, "GET"), Route("/static/{name:.+}", None, serve, "GET")]
