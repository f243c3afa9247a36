"""Calling the manager's HTTPS routes, and moving files to and from its store.

This uses urllib3 directly: requests on top of it would cost every idle agent 4 MiB.
"""

import re
import ssl
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import IO, Any, TypeVar
from urllib.parse import unquote, urlencode

import msgspec
import urllib3
from urllib3.exceptions import HTTPError

from idlepool.errors import UserError
from idlepool.protocol import versions
from idlepool.protocol.api import Refusal
from idlepool.protocol.decoding import decode
from idlepool.protocol.files import EMPTY_SHA256, SMALL_FILE_BYTES, FileEntry
from idlepool.protocol.proxies import UnusableProxy, Way, proxy_refusal, ways_to
from idlepool.protocol.resuming import Fetched, Patience, Progress
from idlepool.protocol.tls import MANAGER_NAME, client_context

T = TypeVar("T")
_Offset: Any = int | None

_CONNECT_SECONDS = 5
_ANSWER_SECONDS = 90
_PIECE_BYTES = 1 << 18
_KEPT_CONNECTIONS = 12
_UPLOAD_PATIENCE_SECONDS = 60
_DOWNLOAD_PATIENCE_SECONDS = 600
"""Longer, since what has arrived is lost with the call. The store keeps an unfinished upload."""


class Unreachable(UserError):
    """The manager did not answer, or could not just now. The same call may work later."""


class Unable(Unreachable):
    """The manager answered, to say that it cannot."""


class Refused(UserError):
    def __init__(self, status: int, refusal: Refusal) -> None:
        super().__init__(refusal.cause, fix=refusal.fix)
        self.status = status


def _pieces(path: Path, start: int, size: int, progress: Progress) -> Iterator[bytes]:
    """Exactly up to `size`, so that a file that changes meanwhile is refused instead of hanging the call."""
    with path.open("rb") as file:
        file.seek(start)
        for offset in range(start, size, _PIECE_BYTES):
            length = min(_PIECE_BYTES, size - offset)
            progress(length)
            yield file.read(length).ljust(length, b"\0")


def _ignore(size: int) -> None:
    pass


class ManagerConnection:
    def __init__(self, addresses: Sequence[str], trust: str | ssl.SSLContext, token: str = "", proxy: str = "") -> None:
        self.addresses = tuple(addresses)
        self.last_way: Way | None = None
        """That by which the manager last answered."""
        self._remembered_proxy = proxy
        self._headers = {versions.HEADER: str(versions.SPOKEN)}
        self._headers |= {"Authorization": f"Bearer {token}"} if token else {}
        self._context = client_context(trust) if isinstance(trust, str) else trust
        self._has_answered = False
        self._pools: dict[Way, urllib3.PoolManager] = {}

    @property
    def enrolment(self) -> str:
        """Changes when this home leaves the pool, or joins another."""
        return self._headers.get("Authorization", "")

    def close(self) -> None:
        pools, self._pools = self._pools, {}
        for way, pool in pools.items():
            pool.connection_from_url(f"https://{way.address}").close()

    def ways(self) -> Iterator[Way]:
        if last := self.last_way:
            yield last
        yield from (way for way in ways_to(self.addresses, self._remembered_proxy) if way != last)

    def prefer(self, way: Way) -> None:
        self.last_way = way
        self.addresses = (way.address, *(other for other in self.addresses if other != way.address))

    def call(self, route: str, body: object, answer: type[T]) -> T:
        """Every route that is called this way is safe to repeat, or harmless if it is."""
        response = self._request("POST", route, lambda: msgspec.json.encode(body))
        try:
            return decode(response.data, answer)
        except msgspec.DecodeError as mismatch:
            raise UserError(
                f"the manager's answer makes no sense ({mismatch})", fix="Check that both run the same release."
            ) from None

    def upload(
        self,
        path: Path,
        entry: FileEntry,
        *,
        attempt: str = "",
        progress: Progress = _ignore,
        advance: Progress = _ignore,
    ) -> None:
        """Goes on from what the store has. `advance` also hears of each jump, so that its sum is the position."""
        position = 0

        def move_to(offset: int) -> None:
            nonlocal position
            advance(offset - position)
            position = offset

        def sending(size: int) -> None:
            progress(size)
            move_to(position + size)

        patience, may_start_over = Patience(_UPLOAD_PATIENCE_SECONDS, progress), True
        if self._has_answered:
            patience.reached(0)
        while True:
            try:
                offset: int | None = 0
                if entry.size > SMALL_FILE_BYTES:
                    offset = self.call(_file_route(entry, attempt, "/received"), entry.size, _Offset)
                    patience.reached(offset or 0)
                if offset is not None:
                    move_to(offset)
                    self._put(path, entry, attempt, offset, sending)
                move_to(entry.size)
                return
            except Refused as refusal:
                if refusal.status != HTTPStatus.CONFLICT or not may_start_over:
                    raise
                may_start_over = False
            except Unreachable as obstacle:
                if isinstance(obstacle, Unable) or not patience.wait():
                    raise

    def download(
        self,
        entry: FileEntry,
        into: IO[bytes],
        *,
        attempt: str = "",
        progress: Progress = _ignore,
        fetched: Fetched | None = None,
    ) -> None:
        """A caller that means to try again passes the same `fetched` each time."""
        if entry.sha256 == EMPTY_SHA256:
            return
        fetched, patience = fetched or Fetched(), Patience(_DOWNLOAD_PATIENCE_SECONDS, progress)
        while True:
            try:
                self._get(entry, into, attempt, fetched, progress)
                break
            except Unreachable as obstacle:
                if fetched.size:
                    patience.reached(fetched.size)
                if isinstance(obstacle, Unable) or not patience.wait():
                    raise
        if (fetched.size, fetched.digest.hexdigest()) != (entry.size, entry.sha256):
            with suppress(UserError):
                self.call(_file_route(entry, attempt, "/check"), None, type(None))
            raise Refused(410, Refusal(f"the manager's copy of {entry.name} is damaged"))

    def _put(self, path: Path, entry: FileEntry, attempt: str, offset: int, progress: Progress) -> None:
        # urllib3 sends under its timeout for connecting, and a large file may have to wait its turn.
        waiting = {"timeout": _ANSWER_SECONDS} if entry.size > SMALL_FILE_BYTES else {}
        route, length = _file_route(entry, attempt, offset=offset), {"Content-Length": str(entry.size - offset)}
        self._request("PUT", route, lambda: _pieces(path, offset, entry.size, progress), length, options=waiting)

    def _get(self, entry: FileEntry, into: IO[bytes], attempt: str, fetched: Fetched, progress: Progress) -> None:
        response = self._request("GET", _file_route(entry, attempt, offset=fetched.size), stream=True)
        try:
            for piece in response.stream(_PIECE_BYTES):
                progress(len(piece))
                fetched.add(piece)
                if fetched.size > entry.size:
                    return
                into.write(piece)
        except HTTPError:
            raise Unreachable(f"the connection broke while fetching {entry.name}") from None
        finally:
            # A connection that was read to the end is already back in its pool, and stays open.
            response.close()
            response.release_conn()

    def _request(
        self,
        method: str,
        route: str,
        body: Callable[[], bytes | Iterator[bytes] | None] = lambda: None,
        headers: dict[str, str] | None = None,
        *,
        stream: bool = False,
        options: dict[str, Any] | None = None,
    ) -> urllib3.BaseHTTPResponse:
        """Each address that is tried gets a body of its own, from the start."""
        causes = []
        for way in self.ways():
            try:
                if way not in self._pools:
                    self._pools[way] = _pool_for(way, self._context)
                response = self._pools[way].urlopen(
                    method,
                    f"https://{way.address}/v1/{route}",
                    body=body(),
                    headers=self._headers | (headers or {}),
                    redirect=False,
                    preload_content=not stream,
                    **(options or {}),
                )
            except (HTTPError, UnusableProxy) as failure:
                causes.append(way.failure(plain_cause(failure)))
                continue
            self.prefer(way)
            self._has_answered = True
            return _accepted(response)
        raise Unreachable(
            f"cannot reach the manager at {', '.join(causes)}",
            fix="Check that `idlepool manager` is running there, and that no firewall is in the way.",
        )


