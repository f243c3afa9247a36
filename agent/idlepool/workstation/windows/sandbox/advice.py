"""Tells the owner why the sandbox is not `full`, and what to do about it."""

from collections.abc import Mapping
from pathlib import PureWindowsPath

from idlepool.workstation.sandbox.interface import Level
from idlepool.workstation.windows.sandbox.names import folder_capability

_NEEDS = (
    "It needs Windows 10 (1809) or later, idlepool's folder on an NTFS disk, and the Windows Defender Firewall "
    "service running. Check those, then restart the agent."
)


def explain(failures: Mapping[Level, str]) -> str:
    if not failures:
        return ""
    if Level.NONE in failures:
        return f"No job can run here: {failures[Level.NONE]}. Check that no security program forbids cmd.exe."
    full = f"The full sandbox does not work: {failures[Level.FULL]}. {_NEEDS}"
    if Level.REDUCED not in failures:
        return f"{full} Until then a job can use the network, and read files that are open to every user."
    return (
        f"{full} The reduced sandbox does not work either: {failures[Level.REDUCED]}. "
        "A job here could read and change whatever the agent's account can."
    )


def how_to_open(folder: str, *, writable: bool) -> str:
    rule = f"*{folder_capability(folder, writable=writable)}:(OI)(CI){'M' if writable else 'RX'}"
    return f'its permissions keep jobs out. To let them in, run `icacls "{PureWindowsPath(folder)}" /grant "{rule}"`'
