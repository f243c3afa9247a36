"""What every private desktop has: programs that end with it, and a session bus of its own."""

import os
import signal
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from jeepney import message_bus
from jeepney.io.blocking import open_dbus_connection
from jeepney.wrappers import unwrap_msg

from rigs.waiting import wait_until

# No service folders: nothing is started behind the rig's back, so nothing outlives it.
_BUS_CONFIG = """<busconfig>
  <type>session</type>
  <listen>{address}</listen>
  <policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy>
</busconfig>
"""


class Login:
    """Entering it starts nothing more than the bus. Desktops add a screen."""

    def __init__(self, folder: Path):
        self._folder = folder.absolute()
        self._no_system_bus = f"unix:path={self._folder}/no-system-bus"
        self._running = {}
        self._bus = None
        self._moves = 0
        self.env = {"DBUS_SESSION_BUS_ADDRESS": f"unix:abstract=idlepool-login-{os.urandom(8).hex()}"}

    def __enter__(self):
        self._folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as undo:
            undo.callback(self.__exit__)
            self._log_in()
            undo.pop_all()
        return self

    def __exit__(self, *_):
        if self._bus:
            self._bus.close()
        for name in reversed(list(self._running)):
            self._stop(name)

    @property
    def bus_daemon(self):
        return self._running["dbus-daemon"]

    def start_bus(self):
        if self._bus:
            self._bus.close()
        address = self.env["DBUS_SESSION_BUS_ADDRESS"]
        config = self._folder / "bus.conf"
        config.write_text(_BUS_CONFIG.format(address=address))
        bus = self._start("dbus-daemon", f"--config-file={config}", "--print-address", stdout=subprocess.PIPE)
        assert bus.stdout.readline(), self._log("dbus-daemon")
        self._bus = open_dbus_connection(address)

    def stop_bus(self):
        self._stop("dbus-daemon")

    def _log_in(self):
        self.start_bus()

    def _environment(self):
        own = {"HOME": str(self._folder), "LANG": "C.UTF-8", "GDK_BACKEND": "x11", "NO_AT_BRIDGE": "1"}
        return {"PATH": os.environ["PATH"], "GSETTINGS_BACKEND": "memory", **own, **self.env}

    def _start(self, *command, stdout=None, **options):
        name = Path(command[0]).name
        with open(self._folder / f"{name}.log", "ab") as log:
            self._running[name] = subprocess.Popen(
                command,
                env=self._environment(),
                stdin=subprocess.DEVNULL,
                stdout=stdout or log,
                stderr=log,
                process_group=0,
                **options,
            )
        return self._running[name]

    def _stop(self, name):
        with self._running.pop(name) as process:
            family = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
            for signal_number in (signal.SIGTERM, signal.SIGCONT):
                process.send_signal(signal_number)
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        wait_until(lambda: not any(map(_is_alive, family)), f"the children of {name} to end")

    def _log(self, name):
        return (self._folder / f"{name}.log").read_text(errors="replace")

    def _call(self, message):
        return unwrap_msg(self._bus.send_and_get_reply(message, timeout=30))

    def _is_on_bus(self, name):
        return self._call(message_bus.NameHasOwner(name))[0]


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
