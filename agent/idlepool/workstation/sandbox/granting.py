"""Which grants could be safe at all. `grant_trials` then tries them."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

assert sys.platform == "linux"

from idlepool.home import Home
from idlepool.protocol.grants import Grants
from idlepool.workstation.sandbox.interface import Level, SandboxFailure
from idlepool.workstation.sandbox.scratch import ScratchRoot

NAME_FILES = {name: Path(name) for name in ("/etc/resolv.conf", "/etc/hosts")}
X11_PORTS = range(6000, 6100)
_REMOTE_DESKTOP_PORTS = (3389, 3390, *range(5900, 6000))
_KERNELS_FOLDERS = ("/proc", "/sys", "/dev", "/run")
_REMOVABLE_DISKS = "/run/media"
_JOBS_OWN_FOLDERS = ("/scratch", "/tmp", "/var/tmp", "/etc")


def closed_ports() -> list[int]:
    """Where a display or a bus may listen for TCP."""
    displays = re.findall(r":(\d+)(?:\.\d+)?$", os.environ.get("DISPLAY", ""))
    buses = re.findall(r"\bport=(\d+)", os.environ.get("DBUS_SESSION_BUS_ADDRESS", ""))
    return [*_REMOTE_DESKTOP_PORTS, *X11_PORTS, *(X11_PORTS.start + int(each) for each in displays), *map(int, buses)]


def objection_to(folder: str, grants: Grants, root: ScratchRoot) -> str | None:
    """Why jobs must not have this folder, as the rest of a sentence about it."""
    if not os.path.isabs(folder) or ".." in Path(folder).parts or not os.path.isdir(folder):
        return "is not the full path of a folder that exists"
    real, private = Path(folder).resolve(), [root.path, root.home]
    with suppress(RuntimeError):  # The account has no home folder.
        private += Home.current().config, Home.current().state
    if _overlaps(real, private):
        return "would show jobs idlepool's own files: grant a folder beside them instead"
    if any(map(real.is_relative_to, _KERNELS_FOLDERS)) and not real.is_relative_to(_REMOVABLE_DISKS):
        return "belongs to the running system"
    if any(Path(own).is_relative_to(path) for own in _JOBS_OWN_FOLDERS for path in (folder, real)):
        return "would hide a folder that each job has for itself: grant a folder inside it instead"
    if folder in grants.writable and _overlaps(real, map(Path, (sys.prefix, sys.base_prefix, __file__))):
        return "would let jobs change the idlepool program"
    for outer in grants.writable:
        if any(
            parent.resolve().is_relative_to(Path(outer).resolve()) for parent in (*Path(folder).parents, real.parent)
        ):
            return f"is inside the writable {outer}, where a job could replace it with a link"
    return None


def check_at_launch(grants: Grants, level: Level, root: ScratchRoot) -> None:
    """A folder may have changed since it was advertised."""
    if any(grants) and level is not Level.FULL:
        raise SandboxFailure("only the full sandbox can give a job the network or folders")
    for folder in (*grants.readable, *grants.writable):
        if objection := objection_to(folder, grants, root):
            raise SandboxFailure(f"{folder} {objection}")


def _overlaps(folder: Path, others: Iterable[Path]) -> bool:
    return any(_holds(folder, other) or _holds(other, folder) for other in map(Path.resolve, others))


def _holds(outer: Path, inner: Path) -> bool:
    """By inode, because a mount can give a folder a second name."""
    for each in inner, *inner.parents:
        with suppress(OSError):
            if each.samefile(outer):
                return True
    return False
