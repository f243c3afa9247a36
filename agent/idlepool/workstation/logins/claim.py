"""The right to lend a machine's cores, which one agent holds at a time.

It is a name in Linux's abstract socket namespace: any account can take it with no shared folder, and the kernel frees
it however its holder ends. Nothing listens on it.
"""

import hashlib
import os
import socket
from contextlib import suppress
from pathlib import Path


class CoreClaim:
    def __init__(self, root: Path) -> None:
        self._name = f"\0idlepool-cores-{hashlib.sha256(os.fsencode(root)).hexdigest()[:16]}"
        self._socket = socket.socket(socket.AF_UNIX)
        self._held = False

    def take(self) -> bool:
        """Whether it is held now."""
        if not self._held:
            with suppress(OSError):
                self._socket.bind(self._name)
                self._held = True
        return self._held

    def close(self) -> None:
        self._socket.close()
