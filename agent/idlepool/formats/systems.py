"""Operating systems and processors, by HTCondor's names for `OpSys` and `Arch`."""

import platform
import sys

LINUX, MACOS, WINDOWS = SYSTEMS = "LINUX", "macOS", "WINDOWS"
X86, X86_64, ARM64 = "INTEL", "X86_64", "aarch64"
THIS_SYSTEM = {"win32": WINDOWS, "darwin": MACOS}.get(sys.platform, LINUX)

_PROCESSORS = {"x86_64": X86_64, "amd64": X86_64, "i386": X86, "i686": X86, "x86": X86, "arm64": ARM64}


def this_processor() -> str:
    return _PROCESSORS.get(platform.machine().lower(), platform.machine())


def in_words(system: str) -> str:
    return system if system == MACOS else system.title()