def _file_route(entry: FileEntry, attempt: str, question: str = "", offset: int = 0) -> str:
    return f"files/{entry.sha256}{question}?{urlencode({'attempt': attempt, 'offset': offset})}"


def _pool_for(way: Way, context: ssl.SSLContext) -> urllib3.PoolManager:
    """Trusts `context` alone."""
    options: dict[str, Any] = {
        "ssl_context": context,
        "cert_reqs": context.verify_mode,
        "server_hostname": MANAGER_NAME,
        "timeout": urllib3.Timeout(connect=_CONNECT_SECONDS, read=_ANSWER_SECONDS),
        "retries": False,
        "maxsize": _KEPT_CONNECTIONS,
    }
    if not way.proxy:
        return urllib3.PoolManager(**options)
    url = urllib3.util.parse_url(way.proxy_url())
    login = urllib3.make_headers(proxy_basic_auth=url.auth and unquote(url.auth, "latin-1"))  # Its very bytes.
    return urllib3.ProxyManager(url.url, proxy_headers=login, **options)


def _accepted(response: urllib3.BaseHTTPResponse) -> urllib3.BaseHTTPResponse:
    if response.status < 300:
        return response
    try:
        refusal = decode(response.data, Refusal)
    except (msgspec.DecodeError, HTTPError):
        refusal = Refusal(f"the manager answered {response.status} {response.reason}")
    if response.status >= 500 or "Retry-After" in response.headers:
        raise Unable(refusal.cause, fix=refusal.fix)
    raise Refused(response.status, refusal)


def plain_cause(failure: BaseException) -> str:
    """The innermost reason for a failed connection, without the libraries' wrapping."""
    while not isinstance(failure, ssl.SSLError) and (inner := failure.__cause__ or failure.__context__):
        failure = inner
    if isinstance(failure, ssl.SSLCertVerificationError):
        if "expired" in failure.verify_message or "not yet valid" in failure.verify_message:
            return f"its {failure.verify_message}: check both machines' clocks"
        return "what answers there is not this pool's manager"
    if isinstance(failure, ssl.SSLError):
        return "what answers there is not an idlepool manager"
    if isinstance(failure, UnusableProxy):
        return str(failure)
    if refused := re.match(r"Tunnel connection failed: ([0-9]+)", str(failure)):  # `http.client` has no type for it.
        return proxy_refusal(int(refused[1]))
    if isinstance(failure, ConnectionRefusedError):
        return "nothing is listening there"
    return (getattr(failure, "strerror", None) or str(failure) or "timed out").lower()
