"""What this machine has to offer."""

import os
import platform
import re
import shutil
import sys
from pathlib import Path

import psutil

from idlepool.home import machine_root
from idlepool.protocol.platforms import find_interpreter, this_platform
from idlepool.protocol.resources import Resources
from idlepool.workstation.conditions.memory import MemoryGauge
from idlepool.workstation.disk_reserve import reserve_kib

_DISK_SHARE = 0.9
_FOR_MPICH = ("mpiexec.hydra", "cc")
"""`parallel.old_mpich` says what the compiler is for."""
_USED_BY_PROGRAMS = re.compile(
    r"(s?sse|avx|amx|fma|bmi|xsave|sha)\w*"
    r"|pni|popcnt|abm|movbe|f16c|cx16|lahf_lm|adx|v?aes|v?pclmulqdq|gfni|rdrand|rdseed|fsgsbase|erms|fsrm|rtm|fxsr|xop"
)
"""The rest of the kernel's flags are its own business, and would treble the advert's size."""


def measure(scratch_root: Path) -> Resources:
    disk = shutil.disk_usage(scratch_root)
    free_kib = max(min(int(disk.free * _DISK_SHARE) >> 10, (disk.free >> 10) - reserve_kib(disk.total)), 0)
    # Five significant bits, so that the advert does not change with every file that the owner saves.
    spare_bits = max(free_kib.bit_length() - 5, 0)
    if sys.platform == "linux":
        cpus, limit_mib = len(os.sched_getaffinity(0)), MemoryGauge(machine_root()).limit_mib()
    else:
        cpus, limit_mib = os.cpu_count() or 1, None
    return Resources(
        cpus=cpus,
        memory_mib=limit_mib or psutil.virtual_memory().total >> 20,
        disk_kib=free_kib >> spare_bits << spare_bits,
    )


def platform_attributes() -> dict[str, object]:
    if sys.platform == "win32":
        from idlepool.workstation.windows.sandbox import interpreters

        major, minor = sys.getwindowsversion()[:2]
        names = {"OpSysName": "Windows", "OpSysAndVer": f"WINDOWS{major}{minor:02}"}
        return {**this_platform(interpreters()), **names, "CpuFeatures": "", "HasMpich": False}
    if sys.platform == "darwin":
        name, version = "macOS", platform.mac_ver()[0]
    else:
        try:
            release = platform.freedesktop_os_release()
        except OSError:
            release = {}
        name, version = release.get("NAME", platform.system()).split()[0], release.get("VERSION_ID", "")
    names = {"OpSysName": name, "OpSysAndVer": name + version.split(".")[0]}
    has_mpich = sys.platform == "linux" and all(map(find_interpreter, _FOR_MPICH))
    return {**this_platform(), **names, "CpuFeatures": cpu_features(Path("/proc/cpuinfo")), "HasMpich": has_mpich}


def cpu_features(cpuinfo: Path) -> str:
    """The x86 instruction sets, by Linux's names, as a list for `stringListMember`. Empty on any other system."""
    try:
        with cpuinfo.open(encoding="ascii", errors="replace") as lines:
            flags = next((line.partition(":")[2].split() for line in lines if line.startswith("flags")), [])
    except OSError:
        return ""
    return ",".join(sorted(filter(_USED_BY_PROGRAMS.fullmatch, flags)))
