"""What the schedd remembers. A job is its cluster's ad plus its own differences."""

from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from idlepool.classad import ClassAd
from idlepool.formats.userlog import RunUsage
from idlepool.protocol.channel import AdJson
from idlepool.protocol.files import Inputs
from idlepool.protocol.ids import AttemptId, JobId, JobStatus
from idlepool.protocol.resources import Resources


class ClusterRecord(Struct, frozen=True):
    id: int
    owner: str
    home: str
    queued_at: int
    size: int
    ad: AdJson
    input_sets: list[Inputs]


class Placement(Struct, omit_defaults=True):
    """An attempt that a machine has been offered, until that machine is known to be rid of it."""

    attempt: AttemptId
    machine: str
    machine_name: str
    claim: Resources
    last_report: int = 0
    started_at: float | None = None
    cancelled: bool = False
    displaced: bool = False
    """The machine has been asked to send it away, for a job that it ranks higher."""

    @property
    def is_leaving(self) -> bool:
        return self.cancelled or self.displaced


class Job(Struct, omit_defaults=True):
    id: JobId
    differences: AdJson
    input_set: int
    status: JobStatus = JobStatus.IDLE
    attempts: int = 0
    placement: Placement | None = None
    room_on: str | None = None
    """The machine that is making room for this job, while it waits."""
    events_logged: int = 0
    events_delivered: int = 0
    total_usage: RunUsage = RunUsage()
    facts: dict[str, Any] = {}
    """Job ad attributes that the schedd has added, such as HoldReason and ExitCode."""

    @property
    def is_over(self) -> bool:
        return self.status in (JobStatus.COMPLETED, JobStatus.REMOVED)

    @property
    def is_delivered(self) -> bool:
        return self.events_delivered >= self.events_logged


@dataclass(slots=True)
class Cluster:
    record: ClusterRecord
    jobs: dict[int, Job] = field(default_factory=dict)
    shared_ad: ClassAd = field(init=False)

    def __post_init__(self) -> None:
        self.shared_ad = ClassAd.from_json(self.record.ad)

    def ad_of(self, job: Job) -> ClassAd:
        ad = ClassAd.from_json(job.differences, self.shared_ad)
        ad.update(job.facts)
        # Set last, so that no submit file can claim to be someone else's.
        ad.update(
            ClusterId=job.id.cluster,
            ProcId=job.id.proc,
            Owner=self.record.owner,
            User=self.record.owner,
            SubmitHome=self.record.home,
            QDate=self.record.queued_at,
            TotalSubmitProcs=self.record.size,
            JobStatus=int(job.status),
        )
        return ad
