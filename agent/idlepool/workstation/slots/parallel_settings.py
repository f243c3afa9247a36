"""Where other nodes of a parallel job reach this machine. A mistake is a UserError without a place."""

import ipaddress
import re
from contextlib import suppress
from typing import NamedTuple

from idlepool.errors import UserError
from idlepool.text import excerpt

_FEWEST_PORTS = 100
_ALLOWED_PORTS = range(6100, 65536)
"""Below these lie the ports of remote desktops and displays, which the sandbox keeps shut."""


class Ports(NamedTuple):
    first: int = 20000
    last: int = 29999

    @property
    def for_meeting(self) -> range:
        """The manager gives each job one of these. An MPI takes whichever is free, so it must keep out of them."""
        return range(self.first, self.first + (self.last + 1 - self.first) // 4)

    @property
    def for_mpi(self) -> range:
        return range(self.for_meeting.stop, self.last + 1)


def read_ports(text: str) -> Ports:
    if not text:
        return Ports()
    if not (match := re.fullmatch(r"([0-9]{1,5})\s*(?:[-:\u2013]|to)\s*([0-9]{1,5})", text.strip('"'))):
        raise UserError(f"it must be a range of ports, such as 20000-29999, but is {excerpt(text)}")
    ports = Ports(int(match[1]), int(match[2]))
    if not all(port in _ALLOWED_PORTS for port in ports):
        raise UserError(f"it must lie between {_ALLOWED_PORTS[0]} and {_ALLOWED_PORTS[-1]}, but is {excerpt(text)}")
    if ports.last + 1 - ports.first < _FEWEST_PORTS:
        raise UserError(f"it must hold at least {_FEWEST_PORTS} ports, lowest first, but is {excerpt(text)}")
    return ports


def read_address(text: str) -> str:
    if not text:
        return ""
    with suppress(ValueError):
        address = ipaddress.IPv4Address(text.strip('"'))
        if not (address.is_unspecified or address.is_multicast):
            return str(address)
    raise UserError(f"it must be an IPv4 address of this machine, such as 192.168.1.20, but is {excerpt(text)}")
