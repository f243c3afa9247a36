"""A workstation for the demo: the real agent, with an owner who comes and goes on cue from standard input."""

import sys
import threading
from collections.abc import Callable

from idlepool import clock
from idlepool.app.tethered import follow_parent
from idlepool.daemon import log_to_stderr
from idlepool.home import Home
from idlepool.workstation.launch import run_agent
from idlepool.workstation.presence import Reading, Watching, system_presence

SIT_DOWN, LEAVE, WATCH_SCREEN = "sit down", "leave", "watch the screen"
_REPORT_SECONDS = 0.25


class PlayedOwner:
    def __init__(self) -> None:
        self._left_at: float | None = None
        self._watching_since: float | None = None
        self._screen = system_presence()
        self._changed = threading.Event()
        self._closed = False

    def cue(self, line: str) -> None:
        if line == WATCH_SCREEN:
            self._watching_since = clock.steady()
        else:
            self._left_at, self._watching_since = clock.steady() if line == LEAVE else None, None
        self._changed.set()

    def start(self, report: Callable[[Reading], None], job_cpu_seconds: Callable[[], float]) -> None:
        self._screen.start(self._see_screen, job_cpu_seconds)
        threading.Thread(target=self._play, args=(report,), daemon=True).start()

    def configure(self, watching: Watching) -> None:
        self._screen.configure(watching._replace(terminals=False))

    def close(self) -> None:
        self._closed = True
        self._screen.close()

    def _see_screen(self, reading: Reading) -> None:
        since = self._watching_since
        if since is not None and not reading.fault and reading.console_idle < clock.steady() - since:
            self.cue(SIT_DOWN)

    def _play(self, report: Callable[[Reading], None]) -> None:
        while not self._closed:
            self._changed.clear()
            left_at = self._left_at
            idle = 0.0 if left_at is None else clock.steady() - left_at
            report(Reading(idle, idle, owner_cores=0.0, job_cores=0.0))
            self._changed.wait(_REPORT_SECONDS)


if __name__ == "__main__":
    owner = PlayedOwner()
    follow_parent(owner.cue)
    log_to_stderr()
    run_agent(Home.current(), policy_file=None, name=sys.argv[1], tray="tray" in sys.argv[2:], presence=owner)
