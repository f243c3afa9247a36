"""Is the owner there? One file per source; `monitor` gathers them and `sightings` decides."""

import os
import sys

from idlepool.workstation.presence.reading import Presence, Reading, Watching

__all__ = ["Presence", "Reading", "Watching", "system_presence"]


def system_presence() -> Presence:
    if sys.platform == "win32":
        from idlepool.workstation.windows.presence import system_presence as presence
    elif sys.platform == "darwin":
        from idlepool.workstation.macos.presence import system_presence as presence
    else:
        presence = _linux_presence
    return presence()


if sys.platform == "linux":

    def _linux_presence() -> Presence:
        from idlepool.workstation.presence.monitor import Monitor
        from idlepool.workstation.presence.session import screen_of_session
        from idlepool.workstation.presence.signs import SignReader

        return Monitor(screen_of_session(os.environ), SignReader(os.environ))
