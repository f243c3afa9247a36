"""Shares, reasons and draining: the bodies of their routes, and the calls."""

from typing import Annotated

from msgspec import Meta, Struct

from idlepool.protocol.channel import AdJson
from idlepool.protocol.https import ManagerConnection
from idlepool.protocol.ids import JobId, JobPattern

LARGEST_FACTOR = 1e12
LARGEST_LIMIT = 1_000_000_000


class Share(Struct, rename="pascal"):
    name: str
    priority: float
    """The effective priority. Lower is better."""
    real_priority: float
    priority_factor: float
    resources_used: int
    weighted_accumulated_usage: float
    """In core-seconds."""
    idle_jobs: int
    share: float
    """Of the cores, among the users with jobs waiting or running."""


class Limit(Struct):
    name: str
    most: int
    in_use: float


class Shares(Struct):
    half_life: float
    users: list[Share]
    limits: list[Limit]


class SetFactor(Struct, frozen=True, tag=True):
    user: str
    factor: Annotated[float, Meta(ge=1, le=LARGEST_FACTOR)]


class ResetUsage(Struct, frozen=True, tag=True):
    user: str


class SetHalfLife(Struct, frozen=True, tag=True):
    seconds: Annotated[float, Meta(gt=0, le=1e9)]


class SetLimit(Struct, frozen=True, tag=True):
    name: str
    most: Annotated[int, Meta(ge=0, le=LARGEST_LIMIT)] | None


Adjustment = SetFactor | ResetUsage | SetHalfLife | SetLimit


class Adjustments(Struct):
    """Made all together or not at all."""

    changes: list[Adjustment]


class DrainRequest(Struct):
    machine: str
    """Its name or id."""
    now: bool = False
    cancel: bool = False


class Verdict(Struct):
    obstacle: str
    machines: list[str]
    passing: bool
    """The job fits these machines, and can run there once the obstacle has gone."""


class Clause(Struct):
    text: str
    rules_out: int


class Explanation(Struct):
    job: JobId
    summary: str
    alike: int = 1
    """How many of the jobs that were asked about are in this same situation."""
    verdicts: list[Verdict] = []
    clauses: list[Clause] = []
    nearest_miss: str = ""
    line: list[str] = []
    node: str = ""
    """Its name in its DAG."""
    absence: str = ""
    """A sentence, if the computer that runs its DAG seems to be off."""


class Prospects(Struct):
    suitable: int
    machines: int
    sentence: str


def prospects(client: ManagerConnection, job_ad_json: AdJson) -> Prospects:
    return client.call("prospects", job_ad_json, Prospects)


def explanations(client: ManagerConnection, jobs: JobPattern) -> list[Explanation]:
    return client.call("why", jobs, list[Explanation])


def shares(client: ManagerConnection) -> Shares:
    return client.call("shares", None, Shares)


def adjust(client: ManagerConnection, changes: list[Adjustment]) -> None:
    client.call("shares/adjust", Adjustments(changes), type(None))


def drain(client: ManagerConnection, request: DrainRequest) -> int:
    """Returns the number of jobs that the machine still has."""
    return client.call("machines/drain", request, int)
