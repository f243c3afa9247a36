"""Where the nodes of a parallel job reach each other."""

import ipaddress
import socket
from collections.abc import Sequence
from urllib.parse import urlsplit

import psutil


def own_address(towards_manager: str) -> str:
    """MPIs speak IPv4, so an interface that reaches the manager by IPv6 is known by its other address."""
    if ":" not in towards_manager:
        return towards_manager
    siblings = psutil.net_if_addrs().get(interface_with(towards_manager), [])
    return next((each.address for each in siblings if each.family == socket.AF_INET), towards_manager)


def interface_with(address: str) -> str:
    """Empty if the address is not this machine's."""
    for name, addresses in psutil.net_if_addrs().items():
        if any(each.address.partition("%")[0] == address for each in addresses):
            return name.partition(":")[0]  # `eth0:1` is only a label for a second address of `eth0`.
    return ""


def as_reached_from(node: int, addresses: Sequence[str], manager: str) -> tuple[str, ...]:
    """An agent on the manager's own machine knows itself only by loopback, which means nothing to the others."""
    elsewhere = [address for address in addresses if not _is_loopback(address)]
    if len(elsewhere) in (0, len(addresses)):
        return tuple(addresses)
    if _is_loopback(addresses[node]):
        with socket.socket(socket.AF_INET6 if ":" in elsewhere[0] else socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.connect((elsewhere[0], 9))  # This picks a route, and sends nothing.
            managers_machine = probe.getsockname()[0]
    else:
        managers_machine = socket.gethostbyname(urlsplit(f"//{manager}").hostname or "")
    return tuple(managers_machine if _is_loopback(address) else address for address in addresses)


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback
