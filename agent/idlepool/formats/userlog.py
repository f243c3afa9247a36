"""The events of a job's user log, and their text as HTCondor's readers expect it."""

import re
from datetime import datetime
from typing import Literal, NamedTuple, assert_never

import msgspec

from idlepool.formats.endings import windows_status

# Readers work line by line, so users' text cannot end or begin an event once it is indented and free of these.
# The codes that turn writing around go too, for whoever reads the log on a terminal.
_NOT_FOR_ONE_LINE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+")
_NOT_FOR_AN_ADDRESS = re.compile(r"[^\w.:\[\]-]")
_LONGEST_HEADLINE = 250
"""In characters. Readers keep a remark in 1,024 bytes."""
_UNTABBED = (22, 23, 24)
"""Readers want the bodies of these events indented by four spaces."""


class RunUsage(msgspec.Struct, frozen=True):
    """What a job used. Bytes are sent and received by the job."""

    user_seconds: float = 0
    system_seconds: float = 0
    peak_memory_kib: int = 0
    disk_kib: int = 0
    bytes_sent: int = 0
    bytes_received: int = 0


class Slot(NamedTuple):
    """What a run asked for and got, and for how long."""

    cpus: int
    memory_mib: int
    disk_kib: int
    seconds_executing: float = 0
    seconds_busy: float = 0


class _Event(msgspec.Struct, frozen=True, tag=True):
    pass


class Submitted(_Event, frozen=True):
    host: str


class Executing(_Event, frozen=True):
    host: str
    slot: str


class Suspended(_Event, frozen=True):
    processes: int


class Unsuspended(_Event, frozen=True):
    pass


class Evicted(_Event, frozen=True):
    reason: str
    code: int
    usage: RunUsage
    slot: Slot | None = None
    checkpointed: bool = False
    """The next run goes on from a checkpoint that this one made."""


class Checkpointed(_Event, frozen=True):
    usage: RunUsage
    stored_bytes: int


class Requeued(_Event, frozen=True):
    """The job ended, and its policy has it run again."""

    exit_code: int | None
    signal: int | None
    reason: str
    usage: RunUsage
    slot: Slot


class Terminated(_Event, frozen=True):
    """The job ended, with an exit code or by a signal. The fields from `cpus` on are those of `Slot`."""

    exit_code: int | None
    signal: int | None
    run: RunUsage
    total: RunUsage
    cpus: int
    memory_mib: int
    disk_kib: int
    seconds_executing: float = 0
    seconds_busy: float = 0


class Aborted(_Event, frozen=True):
    reason: str


class Held(_Event, frozen=True):
    reason: str
    code: int
    subcode: int


class Released(_Event, frozen=True):
    reason: str


class ImageSize(_Event, frozen=True):
    peak_memory_kib: int


class FileTransfer(_Event, frozen=True):
    direction: Literal["input", "output"]
    finished: bool


class Disconnected(_Event, frozen=True):
    host: str
    slot: str


class Reconnected(_Event, frozen=True):
    host: str
    slot: str


class ReconnectFailed(_Event, frozen=True):
    reason: str
    slot: str


class AttributeChanged(_Event, frozen=True):
    name: str
    old: str
    """Empty if the job had no such attribute."""
    new: str


class Remark(_Event, frozen=True):
    text: str


_Change = Submitted | Executing | Suspended | Unsuspended | Evicted | Requeued | Terminated | Aborted | Held | Released
_Connection = Disconnected | Reconnected | ReconnectFailed
Aside = Checkpointed | ImageSize | FileTransfer | _Connection | AttributeChanged | Remark
"""Events that leave the job's status as it is."""
LogEvent = _Change | Aside


def render(event: LogEvent, cluster: int, proc: int, when: datetime) -> str:
    """One whole event, closing line included. `when` is written as it is; readers take it for local time."""
    number, headline, body = _describe_aside(event) if isinstance(event, Aside) else _describe(event)
    indent = "    " if number in _UNTABBED else "\t"
    header = f"{number:03} ({cluster:03}.{proc:03}.000) {when.isoformat(' ')[:19]} {headline}"
    return f"\n{indent}".join([header, *body]) + "\n...\n"


def _describe(event: _Change) -> tuple[int, str, list[str]]:
    match event:
        case Submitted(host):
            return 0, f"Job submitted from host: {_address(host)}", []
        case Executing(host, slot):
            return 1, f"Job executing on host: {_address(host)}", _optional(slot, "SlotName: ")
        case Evicted(reason, code, usage, given, checkpointed):
            headline = f"Job was evicted. Code {code} Subcode 0" if code else "Job was evicted."
            spent = [*_cpu_times("Run", usage), *_bytes_moved("Run", usage)]
            saved = "(1) Job was checkpointed." if checkpointed else "(0) CPU times"
            return 4, headline, [saved, *spent, *_optional(reason, "Reason: "), *_resource_table(usage, given)]
        case Requeued(reason=reason, usage=usage, slot=given):
            spent = [*_cpu_times("Run", usage), *_bytes_moved("Run", usage)]
            why = [*_ending(event), *_optional(reason, "Reason: ")]
            return (
                4,
                "Job was evicted.",
                ["(0) Job terminated and was requeued", *spent, *why, *_resource_table(usage, given)],
            )
        case Terminated(run=run, total=total):
            times = [*_cpu_times("Run", run), *_cpu_times("Total", total)]
            moved = [*_bytes_moved("Run", run), *_bytes_moved("Total", total)]
            given = Slot(event.cpus, event.memory_mib, event.disk_kib, event.seconds_executing, event.seconds_busy)
            return 5, "Job terminated.", [*_ending(event), *times, *moved, *_resource_table(run, given)]
        case Aborted(reason):
            return 9, "Job was aborted.", _optional(reason)
        case Suspended(processes):
            return 10, "Job was suspended.", [f"Number of processes actually suspended: {processes}"]
        case Unsuspended():
            return 11, "Job was unsuspended.", []
        case Held(reason, code, subcode):
            return 12, "Job was held.", [_one_line(reason) or "Reason unspecified", f"Code {code} Subcode {subcode}"]
        case Released(reason):
            return 13, "Job was released.", _optional(reason)
        case _:
            assert_never(event)


