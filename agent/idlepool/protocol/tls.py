"""Trust rests on the pool's own authority, not on an address, so the manager can move."""

import ipaddress
import ssl
from urllib.parse import urlsplit

MANAGER_NAME = "manager.idlepool.invalid"
"""The name in every manager's certificate, whatever address it is reached by."""


def client_context(authority_pem: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.load_verify_locations(cadata=authority_pem)
    return context


def is_loopback(address: str) -> bool:
    """A proxy named in the environment could never reach such an address."""
    host = urlsplit(f"//{address}").hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
