"""Calling the manager's HTTPS routes, and moving files to and from its store.

This uses urllib3 directly: requests on top of it would cost every idle agent 4 MiB.
"""

import hashlib
import ssl
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, TypeVar
from urllib.parse import unquote, urlencode
from urllib.request import getproxies, proxy_bypass

import msgspec
import urllib3
from urllib3.exceptions import HTTPError

from idlepool.errors import UserError
from idlepool.protocol.api import Refusal
from idlepool.protocol.files import EMPTY_SHA256, FileEntry
from idlepool.protocol.tls import MANAGER_NAME, client_context, is_loopback

T = TypeVar("T")
Progress = Callable[[int], None]
"""Told the size of each piece of a transfer. It may raise, to stop it."""

_CONNECT_SECONDS = 5
_ANSWER_SECONDS = 90
_PIECE_BYTES = 1 << 18
_KEPT_CONNECTIONS = 10


class Unreachable(UserError):
    """The manager did not answer, or could not just now. The same call may work later."""


class Refused(UserError):
    def __init__(self, status: int, refusal: Refusal) -> None:
        super().__init__(refusal.cause, fix=refusal.fix)
        self.status = status


def _pieces(path: Path, size: int, progress: Progress) -> Iterator[bytes]:
    """Exactly `size` bytes of a file, so that one that changes meanwhile is refused instead of hanging the call."""
    with path.open("rb") as file:
        for offset in range(0, size, _PIECE_BYTES):
            length = min(_PIECE_BYTES, size - offset)
            progress(length)
            yield file.read(length).ljust(length, b"\0")


def _ignore(size: int) -> None:
    pass


class ManagerConnection:
    def __init__(self, addresses: Sequence[str], trust: str | ssl.SSLContext, token: str = "") -> None:
        self.addresses = tuple(addresses)
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._context = client_context(trust) if isinstance(trust, str) else trust
        self._pools: dict[str, urllib3.PoolManager] = {}

    def close(self) -> None:
        pools, self._pools = self._pools, {}
        for address, pool in pools.items():
            pool.connection_from_url(f"https://{address}").close()

    def prefer(self, address: str) -> None:
        self.addresses = (address, *(other for other in self.addresses if other != address))

    def call(self, route: str, body: object, answer: type[T]) -> T:
        """Every route that is called this way is safe to repeat, or harmless if it is."""
        response = self._request("POST", route, lambda: msgspec.json.encode(body))
        try:
            return msgspec.json.decode(response.data, type=answer)
        except msgspec.DecodeError as mismatch:
            raise UserError(
                f"the manager's answer makes no sense ({mismatch})", fix="Check that both run the same release."
            ) from None

    def upload(self, path: Path, entry: FileEntry, *, attempt: str = "", progress: Progress = _ignore) -> None:
        length = {"Content-Length": str(entry.size)}
        self._request("PUT", _file_route(entry, attempt), lambda: _pieces(path, entry.size, progress), length)

    def download(self, entry: FileEntry, into: IO[bytes], *, attempt: str = "", progress: Progress = _ignore) -> None:
        if entry.sha256 == EMPTY_SHA256:
            return
        digest = hashlib.sha256()
        response = self._request("GET", _file_route(entry, attempt), stream=True)
        try:
            for piece in response.stream(_PIECE_BYTES):
                progress(len(piece))
                digest.update(piece)
                into.write(piece)
        except HTTPError:
            raise Unreachable(f"the connection broke while fetching {entry.name}") from None
        finally:
            # A connection that was read to the end is already back in its pool, and stays open.
            response.close()
            response.release_conn()
        if digest.hexdigest() != entry.sha256:
            raise Refused(410, Refusal(f"the manager's copy of {entry.name} is damaged"))

    def _request(
        self,
        method: str,
        route: str,
        body: Callable[[], bytes | Iterator[bytes] | None] = lambda: None,
        headers: dict[str, str] | None = None,
        *,
        stream: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        """Each address that is tried gets a body of its own, from the start."""
        causes = {}
        for address in self.addresses:
            try:
                if address not in self._pools:
                    self._pools[address] = _pool_for(address, self._context)
                response = self._pools[address].urlopen(
                    method,
                    f"https://{address}/v1/{route}",
                    body=body(),
                    headers=self._headers | (headers or {}),
                    redirect=False,
                    preload_content=not stream,
                )
            except HTTPError as failure:
                causes[address] = plain_cause(failure)
                continue
            self.prefer(address)
            return _accepted(response)
        raise Unreachable(
            "cannot reach the manager at " + ", ".join(f"{address} ({cause})" for address, cause in causes.items()),
            fix="Check that `idlepool manager` is running there, and that no firewall is in the way.",
        )


def _file_route(entry: FileEntry, attempt: str) -> str:
    return f"files/{entry.sha256}?{urlencode({'attempt': attempt})}"


def _pool_for(address: str, context: ssl.SSLContext) -> urllib3.PoolManager:
    """Trusts `context` alone, and goes through the system's proxy unless the manager is on this machine."""
    options: dict[str, Any] = {
        "ssl_context": context,
        "cert_reqs": context.verify_mode,
        "server_hostname": MANAGER_NAME,
        "timeout": urllib3.Timeout(connect=_CONNECT_SECONDS, read=_ANSWER_SECONDS),
        "retries": False,
        "maxsize": _KEPT_CONNECTIONS,
    }
    proxies = {} if is_loopback(address) or proxy_bypass(address) else getproxies()
    if not (proxy := proxies.get("https") or proxies.get("all")):
        return urllib3.PoolManager(**options)
    url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = urllib3.make_headers(proxy_basic_auth=url.auth and unquote(url.auth))
    return urllib3.ProxyManager(url.url, proxy_headers=login, **options)


def _accepted(response: urllib3.BaseHTTPResponse) -> urllib3.BaseHTTPResponse:
    if response.status < 300:
        return response
    try:
        refusal = msgspec.json.decode(response.data, type=Refusal)
    except (msgspec.DecodeError, HTTPError):
        refusal = Refusal(f"the manager answered {response.status} {response.reason}")
    if response.status >= 500:
        raise Unreachable(refusal.cause, fix=refusal.fix)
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
    if isinstance(failure, ConnectionRefusedError):
        return "nothing is listening there"
    return (getattr(failure, "strerror", None) or str(failure) or "timed out").lower()
