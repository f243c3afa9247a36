"""Names for jobs and for their attempts."""

import re
from enum import IntEnum
from typing import NamedTuple

from idlepool.errors import UserError


class JobId(NamedTuple):
    cluster: int
    proc: int

    def __str__(self) -> str:
        return f"{self.cluster}.{self.proc}"


class AttemptId(NamedTuple):
    """One run of a job. The epoch is the queue's own, so another queue's attempts are never mistaken for ours."""

    cluster: int
    proc: int
    epoch: int
    number: int

    @classmethod
    def parse(cls, text: str) -> "AttemptId | None":
        return cls(*map(int, text.split("."))) if re.fullmatch(r"[0-9]{1,15}(\.[0-9]{1,15}){3}", text) else None

    @property
    def job(self) -> JobId:
        return JobId(self.cluster, self.proc)

    def __str__(self) -> str:
        return ".".join(map(str, self))


class JobPattern(NamedTuple):
    """One job, or with no `proc` a whole cluster."""

    cluster: int
    proc: int | None = None

    @classmethod
    def parse(cls, text: str) -> "JobPattern":
        match = re.fullmatch(r"([0-9]{1,15})(?:\.([0-9]{1,15})?)?", text.strip())
        if not match:
            raise UserError(f"{text!r} is not a job id", fix="Write a cluster, such as 12, or one job, such as 12.0.")
        return cls(int(match[1]), None if match[2] is None else int(match[2]))

    def __str__(self) -> str:
        return str(self.cluster) if self.proc is None else f"{self.cluster}.{self.proc}"


UNIVERSE_NAMES = {1: "standard", 5: "vanilla", 7: "scheduler", 11: "parallel", 12: "local"}
PARALLEL_UNIVERSE = 11
"""Each cluster of it is one gang, and each of the cluster's jobs is a node."""


class JobStatus(IntEnum):
    IDLE = 1
    RUNNING = 2
    REMOVED = 3
    COMPLETED = 4
    HELD = 5
    SUSPENDED = 7


class HoldCode(IntEnum):
    USER_REQUEST = 1
    JOB_POLICY = 3
    JOB_POLICY_UNDEFINED = 5
    FAILED_TO_CREATE_PROCESS = 6
    TRANSFER_OUTPUT_ERROR = 12
    TRANSFER_INPUT_ERROR = 13
    SUBMITTED_ON_HOLD = 15
    SYSTEM_POLICY = 26
    JOB_OUT_OF_RESOURCES = 34
    INVALID_DOCKER_IMAGE = 35
    FAILED_TO_CHECKPOINT = 36
    JOB_DURATION_EXCEEDED = 46
    JOB_EXECUTE_EXCEEDED = 47


class VacateCode(IntEnum):
    JOB_POLICY_VACATE = 1000
    USER_VACATE_JOB = 1004
    STARTER_ERROR = 1007
    RECONNECT_FAILED = 1008
    STARTD_VACATE_COMMAND = 1010
    STARTD_PREEMPT_EXPRESSION = 1011
    STARTD_SHUTDOWN = 1013
    STARTD_DRAINING = 1014
    STARTD_HIBERNATE = 1016
    PREEMPTED_BY_RANK = 1018
    JOB_REMOVED = 1023
