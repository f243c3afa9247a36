"""Is the owner there? One file per source; `monitor` gathers them and `sightings` decides."""

import os
import sys

from idlepool.workstation.presence.reading import Presence, Reading, Watching

__all__ = ["Presence", "Reading", "Watching", "system_presence"]


def system_presence() -> Presence:
    if sys.platform == "win32":
        from idlepool.workstation.windows import presence

        return presence.system_presence()
    if sys.platform == "darwin":
        from idlepool.workstation.macos import presence

        return presence.system_presence()
    from idlepool.workstation.presence.monitor import Monitor
    from idlepool.workstation.presence.session import screen_of_session
    from idlepool.workstation.presence.signs import SignReader

    return Monitor(screen_of_session(os.environ), SignReader(os.environ))
