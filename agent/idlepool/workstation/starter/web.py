"""A job's http and https inputs and outputs. The agent moves them from outside the sandbox, on a thread of its own."""

import errno
import re
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import IO

from idlepool.protocol.backoff import retry_delays
from idlepool.workstation.starter.throttle import Throttle
from idlepool.workstation.starter.transfers import CalledOff
from idlepool.workstation.starter.web_address import Hopeless, WebAddress

_PIECE_BYTES = 1 << 16
_MOST_REDIRECTS = 10
_MOST_FRUITLESS_TRIES = 13
"""They take about a minute, if each fails at once."""
_LONGEST_WAIT_SECONDS = 60
_MAY_PASS = (408, 425, 429, 500, 502, 503, 504)
_REDIRECTS = (301, 302, 307, 308)


class _Setback(Hopeless):
    """It may pass."""

    wait_seconds = 0


@dataclass
class _Download:
    into: IO[bytes]
    room: int
    version: str = ""
    """What the server calls the content that we have part of. Without it, no download is resumed."""


class Web:
    def __init__(self, throttle: Throttle) -> None:
        self.bytes_received = self.bytes_sent = 0
        self._throttle = throttle
        self._called_off = threading.Event()

    def call_off(self) -> None:
        self._called_off.set()

    def fetch(self, address: WebAddress, into: IO[bytes], room: int) -> None:
        """Raises Hopeless, also for more than `room` bytes."""
        download = _Download(into, room)
        self._persist(f"fetch {address}", lambda: self._get(address, download), into.tell)
        self.bytes_received += into.tell()

    def send(self, path: Path, address: WebAddress) -> None:
        """Raises Hopeless. HTTP cannot resume a PUT, so each try starts afresh."""
        with path.open("rb") as file:
            self._persist(f"send an output to {address}", lambda: self._put(address, file), lambda: 0)
            self.bytes_sent += file.seek(0, 2)

    def _persist(self, task: str, attempt: Callable[[], None], reached: Callable[[], int]) -> None:
        furthest, fruitless, delays = 0, 0, retry_delays()
        while True:
            self._pay(0)
            try:
                return attempt()
            except Hopeless as failure:
                if reached() > furthest:
                    furthest, fruitless, delays = reached(), 0, retry_delays()
                fruitless += 1
                if not isinstance(failure, _Setback) or fruitless >= _MOST_FRUITLESS_TRIES:
                    tries = f" (tried {fruitless} times)" if fruitless > 1 else ""
                    raise Hopeless(f"cannot {task}: {failure}{tries}", failure.subcode) from None
                self._called_off.wait(max(next(delays), min(failure.wait_seconds, _LONGEST_WAIT_SECONDS)))

    def _get(self, address: WebAddress, download: _Download) -> None:
        into = download.into
        offset = into.tell() if download.version else 0
        headers = {"Range": f"bytes={offset}-", "If-Range": download.version} if offset else {}
        with self._exchange(address, headers) as response:
            size = response.length
            if offset and response.status in (HTTPStatus.PARTIAL_CONTENT, HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE):
                part = re.fullmatch(rf"bytes {offset}-\d+/(\d{{1,18}})", response.getheader("Content-Range", ""))
                if not part or _version_of(response) not in ("", download.version):
                    download.version = ""
                    raise _Setback("the server resumed at the wrong place")
                size = int(part[1])
            elif response.status in (HTTPStatus.OK, HTTPStatus.NO_CONTENT):
                into.seek(0)
                into.truncate()
                download.version = _version_of(response)
            else:
                raise _refusal(response)
            _check_room(size or 0, download.room)
            while piece := _next_piece(response):
                _check_room(into.tell() + len(piece), download.room)
                into.write(piece)
                self._pay(len(piece))
            if size is not None and into.tell() != size:
                raise _Setback("the connection broke", errno.ECONNRESET)

    def _put(self, address: WebAddress, file: IO[bytes]) -> None:
        headers = {"Content-Length": str(file.seek(0, 2)), "Content-Type": "application/octet-stream"}
        with self._exchange(address, headers, file) as response:
            if not 200 <= response.status < 300:
                raise _refusal(response)

    @contextmanager
    def _exchange(
        self, address: WebAddress, headers: dict[str, str], body: IO[bytes] | None = None
    ) -> Iterator[HTTPResponse]:
        for _ in range(_MOST_REDIRECTS + 1):
            with _on_the_network():
                connection = address.connect()
            with closing(connection):
                with _on_the_network():
                    with suppress(ConnectionError):  # A server that turns an upload down may say why, and hang up.
                        method, pieces = ("PUT", self._pieces(body)) if body else ("GET", None)
                        connection.request(method, address.url.request_uri, pieces, address.headers() | headers)
                    response = connection.getresponse()
                with response:
                    moved = response.status in _REDIRECTS or (response.status == HTTPStatus.SEE_OTHER and not body)
                    if not (moved and (location := response.getheader("Location"))):
                        yield response
                        return
            address = address.redirected(location)
        raise Hopeless(f"it redirects more than {_MOST_REDIRECTS} times")

    def _pieces(self, file: IO[bytes]) -> Iterator[bytes]:
        file.seek(0)
        while piece := file.read(_PIECE_BYTES):
            self._pay(len(piece))
            yield piece

    def _pay(self, size: int) -> None:
        self._throttle.spend(size, self._called_off)
        if self._called_off.is_set():
            raise CalledOff


@contextmanager
def _on_the_network() -> Iterator[None]:
    """Tells the network's failures from the disk's. What the server or the library said may quote a secret."""
    try:
        yield
    except ssl.SSLCertVerificationError as failure:
        raise Hopeless(f"the workstation does not trust its certificate ({failure.verify_message})") from None
    except OSError as failure:
        raise _Setback((failure.strerror or "no answer came").lower(), max(failure.errno or 0, 0)) from None
    except HTTPException:
        raise _Setback("its answer was cut short, or is not HTTP") from None
    except ValueError:
        raise Hopeless("it is not a well-formed URL") from None


def _next_piece(response: HTTPResponse) -> bytes:
    with _on_the_network():
        return response.read1(_PIECE_BYTES)


def _check_room(size: int, room: int) -> None:
    if size > room:
        left = f"{max(room, 0) >> 10:,} KiB"
        raise Hopeless(f"it is larger than the {left} left of the job's disk: raise request_disk", errno.EFBIG)


def _version_of(response: HTTPResponse) -> str:
    tag = response.getheader("ETag", "")
    return tag if tag.startswith('"') else response.getheader("Last-Modified", "")


def _refusal(response: HTTPResponse) -> Hopeless:
    phrase = next((known.phrase for known in HTTPStatus if known == response.status), "")
    cause = f"the server answered {response.status} {phrase}".strip()
    if response.status not in _MAY_PASS:
        return Hopeless(cause, response.status)
    setback = _Setback(cause, response.status)
    if re.fullmatch("[0-9]{1,9}", asked := response.getheader("Retry-After", "")):
        setback.wait_seconds = int(asked)
    return setback
