"""A small process that summons a new shadow if this one is killed. Jobs go on without a shadow, but a DAG does not."""

import subprocess
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from idlepool.relaunch import module_command, start_apart

if TYPE_CHECKING:
    from idlepool.home import Home

_PAUSE_SECONDS = 1
"""So that a shadow that is killed at each start does not keep the machine busy."""


class Guardian:
    def __init__(self, home: "Home") -> None:
        self._home = home
        self._process: subprocess.Popen[bytes] | None = None

    def keep_watch(self, is_wanted: bool) -> None:
        if self._process and (not is_wanted or self._process.poll() is not None):
            self._process.kill()
            self._process.communicate()
            self._process = None
        if is_wanted and self._process is None:
            self._process = start_apart(module_command(__name__, self._home.state), stdin=subprocess.PIPE)


def _watch(folder: Path) -> None:
    sys.stdin.buffer.read()  # Only the shadow has the other end.
    time.sleep(_PAUSE_SECONDS)
    from idlepool.home import Home

    home = Home.at(folder)
    # A shadow that stops by itself, or is dismissed, leaves no pid file.
    if (home.shadow_folder / "pid").exists():
        from idlepool.submitter.summon import summon_shadow

        summon_shadow(home)


if __name__ == "__main__":
    _watch(Path(sys.argv[1]))
