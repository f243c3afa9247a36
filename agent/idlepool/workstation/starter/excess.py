"""The hold reason for a job that the sandbox stopped for taking more than its allowance."""

from idlepool.workstation.sandbox.interface import Excess

HOLD_SUBCODES = {"memory": 102, "disk": 104, "processes": 0}
"""HTCondor's, where it has one."""


def in_words(excess: Excess) -> str:
    if excess.resource == "processes":
        return (
            f"the job had {excess.used:,} processes and threads, and this workstation allows {excess.allowed:,}: "
            "start fewer at once"
        )
    used, allowed = _size(excess.used), _size(excess.allowed)
    return (
        f"the job used {used} of {excess.resource}, over its request of {allowed}, and may need more than that: "
        f"raise request_{excess.resource}"
    )


def _size(kib: int) -> str:
    return f"{-(-kib // 1024):,} MiB" if kib >= 10 * 1024 else f"{kib:,} KiB"
