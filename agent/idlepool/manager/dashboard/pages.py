"""Serves the page's files, and tells browsers how little to let them do."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import msgspec
from aiohttp import web

from idlepool.manager.api.routing import Call, Route
from idlepool.protocol.api import Refusal
from idlepool.protocol.https import Refused
from idlepool.protocol.overview import BROWSER_PREFIX

_FOLDER = Path(__file__).with_name("static")
_PLACE_OF_MODULES = "<!-- The manager names every module here. -->"
_FOR_EVER = "max-age=31536000, immutable"
_TYPES = {
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".svg": "image/svg+xml",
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


class Edition(NamedTuple):
    page: bytes
    files: dict[str, bytes]
    """By their paths beneath /static/. These begin with a digest of them all, so a browser may keep each for ever."""


def edition_in(folder: Path) -> Edition:
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
    digest = hashlib.sha256(msgspec.msgpack.encode(files)).hexdigest()[:16]
    # Otherwise a browser learns of each module only from the one that imports it, a round trip later.
    modules = "".join(f'<link rel="modulepreload" href="static/{name}">' for name in files if name.endswith(".js"))
    page = (
        files.pop("index.html").decode().replace(_PLACE_OF_MODULES, modules).replace('"static/', f'"static/{digest}/')
    )
    return Edition(page.encode(), {f"{digest}/{name}": content for name, content in files.items()})


def page_routes() -> list[Route]:
    """The files are read once, so that an upgrade on disk never gives a browser parts of two releases."""
    edition = edition_in(_FOLDER)

    async def page(_: Call) -> web.Response:
        return web.Response(body=edition.page, content_type="text/html", charset="utf-8")

    async def file(call: Call) -> web.Response:
        if (content := edition.files.get(name := call.request.match_info["name"])) is None:
            raise Refused(404, Refusal("the dashboard has no such file", "Reload the page."))
        content_type = _TYPES.get(Path(name).suffix, "text/plain; charset=utf-8")
        return web.Response(body=content, headers={"Content-Type": content_type, "Cache-Control": _FOR_EVER})

    return [Route("/", None, page, "GET"), Route("/static/{name:.+}", None, file, "GET")]
