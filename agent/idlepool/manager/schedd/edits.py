"""Changes to the attributes of a queued job."""

from idlepool.classad import ClassAd, Expr
from idlepool.classad.analysis import quote
from idlepool.errors import UserError
from idlepool.formats import userlog
from idlepool.manager.schedd.cluster import STARTING_VALUES
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job
from idlepool.protocol.channel import AdJson, Evicted
from idlepool.protocol.ids import VacateCode
from idlepool.protocol.resources import REQUEST_NAMES

_THE_SCHEDDS = frozenset(
    map(
        str.lower,
        (
            *STARTING_VALUES,
            *("ClusterId", "ProcId", "Owner", "User", "SubmitHome", "QDate", "TotalSubmitProcs", "JobStatus"),
            *("LastJobStatus", "EnteredCurrentStatus", "HoldReason", "HoldReasonCode", "HoldReasonSubCode"),
            *("LastHoldReason", "LastHoldReasonCode", "LastHoldReasonSubCode", "ReleaseReason", "RemoveReason"),
            *("RemoteHost", "LastRemoteHost", "JobStartDate", "JobCurrentStartDate", "JobCurrentStartExecutingDate"),
            *("CompletionDate", "ExitCode", "ExitSignal", "ExitBySignal", "VacateReason", "VacateReasonCode"),
            *("NumVacates", "NumOutsideKills", "NumMemoryRetries", "LastSuspensionTime", "LastRemoteWallClockTime"),
            *("MemoryUsage", "ResidentSetSize", "ImageSize", "DiskUsage", "BytesSent", "BytesRecvd"),
            *("IdleReason", "DisconnectReason", "DAG_Absence", "DeliveryProblem", "OutputsLeftBehind"),
            *("LastCkptTime", "NumRestoreFailures", "CheckpointProblem", "LostWorkAdvice"),
        ),
    )
)
_FIXED_AT_SUBMIT = frozenset(
    map(
        str.lower,
        (
            *("JobUniverse", "Cmd", "Iwd", "In", "Out", "Err", "UserLog", "TransferExecutable", "TransferInput"),
            *(
                "TransferOutputRemaps",
                "OutputDestination",
                "ShouldTransferFiles",
                "SuccessCheckpointExitCode",
                "CheckpointSig",
            ),
            *("GangSize", "MinHosts", "MaxHosts"),
            *("DAG_File", "DAGManJobId", "DAGNodeName", "DAGIsFinal"),
            *("SoftwareFile", "SoftwarePackages", "WantContainer", "ContainerImage", "WantDocker", "DockerImage"),
        ),
    )
)
_FIXED_FOR_LOCAL_JOBS = frozenset({"arguments", "args", "environment", "env"})
_OLD_SYNTAX = {"args": "Arguments", "env": "Environment"}
"""HTCondor's attributes for the old syntax, which nothing here reads."""
_TEXTS = frozenset({"arguments", "environment"})
_TIMES = ("AllowedExecuteDuration", "AllowedJobDuration", "CheckpointInterval", "ExpectedRunTime")
_NUMBERS = frozenset(map(str.lower, (*REQUEST_NAMES, *_TIMES)))


def check(changes: AdJson, *, any_local: bool) -> None:
    if not changes:
        raise UserError("the edit names no attribute")
    for name, value in ClassAd.from_json(changes).items():
        key = name.lower()
        if key in _THE_SCHEDDS:
            raise UserError(f"{name} is protected: only the pool sets it")
        if key in _FIXED_AT_SUBMIT or (any_local and key in _FIXED_FOR_LOCAL_JOBS):
            raise UserError(f"{name} was fixed when the job was submitted", fix="Remove the job and submit it again.")
        if key in _OLD_SYNTAX:
            raise UserError(f"{name} would have no effect", fix=f"Edit {_OLD_SYNTAX[key]} instead.")
        if key in _TEXTS and not isinstance(value, str | Expr):
            raise UserError(f"{name} must be text", fix="""Give it quotes of its own, as in '"5"'.""")
        if key == "jobprio" and type(value) is not int:
            raise UserError(f"{name} must be a whole number")
        if key in _NUMBERS and not (isinstance(value, Expr) or (type(value) in (int, float) and value >= 0)):
            raise UserError(
                f"{name} must be a number, 0 or more", fix="Memory is in MiB, disk in KiB, time in seconds."
            )


def apply(queue: JobQueue, job: Job, changes: AdJson, now: float) -> None:
    cluster = queue.cluster_of(job)
    before = cluster.ad_of(job)
    names = set(map(str.lower, changes))
    implied = (
        {"RequestMemoryIsDefault": False} if "requestmemory" in names and "RequestMemoryIsDefault" in before else {}
    )
    kept = {name: value for name, value in (job.differences | implied).items() if name.lower() not in names}
    job.differences = kept | changes
    job.facts = {name: value for name, value in job.facts.items() if name.lower() not in names}
    if group := queue.waiting.group_of(job.id):
        group.edits += 1
    if not job.is_over:
        after = cluster.ad_of(job)
        # A DAG's progress, which its shadow reports every second, would drown the log.
        for name in (name for name in changes if not (cluster.is_dag and name.startswith("DAG_"))):
            queue.log(job, userlog.AttributeChanged(name, _spelled(before, name), _spelled(after, name)), now)
    run = job.placement
    if run and run.remote and run.started_at is None and names != {"jobprio"}:
        # Its copy in the pool to which it was forwarded would start as it was.
        run.remote.ending = run.remote.ending or Evicted("it was edited", VacateCode.STARTER_ERROR, userlog.RunUsage())


def _spelled(ad: ClassAd, name: str) -> str:
    value = ad.get(name, "")
    if name in ad and isinstance(value, str):
        return quote(value)
    return str(value).lower() if isinstance(value, bool) else str(value)