def _describe_aside(event: Aside) -> tuple[int, str, list[str]]:
    match event:
        case Checkpointed(usage, stored_bytes):
            sent = f"{stored_bytes}  -  Run Bytes Sent By Job For Checkpoint"
            return 3, "Job was checkpointed.", [*_cpu_times("Run", usage), sent]
        case ImageSize(kib):
            sizes = [f"{-(-kib // 1024)}  -  MemoryUsage of job (MB)", f"{kib}  -  ResidentSetSize of job (KB)"]
            return 6, f"Image size of job updated: {kib}", sizes
        case Remark(text):
            return 8, _one_line(text)[:_LONGEST_HEADLINE], []
        case Disconnected(host, slot):
            body = ["The workstation's connection closed", f"Trying to reconnect to {_word(slot)} {_address(host)}"]
            return 22, "Job disconnected, attempting to reconnect", body
        case Reconnected(host, slot):
            addresses = [f"{part} address: {_address(host)}" for part in ("startd", "starter")]
            return 23, f"Job reconnected to {_word(slot)}", addresses
        case ReconnectFailed(reason, slot):
            body = [_one_line(reason) or "Reason unspecified", f"Can not reconnect to {_word(slot)}, rescheduling job"]
            return 24, "Job reconnection failed", body
        case AttributeChanged(name, old, new):
            # HTCondor has a second wording for a new attribute, which its own reader cannot read.
            change = f"from {_word(old or 'undefined')} to {_one_line(new)[:_LONGEST_HEADLINE]}"
            return 33, f"Changing job attribute {_word(name)} {change}", []
        case FileTransfer(direction, finished):
            return 40, f"{'Finished' if finished else 'Started'} transferring {direction} files", []
        case _:
            assert_never(event)


def _word(text: str) -> str:
    """For a place where readers stop at the first space."""
    return _one_line(text)[:_LONGEST_HEADLINE].replace(" ", "_") or "_"


def _one_line(text: str) -> str:
    line = _NOT_FOR_ONE_LINE.sub(" ", text).strip()
    # Home-made readers often trim a line before they look for the dots that close an event.
    return f'"{line}"' if line.startswith("...") else line


def _optional(text: str, label: str = "") -> list[str]:
    line = _one_line(text)
    return [label + line] if line else []


def _address(host: str) -> str:
    return f"<{_NOT_FOR_AN_ADDRESS.sub('_', host)}>"


def _ending(event: Terminated | Requeued) -> list[str]:
    if event.exit_code is not None and not event.signal:
        return [f"(1) Normal termination (return value {event.exit_code}) {windows_status(event.exit_code)}".rstrip()]
    return [f"(0) Abnormal termination (signal {event.signal or 0})", "(0) No core file"]


def _cpu_times(span: str, usage: RunUsage) -> list[str]:
    return [
        f"\tUsr {_duration(usage.user_seconds)}, Sys {_duration(usage.system_seconds)}  -  {span} Remote Usage",
        f"\tUsr {_duration(0)}, Sys {_duration(0)}  -  {span} Local Usage",
    ]


def _duration(seconds: float) -> str:
    minutes, second = divmod(max(0, int(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    return f"{days} {hour:02}:{minute:02}:{second:02}"


def _bytes_moved(span: str, usage: RunUsage) -> list[str]:
    return [
        f"{usage.bytes_sent}  -  {span} Bytes Sent By Job",
        f"{usage.bytes_received}  -  {span} Bytes Received By Job",
    ]


def _resource_table(usage: RunUsage, slot: Slot | None) -> list[str]:
    if slot is None or not slot.cpus:
        return []
    cpu_seconds = usage.user_seconds + usage.system_seconds
    cores = f"{cpu_seconds / slot.seconds_executing:.2f}" if slot.seconds_executing >= 1 else ""
    rows: list[tuple[str, int | str, int | str, int | str]] = [
        ("Partitionable Resources", "Usage", "Request", "Allocated"),
        ("   Cpus", cores, slot.cpus, slot.cpus),
        ("   Disk (KB)", usage.disk_kib, slot.disk_kib, slot.disk_kib),
        ("   Memory (MB)", -(-usage.peak_memory_kib // 1024), slot.memory_mib, slot.memory_mib),
        ("   TimeExecute (s)", round(slot.seconds_executing), "", ""),
        ("   TimeSlotBusy (s)", round(slot.seconds_busy), "", ""),
    ]
    # Readers cut each row at the right edges of the headings, so a long number must widen the headings too.
    width = max(len(str(cell)) for row in rows for cell in row[1:])
    return [f"{name:23} : " + "".join(f"{cell:>{width}} " for cell in cells) for name, *cells in rows]
