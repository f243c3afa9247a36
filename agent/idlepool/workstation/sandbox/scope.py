"""A systemd scope of idle weight for all jobs, where the agent runs under a user's service manager.

A cgroup's weight counts only among its siblings. Beneath the agent's own unit, jobs would have that unit's full share
against the owner's applications; and an idle weight on that unit would slow the freeze. So jobs get their own unit.
"""

import asyncio
import os
import shutil
import sys
from pathlib import Path

assert sys.platform == "linux"

from idlepool.workstation.sandbox import cgroups
from idlepool.workstation.sandbox.launching import Companion

_PROPERTIES = ("Delegate=yes", "CPUWeight=1", "IOWeight=1")
_TO_FIND_THE_MANAGER = ("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")
_PATIENCE_SECONDS = 5


class Scope:
    """It lasts as long as a shell in it, which waits for the agent to hang up or die. systemd then removes it."""

    def __init__(self, holder: Companion, path: Path) -> None:
        self._holder = holder
        self.path = path

    @classmethod
    async def open(cls) -> "Scope | None":
        own, program = cgroups.own_cgroup(), shutil.which("systemd-run")
        # From anywhere else, such as an ssh login, the kernel would not let us move jobs there.
        if not own or not program or f"user@{os.geteuid()}.service" not in own.parts:
            return None
        argv = [program, "--user", "--scope", "--quiet", "--collect", "--slice=-.slice", "--description=idlepool jobs"]
        argv += [*(f"--property={each}" for each in _PROPERTIES), "/bin/sh", "-c", "echo ready; read -r _"]
        environment = {name: os.environ[name] for name in _TO_FIND_THE_MANAGER if name in os.environ}
        holder = Companion.spawn(argv, [], environment)
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                while (line := await holder.next_line()) not in ("ready", None):
                    pass
            if line and (path := cgroups.cgroup_of(holder.process.pid)) and path != own:
                cgroups.hand_down_controllers(path, holder.process.pid)
                return cls(holder, path)
        except OSError:
            pass  # The agent's own cgroup will do.
        holder.dismiss()
        return None

    def close(self) -> None:
        self._holder.dismiss()
