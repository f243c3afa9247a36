"""`idlepool tray`: the icon and, beside a system install, this login's sensors."""

import logging
import sys
import threading

from idlepool.daemon import hear_signals_aside, log_to_stderr
from idlepool.errors import UserError
from idlepool.home import Home, system_is_installed
from idlepool.workstation.control.client import ControlClient
from idlepool.workstation.control.finding import agents_home
from idlepool.workstation.logins.installs import report_to_system
from idlepool.workstation.tray import run_tray

log = logging.getLogger(__name__)


def be_tray() -> None:
    log_to_stderr(Home.current().state / "tray.log")
    stop = threading.Event()
    if sys.platform == "darwin":
        hear_signals_aside(stop.set)
    reports = system_is_installed() and not Home.current().apart
    if reports:
        report_to_system(stop)
    try:
        run_tray(ControlClient(agents_home().control_socket), stop)
    except UserError as obstacle:
        if not reports:
            raise
        log.warning("No tray icon, but this login is still watched for the agent: %s", obstacle)
        stop.wait()
