"""A reader of the owner's signs on a system that announces none, so that they change only at a look."""

import select
import socket

from idlepool.workstation.presence.sightings import Signs


class PolledSigns:
    def __init__(self) -> None:
        self._signs = Signs()

    def wait(self, bell: socket.socket, seconds: float, *, for_controllers: bool) -> bool:
        return bool(select.select([bell], [], [], max(0.0, seconds))[0])

    def signs(self) -> Signs:
        return self._signs

    def close(self) -> None:
        pass
