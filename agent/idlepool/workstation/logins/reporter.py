"""Runs one login's sensors for the system's agent, which has no screen of its own."""

import threading
from contextlib import closing, suppress

import msgspec

from idlepool.errors import UserError
from idlepool.workstation.control.client import ControlClient
from idlepool.workstation.control.messages import Report
from idlepool.workstation.control.transport import Connection, send_or_hang_up
from idlepool.workstation.presence.reading import Presence, Reading, Watching

_RECONNECT_SECONDS = 1
_decode = msgspec.json.Decoder(Watching | None).decode


class Reporter:
    def __init__(self, client: ControlClient, sensors: Presence, login: str) -> None:
        self._client, self._sensors, self._login = client, sensors, login
        self._lock = threading.Lock()
        self._connection: Connection | None = None

    def run(self, stop: threading.Event) -> None:
        """Outlasts the agent's restarts. Sets `stop` when the login has ended."""
        with closing(self._sensors):
            self._sensors.start(self._pass_on, lambda: 0.0)
            while not stop.is_set():
                with suppress(UserError, OSError, msgspec.DecodeError):
                    self._obey(stop)
                self._sensors.configure(Watching(terminals=False))
                stop.wait(_RECONNECT_SECONDS)

    def _obey(self, stop: threading.Event) -> None:
        with self._client.connect(Report(self._login), None) as connection, connection.makefile("rb") as lines:
            self._connection = connection
            try:
                for watching in map(_decode, lines):
                    if watching is None:
                        stop.set()
                        return
                    self._sensors.configure(watching)
            finally:
                with self._lock:
                    self._connection = None

    def _pass_on(self, reading: Reading) -> None:
        """Straight from the sensor's thread, which must never wait: an agent that is behind gets a new connection."""
        line = msgspec.json.encode(reading) + b"\n"
        with self._lock:
            if connection := self._connection:
                send_or_hang_up(connection, line)
