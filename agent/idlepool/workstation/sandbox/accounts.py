"""How root starts a program under the jobs' account.

To change account, `subprocess` forks the whole agent. util-linux's `unshare`, asked for no namespace, makes the same
change in a fraction of the time.
"""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache

assert sys.platform == "linux"

_SYSTEM_PROGRAMS = "/usr/bin:/bin"  # It runs as root, so not from the agent's PATH.
_PATIENCE_SECONDS = 5


@cache
def prefix_to_become(user: int, group: int) -> list[str]:
    """To go before a command. Empty unless a trial shows that it leaves nothing of root's."""
    if program := shutil.which("unshare", path=_SYSTEM_PROGRAMS):
        prefix = [program, f"--setuid={user}", f"--setgid={group}", "--"]
        with suppress(OSError, subprocess.SubprocessError):
            status = subprocess.check_output(
                [*prefix, "/bin/cat", "/proc/self/status"],
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={},
                extra_groups=[0],  # For it to drop.
                timeout=_PATIENCE_SECONDS,
            )
            seen = {name: values for name, *values in map(str.split, os.fsdecode(status).splitlines())}
            wanted = {"Uid:": [str(user)] * 4, "Gid:": [str(group)] * 4, "Groups:": [], "CapPrm:": ["0" * 16]}
            if all(seen.get(name) == values for name, values in wanted.items()):
                return prefix
    return []
