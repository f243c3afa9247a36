"""The events of a job's user log, and their text as HTCondor's readers expect it."""

import re
from datetime import datetime
from typing import assert_never

import msgspec

from idlepool.formats.endings import windows_status

# Readers work line by line, so users' text cannot end or begin an event once it is indented and free of these.
_NOT_FOR_ONE_LINE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]+")
_NOT_FOR_AN_ADDRESS = re.compile(r"[^\w.:\[\]-]")


class RunUsage(msgspec.Struct, frozen=True):
    """What a job used. Bytes are sent and received by the job."""

    user_seconds: float = 0
    system_seconds: float = 0
    peak_memory_kib: int = 0
    disk_kib: int = 0
    bytes_sent: int = 0
    bytes_received: int = 0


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


class Terminated(_Event, frozen=True):
    """The job ended, with an exit code or by a signal. The last three fields are what it asked for and got."""

    exit_code: int | None
    signal: int | None
    run: RunUsage
    total: RunUsage
    cpus: int
    memory_mib: int
    disk_kib: int


class Aborted(_Event, frozen=True):
    reason: str


class Held(_Event, frozen=True):
    reason: str
    code: int
    subcode: int


class Released(_Event, frozen=True):
    reason: str


LogEvent = Submitted | Executing | Suspended | Unsuspended | Evicted | Terminated | Aborted | Held | Released


def render(event: LogEvent, cluster: int, proc: int, when: datetime) -> str:
    """One whole event, closing line included. `when` is written as it is; readers take it for local time."""
    number, headline, body = _describe(event)
    header = f"{number:03} ({cluster:03}.{proc:03}.000) {when:%Y-%m-%d %H:%M:%S} {headline}\n"
    return header + "".join(f"\t{line}\n" for line in body) + "...\n"


def _describe(event: LogEvent) -> tuple[int, str, list[str]]:
    match event:
        case Submitted(host):
            return 0, f"Job submitted from host: {_address(host)}", []
        case Executing(host, slot):
            return 1, f"Job executing on host: {_address(host)}", _optional(slot, "SlotName: ")
        case Evicted(reason, code, usage):
            headline = f"Job was evicted. Code {code} Subcode 0" if code else "Job was evicted."
            spent = [*_cpu_times("Run", usage), *_bytes_moved("Run", usage)]
            return 4, headline, ["(0) CPU times", *spent, *_optional(reason, "Reason: ")]
        case Terminated(run=run, total=total):
            times = [*_cpu_times("Run", run), *_cpu_times("Total", total)]
            moved = [*_bytes_moved("Run", run), *_bytes_moved("Total", total)]
            return 5, "Job terminated.", [*_ending(event), *times, *moved, *_resource_table(event)]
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


def _one_line(text: str) -> str:
    line = _NOT_FOR_ONE_LINE.sub(" ", text).strip()
    # Home-made readers often trim a line before they look for the dots that close an event.
    return f'"{line}"' if line.startswith("...") else line


def _optional(text: str, label: str = "") -> list[str]:
    line = _one_line(text)
    return [label + line] if line else []


def _address(host: str) -> str:
    return f"<{_NOT_FOR_AN_ADDRESS.sub('_', host)}>"


def _ending(event: Terminated) -> list[str]:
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


def _resource_table(event: Terminated) -> list[str]:
    rows: list[tuple[str, int | str, int | str, int | str]] = [
        ("Partitionable Resources", "Usage", "Request", "Allocated"),
        ("   Cpus", "", event.cpus, event.cpus),  # cores in use would need the length of the run
        ("   Disk (KB)", event.run.disk_kib, event.disk_kib, event.disk_kib),
        ("   Memory (MB)", -(-event.run.peak_memory_kib // 1024), event.memory_mib, event.memory_mib),
    ]
    # Readers cut each row at the right edges of the headings, so a long number must widen the headings too.
    width = max(len(str(cell)) for row in rows for cell in row[1:])
    return [f"{name:23} : " + "".join(f"{cell:>{width}} " for cell in cells) for name, *cells in rows]
