"""The presence of everyone who is logged in: the shell around `merging`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from idlepool import clock
from idlepool.accounts import Account
from idlepool.workstation.control.server import Hear, Instruct
from idlepool.workstation.logins.claim import CoreClaim
from idlepool.workstation.logins.login import Roll, Source
from idlepool.workstation.logins.merging import Attendance, Witness
from idlepool.workstation.logins.roll_call import follow_logins
from idlepool.workstation.presence.reading import Presence, Reading, Watching


class Everyone:
    def __init__(self, sensors: Presence, root: Path, own: Witness | None) -> None:
        self.on_roll: Callable[[], None] = lambda: None
        self._sensors, self._root, self._has_screen = sensors, root, own is not None
        self._claim = CoreClaim(root)
        self._closed = threading.Event()
        self._report: Callable[[Reading], None] = lambda reading: None
        # Also held while reporting, so that an older reading never overtakes a newer one.
        self._lock = threading.Lock()
        self._attendance = Attendance(own)
        self._instruct: dict[Witness, Instruct] = {}
        self._watching = Watching(terminals=False)
        self._sent: Reading | None = None

    def start(self, report: Callable[[Reading], None], job_cpu_seconds: Callable[[], float]) -> None:
        self._report = report
        following = (self._root, self._listed, self._closed)
        threading.Thread(target=follow_logins, args=following, name="logins", daemon=True).start()
        self._sensors.start(self._sensed, job_cpu_seconds)

    def configure(self, watching: Watching) -> None:
        self._sensors.configure(watching._replace(tripwire=watching.tripwire and self._has_screen))
        with self._lock:
            self._watching = watching._replace(terminals=False)  # The agent's own sensors see every terminal.
            self._attendance.asked_for(watching, clock.steady())
            for instruct in self._instruct.values():
                instruct(self._watching)

    def close(self) -> None:
        self._closed.set()
        self._sensors.close()
        self._claim.close()

    @property
    def roll(self) -> Roll:
        return self._attendance.roll or Roll(Source.NONE)

    def sign_of(self, account: Account) -> str:
        with self._lock:
            readings = (each.reading for each in self._attendance.reporters if each.account == account)
            return next((reading.sign for reading in readings if reading and reading.sign), "")

    @contextmanager
    def reporter(self, witness: Witness, instruct: Instruct) -> Iterator[Hear]:
        def hear(reading: Reading) -> None:
            with self._lock:
                self._attendance.heard(witness, reading, clock.steady())
                self._send(only_news=True)

        with self._lock:
            self._attendance.reporters.append(witness)
            self._instruct[witness] = instruct
            instruct(self._watching)
        try:
            yield hear
        finally:
            with self._lock:
                del self._instruct[witness]
                self._attendance.left(witness, clock.steady())
                self._send()

    def _sensed(self, reading: Reading) -> None:
        with self._lock:
            self._attendance.sensed(reading)
            self._send()

    def _listed(self, roll: Roll) -> None:
        with self._lock:
            for witness, instruct in self._instruct.items():
                if roll.is_complete and witness.logins(self.roll) and not witness.logins(roll):
                    instruct(None)
            self._attendance.listed(roll, clock.steady())
            self._send()
        self.on_roll()

    def _send(self, *, only_news: bool = False) -> None:
        reading = self._attendance.reading(clock.steady())
        if reading is None or self._closed.is_set():
            return
        reading = replace(reading, other_agent=not self._claim.take())
        if not only_news or self._sent is None or _is_news(self._sent, reading):
            self._sent = reading
            self._report(reading)


def _is_news(sent: Reading, reading: Reading) -> bool:
    """That more time has passed can wait for the next tick."""
    just_as_idle = replace(reading, console_idle=sent.console_idle, keyboard_idle=sent.keyboard_idle)
    return reading.console_idle < sent.console_idle or just_as_idle != sent
