"""What a machine says of itself so that jobs can tell whether it could run them."""

import os
import shutil
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from idlepool.formats.programs import INTERPRETERS
from idlepool.formats.systems import ARM64, LINUX, MACOS, THIS_SYSTEM, X86, X86_64, this_processor

_WINDOWS_11_BUILD = 22000
_ROSETTA = "/Library/Apple/usr/libexec/oah/libRosettaRuntime"
_DEVELOPER_TOOLS = ("/Library/Developer/CommandLineTools/usr/bin", "/Applications/Xcode.app/Contents/Developer/usr/bin")


def this_platform(sandbox_interpreters: Collection[str] = ()) -> dict[str, str]:
    """On Windows it is the sandbox that finds interpreters, tries them and starts them."""
    return {
        "OpSys": THIS_SYSTEM,
        "Arch": this_processor(),
        "EmulatedArchs": ",".join(_emulated()),
        "Interpreters": ",".join(
            name for name in INTERPRETERS if name in sandbox_interpreters or find_interpreter(name)
        ),
        **_glibc(),
    }


def _glibc() -> dict[str, str]:
    """Empty on other systems, and on a Linux with another C library."""
    if sys.platform == "linux":
        with suppress(OSError, ValueError):
            if found := os.confstr("CS_GNU_LIBC_VERSION"):
                return {"GlibcVersion": found.split()[-1]}
    return {}


def _emulated() -> list[str]:
    processor = this_processor()
    if sys.platform == "win32":
        # https://learn.microsoft.com/windows/arm/apps-on-arm-x86-emulation
        runs_x86_64 = processor == ARM64 and sys.getwindowsversion().build >= _WINDOWS_11_BUILD
        return [X86, X86_64] if runs_x86_64 else [X86]
    return [X86_64] if processor == ARM64 and os.path.exists(_ROSETTA) else []


def find_interpreter(name: str) -> str | None:
    """On Linux and macOS, and only among the system's programs: a job cannot read its owner's folders."""
    if THIS_SYSTEM == MACOS:
        # Without the developer tools, /usr/bin/python3 only offers to install them, in a dialog.
        folders = ("/opt/homebrew/bin", "/usr/local/bin", *(_DEVELOPER_TOOLS if name == "python3" else ["/usr/bin"]))
        return shutil.which(name, path=os.pathsep.join(folders))
    for folder in ("/usr/local/bin", "/usr/bin", "/bin") if THIS_SYSTEM == LINUX else ():
        if (found := shutil.which(name, path=folder)) and Path(found).resolve().parts[1] in ("usr", "bin"):
            return found
    return None
