"""Job ads, in words and columns."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from idlepool.classad import ClassAd
from idlepool.cli.output import table
from idlepool.formats.endings import SIGNALS, exit_code_in_words
from idlepool.protocol import dag_progress
from idlepool.protocol.channel import AdJson
from idlepool.protocol.dag_progress import DagProgress
from idlepool.protocol.ids import JobStatus
from idlepool.submitter.following import STATES
from idlepool.text import count_of, printable

_LETTERS = dict(zip(JobStatus, "IRXCHS", strict=True))
_LONGEST_COMMAND = 40
_MOST_WARNED_OF = 5
WARNINGS = ("LostWorkAdvice", "CheckpointProblem")
ATTRIBUTES = [
    *("Owner", "QDate", "JobStatus", "JobPrio", "Cmd", "Arguments", "Args", "MemoryUsage", "RemoteHost"),
    *("RemoteWallClockTime", "JobCurrentStartDate", "EnteredCurrentStatus", "CompletionDate"),
    *("IdleReason", "HoldReason", "DeliveryProblem", "DisconnectReason", "ExitBySignal", "ExitSignal", "ExitCode"),
    *("NumCkpts", "CommittedTime", "CommittedSuspensionTime", "LostTime", "WaitingForFile", "GangSize", *WARNINGS),
    *("InstallingSoftware", "WaitingForRoom", "DAGManJobId", "DAGNodeName", "DAG_Absence", *dag_progress.ATTRIBUTES),
    *("LostInRestore", "RemoveReason"),
]
"""All that this module reads."""

QUEUE = ("ID", "OWNER", "SUBMITTED", "RUN_TIME", "ST", "PRI", "SIZE", "CMD")
RUNNING = ("ID", "OWNER", "SUBMITTED", "RUN_TIME", "ST", "SIZE", "HOST(S)")
HELD = ("ID", "OWNER", "HELD_SINCE", "HOLD_REASON")
HISTORY = ("ID", "OWNER", "SUBMITTED", "RUN_TIME", "ST", "COMPLETED", "CMD", "RESULT")


def job_id(job: AdJson) -> str:
    return f"{job['ClusterId']}.{job['ProcId']}"


def date(moment: object) -> str:
    return time.strftime("%m/%d %H:%M", time.localtime(moment)) if isinstance(moment, int) and moment > 0 else ""


def listing(headings: Sequence[str], jobs: Sequence[AdJson]) -> list[str]:
    """Each line starts with a space, by which programs that read HTCondor's tables find the heading."""
    if any(map(_node_name, jobs)):
        at = headings.index("CMD") if "CMD" in headings else -1
        headings = (*headings[:at], "NODE", *headings[at:])
    if "CMD" in headings and any(job.get("NumCkpts") or job.get("LostTime") for job in jobs):
        at = headings.index("CMD")
        headings = (*headings[:at], "KEPT", "LOST", *headings[at:])
    rows = ([CELLS[heading](job) for heading in headings] for job in jobs)
    return [f" {line}" for line in table(headings, rows, ("RUN_TIME", "PRI", "SIZE", "KEPT", "LOST"))]


def situation(job: AdJson) -> str:
    """Where the job stands and why, to follow "Job 1.0"."""
    if problem := job.get("DeliveryProblem"):
        return f"cannot be delivered: {problem}"
    if (lost := job.get("DisconnectReason")) and job["JobStatus"] in (JobStatus.RUNNING, JobStatus.SUSPENDED):
        return f"was last seen on {job.get('RemoteHost')}: {lost}"
    match JobStatus(job["JobStatus"]):
        case JobStatus.IDLE:
            return f"is waiting: {job.get('IdleReason', 'for a machine')}"
        case JobStatus.RUNNING if "DAG_File" in job:
            return f"is running {(progress := DagProgress.of(job)).file}: {progress.under_way()}"
        case JobStatus.COMPLETED if "DAG_File" in job:
            return DagProgress.of(job).ending(job.get("ExitCode"))
        case JobStatus.RUNNING if name := job.get("WaitingForFile"):
            return (
                f"is on {job.get('RemoteHost')}, waiting for {name!r} from the computer that submitted it, "
                "which must be on and in reach of the manager"
            )
        case JobStatus.RUNNING if job.get("WaitingForRoom"):
            return f"is on {job.get('RemoteHost')}, where its result or checkpoint waits: the manager's disk is full"
        case JobStatus.RUNNING if job.get("InstallingSoftware"):
            return f"is on {job.get('RemoteHost')}, which is installing its software for this job and later ones"
        case JobStatus.RUNNING:
            return f"is running on {job.get('RemoteHost')}"
        case JobStatus.SUSPENDED:
            return f"is suspended on {job.get('RemoteHost')}, for its owner's sake"
        case JobStatus.HELD:
            return f"is held: {job['HoldReason']}" if "HoldReason" in job else "is held"
        case JobStatus.REMOVED if job.get("LostInRestore"):
            return f"was removed: {job.get('RemoveReason')}"
        case JobStatus.REMOVED:
            return "was removed"
        case JobStatus.COMPLETED:
            if job.get("ExitBySignal"):
                name = SIGNALS.get(number := job.get("ExitSignal", 0))
                return f"was killed by signal {number}" + (f" ({name})" if name else "")
            code = job.get("ExitCode")
            return f"finished with {exit_code_in_words(code)}" if isinstance(code, int) else "has ended"


