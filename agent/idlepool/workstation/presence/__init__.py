"""Is the owner there? One file per source; `monitor` gathers them and `sightings` decides."""

import os

from idlepool.workstation.presence.monitor import Monitor
from idlepool.workstation.presence.reading import Presence, Reading, Watching
from idlepool.workstation.presence.session import screen_of_session

__all__ = ["Presence", "Reading", "Watching", "system_presence"]


def system_presence() -> Presence:
    from idlepool.workstation.presence.signs import SignReader

    return Monitor(screen_of_session(os.environ), SignReader(os.environ))
