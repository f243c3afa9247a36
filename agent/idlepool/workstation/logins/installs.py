"""The two installs differ only in the parts that are chosen here."""

import os
import sys
import threading

from idlepool.accounts import SUPERUSER, is_ours, owner_of, set_access, this_account
from idlepool.errors import UserError
from idlepool.home import Home, machine_root
from idlepool.workstation.control.client import ControlClient
from idlepool.workstation.control.server import ControlServer
from idlepool.workstation.presence import Presence, system_presence


def prepare_folders(home: Home) -> None:
    """For the system's home. A service manager has usually made them already."""
    for folder in (home.state, home.control_socket.parent):
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            folder.mkdir(exist_ok=True)
            if is_ours(folder):
                set_access(folder, others_may_read=folder != home.state)
            elif (
                sys.platform != "win32" or owner_of(folder) != SUPERUSER
            ):  # There, what an installer makes stays its own.
                raise PermissionError
        except PermissionError:
            fix = "Run `idlepool agent --system` as the service's account, and give it this folder."
            raise UserError("this account does not own the folder", file=folder, fix=fix) from None


def senses_and_socket(home: Home) -> tuple[Presence, ControlServer]:
    if home.apart:
        return system_presence(), ControlServer(home.control_socket)

    from idlepool.workstation.logins.everyone import Everyone
    from idlepool.workstation.logins.merging import Witness

    if not home.public:
        own = Witness(this_account(), _this_login())
        return Everyone(system_presence(), machine_root(), own), ControlServer(home.control_socket)

    from idlepool.workstation.logins.reception import Reception

    if sys.platform == "win32":
        from idlepool.workstation.windows.presence import screenless_presence
    elif sys.platform == "darwin":
        from idlepool.workstation.macos.presence import screenless_presence
    else:
        from idlepool.workstation.logins.screenless import screenless_presence

    everyone = Everyone(screenless_presence(), machine_root(), None)
    return everyone, ControlServer(home.control_socket, Reception(home, everyone))


def report_to_system(stop: threading.Event) -> None:
    """On a thread of its own, until `stop`, which it sets when this login ends."""
    from idlepool.workstation.logins.reporter import Reporter

    reporter = Reporter(ControlClient(Home.system().control_socket), system_presence(), _this_login())
    threading.Thread(target=reporter.run, args=(stop,), name="reporter", daemon=True).start()


def _this_login() -> str:
    if sys.platform == "win32":
        from idlepool.workstation.windows.logins import this_login

        return this_login()
    if sys.platform == "darwin":
        from idlepool.workstation.macos.logins import this_login

        return this_login()
    return os.environ.get("XDG_SESSION_ID", "")
