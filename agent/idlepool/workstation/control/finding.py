"""Which agent an account's commands are about."""

from idlepool.home import Home, system_is_installed
from idlepool.workstation.control.transport import dial


def agents_home() -> Home:
    """The system's, if it is installed and this account runs no agent of its own."""
    own = Home.current()
    return own if own.apart or not system_is_installed() or _is_listening(own) else Home.system()


def _is_listening(home: Home) -> bool:
    try:
        dial(home.control_socket, 1).close()
    except OSError:
        return False
    return True
