"""Calling the manager's HTTPS routes, and moving files to and from its store."""

import ssl
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPResponse
from pathlib import Path
from typing import IO, Any, TypeVar
from urllib.parse import urlencode

import msgspec

from idlepool.errors import UserError
from idlepool.protocol import versions
from idlepool.protocol.api import Refusal
from idlepool.protocol.connections import ANSWER_SECONDS, CONNECT_SECONDS, FAILURES, Body, Connections
from idlepool.protocol.decoding import decode
from idlepool.protocol.files import EMPTY_SHA256, SMALL_FILE_BYTES, FileEntry
from idlepool.protocol.proxies import UnusableProxy, Way, ways_to
from idlepool.protocol.resuming import Fetched, Patience, Progress
from idlepool.protocol.tls import client_context

T = TypeVar("T")
_Offset: Any = int | None

_PIECE_BYTES = 1 << 18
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
        self._connections: dict[Way, Connections] = {}

    @property
    def enrolment(self) -> str:
        """Changes when this home leaves the pool, or joins another."""
        return self._headers.get("Authorization", "")

    def close(self) -> None:
        by_way, self._connections = self._connections, {}
        for connections in list(by_way.values()):
            connections.close()

    def ways(self) -> Iterator[Way]:
        if last := self.last_way:
            yield last
        yield from (way for way in ways_to(self.addresses, self._remembered_proxy) if way != last)

    def prefer(self, way: Way) -> None:
        self.last_way = way
        self.addresses = (way.address, *(other for other in self.addresses if other != way.address))

    def call(self, route: str, body: object, answer: type[T]) -> T:
        """Every route that is called this way is safe to repeat, or harmless if it is."""
        content = self._request("POST", route, lambda: msgspec.json.encode(body))
        try:
            return decode(content, answer)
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
        seconds = ANSWER_SECONDS if entry.size > SMALL_FILE_BYTES else CONNECT_SECONDS  # It may have to wait its turn.
        route, length = _file_route(entry, attempt, offset=offset), {"Content-Length": str(entry.size - offset)}
        self._request("PUT", route, lambda: _pieces(path, offset, entry.size, progress), length, seconds)

    def _get(self, entry: FileEntry, into: IO[bytes], attempt: str, fetched: Fetched, progress: Progress) -> None:
        route = _file_route(entry, attempt, offset=fetched.size)
        with self._exchange("GET", route, lambda response: response) as response:
            while piece := _next_piece(response, entry):
                progress(len(piece))
                fetched.add(piece)
                if fetched.size > entry.size:
                    return
                into.write(piece)

    def _request(
        self,
        method: str,
        route: str,
        body: Callable[[], Body],
        headers: dict[str, str] | None = None,
        sending_seconds: float = CONNECT_SECONDS,
    ) -> bytes:
        with self._exchange(method, route, HTTPResponse.read, body, headers, sending_seconds) as content:
            return content

    @contextmanager
    def _exchange(
        self,
        method: str,
        route: str,
        take: Callable[[HTTPResponse], T],
        body: Callable[[], Body] = lambda: None,
        headers: dict[str, str] | None = None,
        sending_seconds: float = CONNECT_SECONDS,
    ) -> Iterator[T]:
        """Each way is tried until `take` has had an answer, and gets a body of its own, from the start."""
        causes, headers = [], self._headers | (headers or {})
        for way in self.ways():
            connections = self._connections.get(way) or self._connections.setdefault(
                way, Connections(way, self._context)
            )
            with ExitStack() as stack:
                try:
                    response = stack.enter_context(
                        connections.exchange(method, f"/v1/{route}", body(), headers, sending_seconds)
                    )
                    answer = take(response) if response.status < 300 else _refusal_in(response)
                except FAILURES as failure:
                    causes.append(way.failure(plain_cause(failure)))
                    continue
                self.prefer(way)
                self._has_answered = True
                if not isinstance(answer, UserError):
                    yield answer
                    return
            raise answer
        raise Unreachable(
            f"cannot reach the manager at {', '.join(causes)}",
            fix="Check that `idlepool manager` is running there, and that no firewall is in the way.",
        )


def _file_route(entry: FileEntry, attempt: str, question: str = "", offset: int = 0) -> str:
    return f"files/{entry.sha256}{question}?{urlencode({'attempt': attempt, 'offset': offset})}"


def _next_piece(response: HTTPResponse, entry: FileEntry) -> bytes:
    """Empty at the end."""
    with suppress(*FAILURES):
        if (piece := response.read(_PIECE_BYTES)) or not response.length:
            return piece
    raise Unreachable(f"the connection broke while fetching {entry.name}")


def _refusal_in(response: HTTPResponse) -> Unable | Refused:
    content = response.read()
    try:
        refusal = decode(content, Refusal)
    except msgspec.DecodeError:
        refusal = Refusal(f"the manager answered {response.status} {response.reason}")
    if response.status >= 500 or "Retry-After" in response.headers:
        return Unable(refusal.cause, fix=refusal.fix)
    return Refused(response.status, refusal)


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
    if isinstance(failure, ConnectionRefusedError):
        return "nothing is listening there"
    return (getattr(failure, "strerror", None) or str(failure) or "timed out").lower()
