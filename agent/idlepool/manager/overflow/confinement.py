"""Keeps the envoy's writing to its own folder, since a schedd chooses where the bindings put what they fetch.

https://docs.kernel.org/userspace-api/landlock.html
"""

import ctypes
import os
import struct
import sys

assert sys.platform == "linux"

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PATH_BENEATH = 1
_WRITE_FILE = 1 << 1
_MAKE_AND_REMOVE = (1 << 13) - (1 << 4)
_NO_NEW_PRIVILEGES = 38


def write_only_here() -> bool:
    """For good. False if the kernel cannot see to it."""
    libc = ctypes.CDLL(None)

    def call(function: str, *arguments: int | bytes) -> int:
        return int(getattr(libc, function)(*(ctypes.c_long(it) if isinstance(it, int) else it for it in arguments)))

    ruleset = call("syscall", _CREATE_RULESET, struct.pack("Q", _WRITE_FILE | _MAKE_AND_REMOVE), 8, 0)
    if ruleset < 0:
        return False
    for path, rights in (".", _WRITE_FILE | _MAKE_AND_REMOVE), (os.devnull, _WRITE_FILE):
        call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, os.open(path, os.O_PATH)), 0)
    return call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0) == 0 and call("syscall", _RESTRICT_SELF, ruleset, 0) == 0
