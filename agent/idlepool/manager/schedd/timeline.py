"""A job's life in brief. As part of the job's record, it costs no write of its own, and outlasts the log's events."""

from idlepool.formats import userlog
from idlepool.formats.endings import SIGNALS, exit_code_in_words
from idlepool.manager.schedd.records import Job, Mark
from idlepool.protocol.overview import MomentKind
from idlepool.text import rough_size

MOST_MARKS = 60
_NEWEST_KEPT = 20
_LONGEST_DETAIL = 160
_PAIRS = (("suspended", "resumed"), ("disconnected", "reconnected"))
_BARE: dict[type, MomentKind] = {
    userlog.Suspended: "suspended",
    userlog.Unsuspended: "resumed",
    userlog.Disconnected: "disconnected",
    userlog.Reconnected: "reconnected",
}
_WITH_A_REASON: dict[type, MomentKind] = {
    userlog.Evicted: "evicted",
    userlog.Requeued: "retried",
    userlog.Held: "held",
    userlog.Released: "released",
    userlog.Aborted: "removed",
}


def note(job: Job, event: userlog.LogEvent, at: float) -> None:
    """The submit is in the cluster's record, so a job that has only waited has no mark."""
    if type(event) is userlog.Submitted or (told := _told(event)) is None:
        return
    kind, detail = told
    detail = detail if len(detail) <= _LONGEST_DETAIL else f"{detail[: _LONGEST_DETAIL - 3]}..."
    marks = (*job.marks, Mark(round(at, 2), kind, detail))
    if len(marks) > MOST_MARKS:
        start, end = _least_missed([mark.kind for mark in marks[:-_NEWEST_KEPT]])
        marks = marks[:start] + marks[end:]
        job.marks_dropped += end - start
    job.marks = marks


def exit_in_words(exit_code: int | None, signal: int | None) -> str:
    if signal is None:
        return exit_code_in_words(exit_code or 0)
    return f"signal {signal} ({SIGNALS[signal]})" if signal in SIGNALS else f"signal {signal}"


def _told(event: userlog.LogEvent) -> tuple[MomentKind, str] | None:
    match event:
        case userlog.Executing():
            return "started", event.host
        case userlog.Terminated():
            return "completed", exit_in_words(event.exit_code, event.signal)
        case userlog.Checkpointed():
            return "checkpointed", rough_size(event.stored_bytes)
    kind = _BARE.get(type(event)) or _WITH_A_REASON.get(type(event))
    return kind and (kind, getattr(event, "reason", ""))


def _least_missed(kinds: list[MomentKind]) -> tuple[int, int]:
    for at, kind in enumerate(kinds):
        if kind == "checkpointed":
            return at, at + 1
        if tuple(kinds[at : at + 2]) in _PAIRS:
            return at, at + 2
    return 0, next((at for at, kind in enumerate(kinds) if at and kind == "started"), 1)
