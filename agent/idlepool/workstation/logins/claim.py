"""The right to lend a machine's cores, which one agent holds at a time.

Any account can take it with no shared file, and the kernel frees it however its holder ends. It is a name in Linux's
abstract socket namespace, a global mutex's name on Windows, and on macOS a lock on a folder that all can open.
"""

import hashlib
import os
import socket
import sys
from contextlib import ExitStack, suppress
from pathlib import Path


class CoreClaim:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._held: ExitStack | None = None

    def take(self) -> bool:
        """Whether it is held now."""
        if self._held is None:
            with suppress(OSError), ExitStack() as holding:
                _seize(self._root, holding)
                self._held = holding.pop_all()
        return self._held is not None

    def close(self) -> None:
        if self._held:
            self._held.close()


def _seize(root: Path, holding: ExitStack) -> None:
    name = f"idlepool-cores-{hashlib.sha256(os.fsencode(root)).hexdigest()[:16]}"
    if sys.platform == "win32":
        import _winapi
        import ctypes

        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        kernel.CreateMutexW.restype = ctypes.c_void_p
        handle = kernel.CreateMutexW(None, False, rf"Global\{name}")
        refusal = ctypes.get_last_error()  # Another account's is denied to us; our own account's "already exists".
        if handle:
            holding.callback(_winapi.CloseHandle, handle)
        if not handle or refusal == _winapi.ERROR_ALREADY_EXISTS:
            raise ctypes.WinError(refusal)
    elif sys.platform == "darwin":
        import fcntl

        shared = root / "Users/Shared"
        folder = os.open(shared if shared.is_dir() else root, os.O_RDONLY)
        holding.callback(os.close, folder)
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    else:
        holding.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0{name}")
