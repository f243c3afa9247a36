"""Logins as utmp(5) lists them, for a machine with no logind."""

import platform
import pwd
import struct
import sys
from contextlib import suppress
from pathlib import Path

assert sys.platform == "linux"

import psutil

from idlepool.workstation.logins.login import Login

# Type, pid, line, user, host and time. psutil reads only the real machine's file, and hides which screen a login has.
# glibc keeps the times 32 bits wide, except on a few 64-bit processors.
_WIDE_TIMES = platform.machine() in ("aarch64", "s390x", "loongarch64")
RECORD = struct.Struct("=h2xi32s4x32s256s" + ("12xq48x" if _WIDE_TIMES else "8xI40x"))
USER_PROCESS = 7


def read_utmp(root: Path) -> tuple[Login, ...] | None:
    """None if there is no such file. It cannot tell which screen is in front, so all count as getting input."""
    try:
        content = (root / "run/utmp").read_bytes()
    except FileNotFoundError:
        return None
    logins = []
    for kind, pid, *texts, began in RECORD.iter_unpack(content[: len(content) - len(content) % RECORD.size]):
        line, name, host = (text.partition(b"\0")[0].decode(errors="replace") for text in texts)
        screen = next((each for each in (line, host) if each.startswith(":") and not each.startswith("::")), "")
        is_terminal_window = screen and line.startswith("pts/")
        if kind == USER_PROCESS and not is_terminal_window and psutil.pid_exists(pid):
            account = -1
            with suppress(KeyError):
                account = pwd.getpwnam(name).pw_uid
            logins.append(Login(line, account, name, graphical=bool(screen), began=began))
    return tuple(logins)
