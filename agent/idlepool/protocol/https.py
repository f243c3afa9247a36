"""Calling the manager's HTTPS routes, and moving files to and from its store."""

import hashlib
import ssl
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec
import requests
from requests.adapters import HTTPAdapter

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


class Unreachable(UserError):
    """The manager did not answer, or could not just now. The same call may work later."""


class Refused(UserError):
    def __init__(self, status: int, refusal: Refusal) -> None:
        super().__init__(refusal.cause, fix=refusal.fix)
        self.status = status


class _PoolAdapter(HTTPAdapter):
    """Trusts one TLS context alone. By default requests would add public authorities, and any in the environment."""

    def __init__(self, context: ssl.SSLContext) -> None:
        super().__init__()
        self._context = context

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, _ = super().build_connection_pool_key_attributes(request, verify, cert)
        checks = "CERT_REQUIRED" if self._context.verify_mode == ssl.CERT_REQUIRED else "CERT_NONE"
        return host, {"ssl_context": self._context, "server_hostname": MANAGER_NAME, "cert_reqs": checks}

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        pass


class _Upload:
    """Exactly `size` bytes of a file, so that one that changes meanwhile is refused instead of hanging the call."""

    def __init__(self, path: Path, size: int, progress: Progress) -> None:
        self._path, self._size, self._progress = path, size, progress

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[bytes]:
        with self._path.open("rb") as file:
            for offset in range(0, self._size, _PIECE_BYTES):
                length = min(_PIECE_BYTES, self._size - offset)
                self._progress(length)
                yield file.read(length).ljust(length, b"\0")


def _ignore(size: int) -> None:
    pass


class ManagerConnection:
    def __init__(self, addresses: Sequence[str], trust: str | ssl.SSLContext, token: str = "") -> None:
        self.addresses = tuple(addresses)
        self._token = token
        self._session = requests.Session()
        self._session.auth = self._authorise
        self._session.mount("https://", _PoolAdapter(client_context(trust) if isinstance(trust, str) else trust))

    def close(self) -> None:
        self._session.close()

    def prefer(self, address: str) -> None:
        self.addresses = (address, *(other for other in self.addresses if other != address))

    def call(self, route: str, body: object, answer: type[T]) -> T:
        """Every route that is called this way is safe to repeat, or harmless if it is."""
        response = self._request("POST", route, data=msgspec.json.encode(body))
        try:
            return msgspec.json.decode(response.content, type=answer)
        except msgspec.DecodeError as mismatch:
            raise UserError(
                f"the manager's answer makes no sense ({mismatch})", fix="Check that both run the same release."
            ) from None

    def upload(self, path: Path, entry: FileEntry, *, attempt: str = "", progress: Progress = _ignore) -> None:
        body = _Upload(path, entry.size, progress)
        self._request("PUT", f"files/{entry.sha256}", params={"attempt": attempt}, data=body)

    def download(self, entry: FileEntry, into: IO[bytes], *, attempt: str = "", progress: Progress = _ignore) -> None:
        if entry.sha256 == EMPTY_SHA256:
            return
        digest = hashlib.sha256()
        with self._request("GET", f"files/{entry.sha256}", params={"attempt": attempt}, stream=True) as response:
            try:
                for piece in response.iter_content(_PIECE_BYTES):
                    progress(len(piece))
                    digest.update(piece)
                    into.write(piece)
            except requests.RequestException:
                raise Unreachable(f"the connection broke while fetching {entry.name}") from None
        if digest.hexdigest() != entry.sha256:
            raise Refused(410, Refusal(f"the manager's copy of {entry.name} is damaged"))

    def _authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _request(self, method: str, route: str, **options: Any) -> requests.Response:
        causes = {}
        for address in self.addresses:
            try:
                response = self._session.request(
                    method,
                    f"https://{address}/v1/{route}",
                    timeout=(_CONNECT_SECONDS, _ANSWER_SECONDS),
                    proxies={"https": "", "all": ""} if is_loopback(address) else None,
                    allow_redirects=False,
                    **options,
                )
            except requests.RequestException as failure:
                causes[address] = plain_cause(failure)
                continue
            self.prefer(address)
            return _accepted(response)
        raise Unreachable(
            "cannot reach the manager at " + ", ".join(f"{address} ({cause})" for address, cause in causes.items()),
            fix="Check that `idlepool manager` is running there, and that no firewall is in the way.",
        )


def _accepted(response: requests.Response) -> requests.Response:
    if response.status_code < 300:
        return response
    try:
        refusal = msgspec.json.decode(response.content, type=Refusal)
    except (msgspec.DecodeError, requests.RequestException):
        refusal = Refusal(f"the manager answered {response.status_code} {response.reason}")
    if response.status_code >= 500:
        raise Unreachable(refusal.cause, fix=refusal.fix)
    raise Refused(response.status_code, refusal)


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
