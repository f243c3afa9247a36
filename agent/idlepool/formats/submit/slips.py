"""Names in `requirements` and `rank` that stand for nothing, so that no machine would ever match."""

import re
from functools import lru_cache
from typing import NamedTuple

from idlepool.classad import parse
from idlepool.classad.analysis import references
from idlepool.formats.submit import values
from idlepool.formats.submit.commands import COMMANDS

_TEXTS = (
    "OpSys", "OpSysName", "OpSysAndVer", "Arch", "Machine", "Name", "State", "Activity", "Sandbox", "Interpreters",
    "EmulatedArchs", "CpuFeatures",
)  # fmt: skip
MACHINE_ATTRIBUTES = (
    *_TEXTS, "Cpus", "Memory", "Disk", "Gpus", "TotalCpus", "TotalMemory", "TotalDisk", "TotalGpus", "KeyboardIdle",
    "ConsoleIdle", "LoadAvg", "SlotID", "HasFileTransfer", "HasJobNetworking", "ReadableFolders", "WritableFolders",
    "Available", "Reason", "Start", "StartWhenOwnerAway", "Rank", "AcceptsOthersJobs", "NumJobs", "ExpectedFreeSeconds",
)  # fmt: skip
"""What every machine may advertise. Owners may add any other."""
_KNOWN = {
    name.lower()
    for name in (
        *MACHINE_ATTRIBUTES,
        *(command.attribute for command in COMMANDS.values()),
        *("Owner", "User", "CurrentTime", "LastRemoteHost", "RemoteHost", "TotalCores", "TotalSlots"),
    )
}
_EQUALS = r"\s*(?:==|!=|=\?=|=!=|\bis\b|\bisnt\b)\s*"
_A_TEXT = rf"\b(?:target\.)?(?:{'|'.join(_TEXTS)})\b"


class Slip(NamedTuple):
    name: str
    cause: str
    fix: str


@lru_cache(maxsize=64)
def slips_in(text: str) -> list[Slip]:
    found = []
    for scope, name in sorted(references(parse(text))):
        if scope == "my" or name.lower() in _KNOWN:
            continue
        word = rf"(?<![\w.\"])({re.escape(name)}(?![\w])[\w.-]*)"
        if not scope and (bare := re.search(f"{_A_TEXT}{_EQUALS}{word}|{word}{_EQUALS}{_A_TEXT}", text, re.IGNORECASE)):
            meant = bare[1] or bare[2]
            cause = f"without quotes `{meant}` names an attribute, and machines have none of that name"
            found.append(Slip(name, cause, f'Write "{meant}".'))
        elif fix := _nearest(name):
            found.append(Slip(name, f"machines have no attribute `{name}`", fix))
    return found


def _nearest(name: str) -> str:
    alike = [other for other in MACHINE_ATTRIBUTES if abs(len(other) - len(name)) < 2]
    shuffled = [other for other in alike if sorted(other.lower()) == sorted(name.lower())]
    return values.did_you_mean(name, shuffled, cutoff=0.7) or values.did_you_mean(name, alike, cutoff=0.8)
