import re
from contextlib import suppress
from pathlib import Path

import psutil


def is_frozen(process):
    """By the kernel's word: stopped by a signal, or in a cgroup that has frozen."""
    with suppress(psutil.NoSuchProcess, FileNotFoundError):
        if process.status() == psutil.STATUS_STOPPED:
            return True
        group = re.search(r"(?m)^0::/(.*)", Path(f"/proc/{process.pid}/cgroup").read_text())
        mounts = [each.mountpoint for each in psutil.disk_partitions(all=True) if each.fstype == "cgroup2"]
        return bool(group and mounts) and "frozen 1" in Path(mounts[0], group[1], "cgroup.events").read_text()
    return False
