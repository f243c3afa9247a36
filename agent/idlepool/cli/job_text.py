"""Job ads, in words and columns."""

import os
import signal
import time
from collections import Counter
from collections.abc import Iterable

from idlepool.protocol.channel import AdJson
from idlepool.protocol.ids import JobStatus
from idlepool.text import count_of

_LETTERS = dict(zip(JobStatus, "IRXCHS", strict=True))
_TOTALS_ORDER = ("completed", "removed", "idle", "running", "held", "suspended")
HEADINGS = ("ID", "OWNER", "SUBMITTED", "RUN_TIME", "ST", "PRI", "CMD")


def job_id(job: AdJson) -> str:
    return f"{job['ClusterId']}.{job['ProcId']}"


def columns(job: AdJson) -> tuple[object, ...]:
    command = f"{os.path.basename(str(job.get('Cmd', '')))} {job.get('Arguments', '')}".strip()
    return (
        job_id(job),
        job["Owner"],
        time.strftime("%m/%d %H:%M", time.localtime(job["QDate"])),
        _run_time(job),
        _LETTERS[JobStatus(job["JobStatus"])],
        job.get("JobPrio", 0),
        command if len(command) <= 40 else command[:39] + "…",
    )


def situation(job: AdJson) -> str:
    """Where the job stands and why, to follow "Job 1.0"."""
    if problem := job.get("DeliveryProblem"):
        return f"cannot be delivered: {problem}"
    if (lost := job.get("DisconnectReason")) and job["JobStatus"] in (JobStatus.RUNNING, JobStatus.SUSPENDED):
        return f"was last seen on {job.get('RemoteHost')}: {lost}"
    match JobStatus(job["JobStatus"]):
        case JobStatus.IDLE:
            return f"is waiting: {job.get('IdleReason', 'for a machine')}"
        case JobStatus.RUNNING:
            return f"is running on {job.get('RemoteHost')}"
        case JobStatus.SUSPENDED:
            return f"is suspended on {job.get('RemoteHost')}, for its owner's sake"
        case JobStatus.HELD:
            return f"is held: {job['HoldReason']}" if "HoldReason" in job else "is held"
        case JobStatus.REMOVED:
            return "was removed"
        case JobStatus.COMPLETED:
            if job.get("ExitBySignal"):
                return f"was killed by signal {job['ExitSignal']}{_signal_name(job['ExitSignal'])}"
            return f"finished with exit code {job['ExitCode']}" if "ExitCode" in job else "finished"


def situations(jobs: Iterable[AdJson]) -> list[str]:
    """One line for each situation, however many jobs share it."""
    alike: dict[str, list[str]] = {}
    for job in jobs:
        alike.setdefault(situation(job), []).append(job_id(job))
    return [
        f"Job {ids[0]} {words}" + (f" (likewise {count_of(len(ids) - 1, 'other')})" if len(ids) > 1 else "")
        for words, ids in alike.items()
    ]


def totals(jobs: list[AdJson]) -> str:
    counts = Counter(JobStatus(job["JobStatus"]).name.lower() for job in jobs)
    return f"{count_of(len(jobs), 'job')}; " + ", ".join(f"{counts[name]} {name}" for name in _TOTALS_ORDER)


def _signal_name(number: int) -> str:
    return next((f" ({known.name})" for known in signal.Signals if known == number), "")


def _run_time(job: AdJson) -> str:
    earlier, started = job.get("RemoteWallClockTime"), job.get("JobCurrentStartDate")
    seconds = int(earlier) if isinstance(earlier, int | float) else 0
    if "RemoteHost" in job and isinstance(started, int):
        seconds += max(int(time.time()) - started, 0)
    return f"{seconds // 86400}+{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
