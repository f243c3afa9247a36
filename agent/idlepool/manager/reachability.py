"""What stands between a manager and the other machines, as far as its own machine can tell."""

import errno
import ipaddress
import shutil
import socket
import sys
from contextlib import suppress

import psutil


def why_not_listening(failure: OSError, host: str, port: int) -> tuple[str, str]:
    """The cause and the fix."""
    elsewhere = "choose another port with --listen, as in --listen '*:9621'"
    if failure.errno == errno.EADDRINUSE:
        return f"the port is already in use, by {_holder_of(port)}", f"Stop that, or {elsewhere}."
    if failure.errno == errno.EADDRNOTAVAIL or isinstance(failure, socket.gaierror):
        return f"{host} is not an address of this machine", f"For all that it has, give --listen '*:{port}'."
    cause = (failure.strerror or str(failure)).partition(" (while")[0].lower()
    return cause, f"{elsewhere[0].upper()}{elsewhere[1:]}."


def _holder_of(port: int) -> str:
    with suppress(psutil.Error):
        for each in psutil.net_connections("tcp"):
            if each.status == psutil.CONN_LISTEN and each.laddr and each.laddr.port == port and each.pid:
                return f"{psutil.Process(each.pid).name()} (process {each.pid})"
    return "another program"


def is_loopback_only(host: str) -> bool:
    """Also by a name: on Debian, a machine's own resolves to 127.0.1.1."""
    with suppress(OSError, ValueError):
        return ipaddress.ip_address(host if ":" in host else socket.gethostbyname(host)).is_loopback
    return False


def advice_on(host: str, port: int) -> str:
    return " ".join(loopback_advice(port)) if is_loopback_only(host) else firewall_advice(port)


def loopback_advice(port: int) -> tuple[str, str]:
    return (
        "The manager listens on loopback only, so no other machine can reach it.",
        f"To let them, start it once with --listen '*:{port}', and make new invites.",
    )


def firewall_advice(port: int) -> str:
    """A firewall's rules are for root alone to read, and a call from this machine would not meet them."""
    if sys.platform == "win32":
        rule = f"add rule name=idlepool dir=in action=allow protocol=TCP localport={port}"
        how = f": as administrator, `netsh advfirewall firewall {rule}`"
    elif sys.platform == "darwin":
        how = ": allow idlepool in System Settings, under Network, Firewall"
    elif shutil.which("firewall-cmd"):
        how = f": `sudo firewall-cmd --permanent --add-port={port}/tcp && sudo firewall-cmd --reload`"
    elif shutil.which("ufw", path="/usr/sbin:/sbin"):
        how = f": `sudo ufw allow {port}/tcp`"
    else:
        how = ""
    return f"If other machines time out, open TCP port {port} in the firewall{how}."
