"""Operating systems and processors, by HTCondor's names."""

import platform

_SYSTEMS = {"Darwin": "macOS"}
_PROCESSORS = {"x86_64": "X86_64", "AMD64": "X86_64", "i686": "INTEL", "arm64": "aarch64"}


def this_platform() -> dict[str, str]:
    system, processor = platform.system(), platform.machine()
    return {"OpSys": _SYSTEMS.get(system, system.upper()), "Arch": _PROCESSORS.get(processor, processor)}
