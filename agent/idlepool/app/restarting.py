"""Starting a daemon again where no service manager does. Run as a module, it keeps the role that it is given.

It stays for as long as the daemon, so it imports next to nothing.
"""

import subprocess
import sys
import time
from collections.abc import Callable

from idlepool.relaunch import own_command

MODULE = "idlepool.app.restarting"
PAUSE_SECONDS = 5
SHORT_LIFE_SECONDS = 60
MOST_SHORT_LIVES = 5
"""In a row. One that cannot start at all, as when another is running, is not tried for ever."""


def keep_running(live: Callable[[], int]) -> bool:
    """`live` runs it once, and returns its exit code. True if in the end it stopped of its own accord."""
    short_lives = 0
    while True:
        began = time.monotonic()
        if live() == 0:
            return True
        short_lives = short_lives + 1 if time.monotonic() - began < SHORT_LIFE_SECONDS else 0
        if short_lives == MOST_SHORT_LIVES:
            return False
        time.sleep(PAUSE_SECONDS)


if __name__ == "__main__":
    sys.exit(0 if keep_running(lambda: subprocess.call(own_command(sys.argv[1]))) else 1)
