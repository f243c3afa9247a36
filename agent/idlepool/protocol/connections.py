"""HTTPS connections to the manager, kept open from one call to the next.

This uses `http.client` directly: urllib3 on top of it doubles the cost of a call, and slows every command's start.
"""

import errno
import select
import socket
import ssl
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse, InvalidURL
from urllib.parse import urlsplit

from idlepool.protocol.proxies import UnusableProxy, Way, proxy_refusal
from idlepool.protocol.tls import MANAGER_NAME

CONNECT_SECONDS = 5
ANSWER_SECONDS = 90
FAILURES = (OSError, HTTPException)
"""What a connection raises when it cannot be made, or breaks."""
_KEPT_CONNECTIONS = 12
_RECORD_BYTES = 1 << 14

Body = bytes | Iterable[bytes] | None


class _Connection(HTTPConnection):
    """Sends a small request in one TLS record, so that the manager is woken once."""

    _unsent = b""

    def send_whole(self, method: str, path: str, body: Body, headers: Mapping[str, str]) -> bool:
        """False if the manager hung up first, as it may after a refusal that is still there to be read."""
        try:
            self.request(method, path, body, headers)
            self._flush()
        except OSError as failure:
            # A Mac gives EPROTOTYPE for a write to a socket that is just closing.
            if isinstance(failure, ConnectionError | ssl.SSLEOFError) or failure.errno == errno.EPROTOTYPE:
                return False
            raise
        return True

    def send(self, data: bytes) -> None:  # type: ignore[override]
        if len(self._unsent) + len(data) <= _RECORD_BYTES:
            self._unsent += data
        else:
            self._flush()
            self.sock.sendall(data)

    def _flush(self) -> None:
        unsent, self._unsent = self._unsent, b""
        self.sock.sendall(unsent)


class Connections:
    """Those by one way, which trust `context` alone. Threads may share them."""

    def __init__(self, way: Way, context: ssl.SSLContext) -> None:
        self._way, self._context = way, context
        self._idle: deque[_Connection] = deque()
        self._is_closed = False

    def close(self) -> None:
        """One that is in use is closed once its exchange is over."""
        self._is_closed = True
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    @contextmanager
    def exchange(
        self, method: str, path: str, body: Body, headers: Mapping[str, str], sending_seconds: float
    ) -> Iterator[HTTPResponse]:
        """The connection is used again only if the block reads the whole answer."""
        connection, is_reusable = self._reused() or self._opened(sending_seconds), False
        try:
            connection.sock.settimeout(sending_seconds)
            is_sent = connection.send_whole(method, path, body, headers)
            connection.sock.settimeout(ANSWER_SECONDS)
            with connection.getresponse() as response:
                yield response
                is_reusable = is_sent and response.isclosed() and not (response.length or response.will_close)
        finally:
            if is_reusable and len(self._idle) < _KEPT_CONNECTIONS:
                self._idle.append(connection)
            else:
                connection.close()
            if self._is_closed:
                self.close()

    def _reused(self) -> _Connection | None:
        with suppress(IndexError):
            while _has_hung_up((connection := self._idle.pop()).sock):
                connection.close()
            return connection
        return None

    def _opened(self, seconds: float) -> _Connection:
        try:
            manager = urlsplit(f"//{self._way.address}")
            first = urlsplit(self._way.proxy_url()) if self._way.proxy else manager
            if not manager.hostname:  # It would be taken for this machine.
                raise InvalidURL("the address names no host")
            connection = _Connection(manager.hostname, manager.port or 443)
            plain = socket.create_connection((first.hostname, first.port or 443), seconds)
        except ValueError as mistake:
            raise InvalidURL(self._way.address) from mistake
        with plain:  # Once wrapped, it has nothing left to close.
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._way.proxy and (status := ask_for_tunnel(plain, self._way)) != HTTPStatus.OK:
                raise UnusableProxy(proxy_refusal(status))
            connection.sock = self._context.wrap_socket(plain, server_hostname=MANAGER_NAME)
        return connection


def ask_for_tunnel(proxy: socket.socket, way: Way) -> int:
    """The status that the proxy answers with. Python 3.11's own tunnel misspells an IPv6 address."""
    headers = {"Host": way.address} | way.proxy_login()
    lines = [f"CONNECT {way.address} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    proxy.sendall("\r\n".join([*lines, "", ""]).encode())
    with HTTPResponse(proxy, method="CONNECT") as response:
        response.begin()
    return response.status


def _has_hung_up(idle: socket.socket) -> bool:
    """Nothing else makes an idle connection readable."""
    if sys.platform == "win32":
        return bool(select.select([idle], [], [], 0)[0])
    watch = select.poll()  # `select` fails for a descriptor above 1023.
    watch.register(idle, select.POLLIN)
    return bool(watch.poll(0))
