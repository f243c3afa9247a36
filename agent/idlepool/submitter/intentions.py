"""What a submit asks of the shadow besides delivery. It is recorded at submit, and the pool cannot change it."""

import os
from collections.abc import Iterator
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from idlepool.classad import ClassAd
from idlepool.errors import UserError
from idlepool.formats.arguments import split_arguments, split_environment
from idlepool.protocol.files import stream_name
from idlepool.protocol.ids import JobId

if TYPE_CHECKING:
    from idlepool.formats.submit import Cluster

_SCHEDULER, _LOCAL = 7, 12
_GRACE_SECONDS = 10


class Notification(IntEnum):
    NEVER = 0
    ALWAYS = 1
    COMPLETE = 2
    ERROR = 3


class LocalProgram(Struct, frozen=True):
    argv: list[str]
    folder: str
    environment: dict[str, str] = {}
    stdin: str | None = None
    stdout: str | None = None
    stderr: str | None = None
    is_shell_command: bool = False
    is_scheduler: bool = False
    kill_signal: str = "SIGTERM"
    grace_seconds: float = _GRACE_SECONDS
    is_dag: bool = False
    """It is no program: the shadow runs the DAG that its journal has under this cluster."""


class Watch(NamedTuple):
    """A job that counts towards a desktop notice. A batch is known by its name and its submit's first cluster."""

    submit: int
    batch: str
    when: Notification
    success_code: int


class Intention(NamedTuple):
    job: JobId
    program: LocalProgram | None
    watch: Watch | None


def intentions_of(clusters: "list[Cluster]") -> Iterator[Intention]:
    for cluster in clusters:
        examples, _ = cluster.kinds({"jobuniverse", "jobnotification"})
        if not any(map(_concerns_the_shadow, (cluster.ad.to_json(), *examples))):
            continue
        for proc, job in enumerate(cluster.jobs()):
            yield Intention(JobId(cluster.id, proc), _program(job), _watch(job, clusters[0].id))


def is_local(job: ClassAd) -> bool:
    return job.get("JobUniverse") in (_SCHEDULER, _LOCAL)


def _concerns_the_shadow(attributes: dict[str, object]) -> bool:
    return attributes.get("JobUniverse") in (_SCHEDULER, _LOCAL) or bool(attributes.get("JobNotification"))


def _program(job: ClassAd) -> LocalProgram | None:
    if not is_local(job):
        return None
    try:
        arguments, environment = split_arguments(_text(job, "Arguments")), split_environment(_text(job, "Environment"))
    except ValueError as mistake:
        raise UserError(f"the job's arguments or environment cannot be read: {mistake}") from None
    grace = job.evaluate("JobMaxVacateTime")
    return LocalProgram(
        argv=[_text(job, "Cmd"), *arguments],
        folder=_text(job, "Iwd"),
        environment=environment,
        stdin=stream_name(job, "In"),
        stdout=stream_name(job, "Out"),
        stderr=stream_name(job, "Err"),
        is_shell_command=job.get("IsShellCommand") is True,
        is_scheduler=job.get("JobUniverse") == _SCHEDULER,
        kill_signal=_text(job, "KillSig") or "SIGTERM",
        grace_seconds=grace if isinstance(grace, int) else _GRACE_SECONDS,
    )


def _watch(job: ClassAd, submit: int) -> Watch | None:
    when, success_code = job.get("JobNotification"), job.get("JobSuccessExitCode")
    if not isinstance(when, int) or when not in (Notification.ALWAYS, Notification.COMPLETE, Notification.ERROR):
        return None
    batch = _text(job, "JobBatchName") or f"{os.path.basename(_text(job, 'Cmd'))} (cluster {job['ClusterId']})"
    return Watch(submit, batch, Notification(when), success_code if isinstance(success_code, int) else 0)


def _text(job: ClassAd, name: str) -> str:
    value = job.evaluate(name)
    return value if isinstance(value, str) else ""
