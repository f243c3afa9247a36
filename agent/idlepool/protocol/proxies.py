"""Which proxy, if any, leads to the manager. HTTPS calls and the agent's WebSocket both go by this."""

import ipaddress
import os
import sys
from binascii import b2a_base64
from collections.abc import Iterator, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import quote, unquote, unquote_to_bytes, urlsplit

from idlepool.protocol.tls import is_loopback


class UnusableProxy(OSError):
    pass


class Way(NamedTuple):
    address: str
    proxy: str = ""
    """As it was written, so it may hold a password. Empty for none."""

    def proxy_url(self) -> str:
        """In the one spelling that both libraries read alike."""
        try:
            parts = urlsplit(self.proxy if "://" in self.proxy else f"http://{self.proxy}")
            host, port = parts.hostname, parts.port
        except ValueError:
            host = None
        if not host or "@" in parts.path + parts.query + parts.fragment:
            raise UnusableProxy(
                "write it as http://HOST:PORT or http://NAME:PASSWORD@HOST:PORT, with %2F for / and so on"
            )
        if parts.scheme != "http":
            raise UnusableProxy("its address must start with http://")
        name, password = (quote(unquote(part or ""), safe="") for part in (parts.username, parts.password))
        login = f"{name}:{password}@" if name else ""
        return f"http://{login}{f'[{host}]' if ':' in host else host}:{port or 80}"

    def proxy_login(self) -> dict[str, str]:
        """As a header, if there is one."""
        login = unquote_to_bytes(urlsplit(self.proxy_url()).netloc.rpartition("@")[0])
        return {"Proxy-Authorization": f"Basic {b2a_base64(login, newline=False).decode()}"} if login else {}

    def failure(self, cause: str) -> str:
        if not self.proxy:
            return f"{self.address} ({cause})"
        return f"{self.address} through the proxy {self.proxy.rpartition('@')[2]} ({cause})"


def ways_to(addresses: Sequence[str], remembered: str = "") -> Iterator[Way]:
    """A proxy that the environment or the system names is obeyed.

    A service may know of none, so it tries the one by which its home joined. Laptops move, so it then tries without.
    """
    for address in addresses:
        if is_loopback(address) or _is_exempt(address):
            yield Way(address)
        elif named := named_proxy():
            yield Way(address, named)
        else:
            yield from dict.fromkeys((Way(address, remembered), Way(address)))


def named_proxy() -> str:
    proxies = _settings()
    return (proxies.get("https") or proxies.get("all") or "").strip()


def proxy_refusal(status: int) -> str:
    if status in (HTTPStatus.PROXY_AUTHENTICATION_REQUIRED, HTTPStatus.UNAUTHORIZED):
        return "the proxy wants a valid login, as in HTTPS_PROXY=http://NAME:PASSWORD@HOST:PORT"
    if status == HTTPStatus.FORBIDDEN:
        return "the proxy forbids it: have it allow that port, or list the manager in NO_PROXY"
    return f"the proxy could not get through, and answered {status}"


def _settings() -> dict[str, str]:
    """Linux has none but in variables, and what reads them is slow to import."""
    if sys.platform == "linux" and not any(name.lower().endswith("_proxy") for name in os.environ):
        return {}
    from urllib.request import getproxies

    return getproxies()


def _is_exempt(address: str) -> bool:
    """The standard library knows NO_PROXY's names, but neither its networks nor an IPv6 address without brackets."""
    if not (settings := _settings()) and sys.platform == "linux":
        return False
    from urllib.request import proxy_bypass

    for entry in settings.get("no", "").split(","):
        with suppress(ValueError):
            host = ipaddress.ip_address(urlsplit(f"//{address}").hostname or "")
            if host in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    return bool(proxy_bypass(address))