def _node_name(job: AdJson) -> str:
    return str(job.get("DAGNodeName", "")) if "DAGManJobId" in job else ""


def absences(jobs: Iterable[AdJson]) -> list[str]:
    return [printable(f"{each}.") for each in dict.fromkeys(job["DAG_Absence"] for job in jobs if "DAG_Absence" in job)]


def situations(jobs: Iterable[AdJson]) -> list[str]:
    """One line for each situation, however many jobs share it."""
    alike: dict[str, list[str]] = {}
    for job in jobs:
        alike.setdefault(situation(job), []).append(
            job_id(job) + (f", node {name}," if (name := _node_name(job)) else "")
        )
    return [
        printable(f"Job {ids[0]} {words}") + (f" (likewise {count_of(len(ids) - 1, 'other')})" if len(ids) > 1 else "")
        for words, ids in alike.items()
    ]


def warnings_for(job: AdJson) -> list[str]:
    return [job[name] for name in WARNINGS if name in job and job["JobStatus"] != JobStatus.REMOVED]


def work_warnings(jobs: Iterable[AdJson]) -> list[str]:
    """For jobs whose work is not being kept."""
    warned = list(filter(warnings_for, jobs))
    lines = [printable(f"Job {job_id(job)}: {text}") for job in warned[:_MOST_WARNED_OF] for text in warnings_for(job)]
    if len(warned) > _MOST_WARNED_OF:
        lines.append(f"There are such warnings for {count_of(len(warned) - _MOST_WARNED_OF, 'other job')}.")
    return lines


def clock_time(seconds: int) -> str:
    return f"{seconds // 86400}+{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def states_of(jobs: Iterable[AdJson]) -> Counter[str]:
    return Counter(JobStatus(job["JobStatus"]).name.lower() for job in jobs)


def totals(counts: Mapping[str, int]) -> str:
    by_state = ", ".join(f"{counts[state]} {state}" for state in STATES)
    return f"Total for query: {count_of(sum(counts.values()), 'job')}; {by_state}"


def _command(job: AdJson) -> str:
    if "DAG_File" in job:
        return f"[DAG] {DagProgress.of(job).file}"
    program = re.split(r"[/\\]", str(job.get("Cmd", "")))[-1]
    command = f"{program} {job.get('Arguments') or job.get('Args', '')}".strip()
    if "GangSize" in job:
        command = f"[node {job['ProcId']} of {job['GangSize']}] {command}"
    return command if len(command) <= _LONGEST_COMMAND else command[: _LONGEST_COMMAND - 1] + "…"


def _size(job: AdJson) -> str:
    mebibytes = job.get("MemoryUsage")
    if isinstance(mebibytes, str):
        mebibytes = ClassAd.from_json(job).evaluate("MemoryUsage")
    return f"{mebibytes if isinstance(mebibytes, int | float) else 0:.1f}"


def _run_time(job: AdJson) -> str:
    earlier, started = job.get("RemoteWallClockTime"), job.get("JobCurrentStartDate")
    seconds = int(earlier) if isinstance(earlier, int | float) else 0
    if "RemoteHost" in job and isinstance(started, int):
        seconds += max(int(time.time()) - started, 0)
    return clock_time(seconds)


def _seconds(job: AdJson, name: str) -> int | None:
    """None in another user's job, which does not show it."""
    return seconds if isinstance(seconds := job.get(name), int) else None


def _kept(job: AdJson) -> str:
    committed, suspended = _seconds(job, "CommittedTime"), _seconds(job, "CommittedSuspensionTime")
    return "-" if committed is None else clock_time(max(committed - (suspended or 0), 0))


CELLS: dict[str, Callable[[AdJson], object]] = {
    "ID": job_id,
    "OWNER": lambda job: job["Owner"],
    "SUBMITTED": lambda job: date(job["QDate"]),
    "RUN_TIME": _run_time,
    "ST": lambda job: _LETTERS[JobStatus(job["JobStatus"])],
    "PRI": lambda job: job.get("JobPrio", 0),
    "SIZE": _size,
    "KEPT": _kept,
    "LOST": lambda job: "-" if (lost := _seconds(job, "LostTime")) is None else clock_time(lost),
    "NODE": _node_name,
    "CMD": _command,
    "HOST(S)": lambda job: job.get("RemoteHost", ""),
    "HELD_SINCE": lambda job: date(job.get("EnteredCurrentStatus")),
    "HOLD_REASON": lambda job: job.get("HoldReason", ""),
    "COMPLETED": lambda job: date(job.get("CompletionDate") or job.get("EnteredCurrentStatus")),
    "RESULT": situation,
}
