import re
import signal
from contextlib import suppress
from pathlib import Path

import psutil


def is_frozen(process):
    """By the kernel's word: stopped by a signal, or in a cgroup that has frozen."""
    with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
        if process.status() == psutil.STATUS_STOPPED or _stops_as_it_wakes(process):
            return True
        group = re.search(r"(?m)^0::/(.*)", Path(f"/proc/{process.pid}/cgroup").read_text())
        mounts = [each.mountpoint for each in psutil.disk_partitions(all=True) if each.fstype == "cgroup2"]
        return bool(group and mounts) and "frozen 1" in Path(mounts[0], group[1], "cgroup.events").read_text()
    return False


def _stops_as_it_wakes(process):
    """A shell that is caught in vfork waits in the kernel for its stopped child, with its own signal pending."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    pending = int(re.search(r"ShdPnd:\s(\w+)", status)[1], 16)
    return "State:\tD" in status and bool(pending >> (signal.SIGSTOP - 1) & 1)
