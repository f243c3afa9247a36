"""Where the manager listens, and the addresses by which others may find it."""

import ipaddress
import re
import socket
from typing import NamedTuple

import psutil

from idlepool.errors import UserError
from idlepool.manager.reachability import why_not_listening

DEFAULT_LISTEN = "*:9620"
_EVERYWHERE = ("*", "", "0.0.0.0", "::")
_MOST_IN_AN_INVITE = 4


class Endpoint(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Endpoint":
        match = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|(\*|[\w.-]*)):([0-9]{1,5})", text.strip())
        if not match or int(match[3]) > 65535:
            raise UserError(f"{text!r} is not HOST:PORT", fix="Write it like 127.0.0.1:9620, [::1]:9620 or *:9620.")
        return cls(match[1] or match[2], int(match[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def from_this_machine(self) -> "Endpoint":
        return self._replace(host="127.0.0.1") if self.host in _EVERYWHERE else self


def listen(endpoint: Endpoint) -> socket.socket:
    both_families = endpoint.host in _EVERYWHERE and endpoint.host != "0.0.0.0" and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both_families or ":" in endpoint.host else socket.AF_INET
    address = ("" if endpoint.host in _EVERYWHERE else endpoint.host, endpoint.port)
    try:
        return socket.create_server(address, family=family, backlog=1024, dualstack_ipv6=both_families)
    except OSError as failure:
        cause, fix = why_not_listening(failure, *endpoint)
        raise UserError(f"cannot listen on {endpoint}: {cause}", fix=fix) from None


def public_endpoints(endpoint: Endpoint) -> list[Endpoint]:
    if endpoint.host not in _EVERYWHERE:
        return [endpoint]
    families = (socket.AF_INET,) if endpoint.host == "0.0.0.0" else (socket.AF_INET, socket.AF_INET6)
    found = [
        ipaddress.ip_address(entry.address)
        for family in families
        for entries in psutil.net_if_addrs().values()
        for entry in entries
        if entry.family == family
    ]
    routable = [str(address) for address in found if not (address.is_loopback or address.is_link_local)]
    return [endpoint._replace(host=host) for host in (socket.gethostname(), *routable[:_MOST_IN_AN_INVITE])]
