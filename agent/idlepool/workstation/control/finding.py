"""Which agent an account's commands are about."""

import socket

from idlepool.home import Home, system_is_installed
from idlepool.workstation.control.address import short_address


def agents_home() -> Home:
    """The system's, if it is installed and this account runs no agent of its own."""
    own = Home.current()
    return own if own.apart or not system_is_installed() or _is_listening(own) else Home.system()


def _is_listening(home: Home) -> bool:
    try:
        with socket.socket(socket.AF_UNIX) as probe, short_address(home.control_socket) as address:
            probe.settimeout(1)
            probe.connect(address)
    except OSError:
        return False
    return True
