"""A job's URL: what may be told of it, and whether the owner's network grant lets the workstation go there."""

import ipaddress
import socket
import ssl
import sys
from base64 import b64encode
from http.client import HTTPConnection
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote, unquote, unquote_to_bytes, urljoin

import psutil

if TYPE_CHECKING:
    from urllib3.util import Url

_USUAL_PORTS = {"http": 80, "https": 443}
_CONNECT_SECONDS = 15
_ANSWER_SECONDS = 120


class Hopeless(Exception):
    """Trying again would not help. The text holds no secret."""

    def __init__(self, cause: str, subcode: int = 0) -> None:
        super().__init__(cause)
        self.subcode = subcode


class WebAddress(NamedTuple):
    url: "Url"

    @classmethod
    def parse(cls, text: str) -> "WebAddress":
        from urllib3.util import parse_url  # Late: an idle agent is spared its memory.

        try:
            url = parse_url(text)
        except ValueError:  # Its message quotes the whole URL.
            raise Hopeless("it is not a well-formed URL") from None
        if url.scheme not in _USUAL_PORTS or not url.host:
            raise Hopeless("only http and https URLs that name a host can be used")
        return cls(url)

    def __str__(self) -> str:
        """Without the login and the query, which is where secrets go."""
        return f"{self.url.scheme}://{self.url.netloc}{self.url.path or ''}"

    @property
    def file_name(self) -> str:
        return unquote((self.url.path or "").rpartition("/")[2])

    def below(self, parts: tuple[str, ...]) -> "WebAddress":
        path = "/".join([(self.url.path or "").rstrip("/"), *map(quote, parts)])
        return WebAddress(self.url._replace(path=path)) if parts else self

    def redirected(self, location: str) -> "WebAddress":
        try:
            url = self.parse(urljoin(self.url._replace(auth=None).url, location)).url
        except (Hopeless, ValueError):
            raise Hopeless("it redirects to something that is not an http or https URL") from None
        if (self.url.scheme, url.scheme) == ("https", "http"):
            raise Hopeless("it redirects from https to plain http")
        is_same_server = (url.scheme, url.netloc) == (self.url.scheme, self.url.netloc)
        return WebAddress(url._replace(auth=url.auth or self.url.auth) if is_same_server else url)

    def headers(self) -> dict[str, str]:
        headers = {"Host": self.url.netloc or "", "User-Agent": "idlepool"}
        if login := self.url.auth:
            login = login if ":" in login else f"{login}:"
            headers["Authorization"] = f"Basic {b64encode(unquote_to_bytes(login)).decode()}"
        return headers

    def connect(self) -> HTTPConnection:
        """Directly, as a job would: a proxy's login is the owner's, and a proxy would not keep to the grant."""
        host, port = (self.url.host or "").strip("[]"), self.url.port or _USUAL_PORTS[self.url.scheme or ""]
        if port in _closed_ports():
            raise Hopeless(f"port {port} is kept from jobs, because a display may listen there")
        connection = HTTPConnection(host, port)
        connection.sock = _dial(host, port)
        connection.sock.settimeout(_ANSWER_SECONDS)
        if self.url.scheme == "https":
            connection.sock = ssl.create_default_context().wrap_socket(connection.sock, server_hostname=host)
        return connection


def _dial(host: str, port: int) -> socket.socket:
    """The address that is checked is the one that is called, whatever the name resolves to next."""
    failure: OSError | Hopeless = Hopeless("on Windows, jobs may not reach the workstation's own addresses")
    for *_, (address, *_) in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
        if sys.platform == "win32" and is_this_machine(str(address)):
            continue
        try:
            return socket.create_connection((str(address), port), _CONNECT_SECONDS)
        except OSError as error:
            failure = error
    raise failure


def is_this_machine(text: str) -> bool:
    address = ipaddress.ip_address(text.partition("%")[0])
    address = getattr(address, "ipv4_mapped", None) or address
    own = {each.address.partition("%")[0] for card in psutil.net_if_addrs().values() for each in card}
    return address.is_loopback or address.is_unspecified or str(address) in own


def _closed_ports() -> list[int]:
    """Those that this system's sandbox keeps from a job with the network."""
    if sys.platform == "linux":
        from idlepool.workstation.sandbox.granting import closed_ports

        return closed_ports()
    if sys.platform == "darwin":
        from idlepool.workstation.macos.sandbox.profile import SCREEN_PORTS

        return list(SCREEN_PORTS)
    return []
