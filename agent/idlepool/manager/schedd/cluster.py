"""A cluster in memory: its jobs, their ads, and what is worked out once for them all."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain

from idlepool.classad import ClassAd
from idlepool.classad.analysis import is_true
from idlepool.classad.metering import Meter
from idlepool.manager.schedd.baggage import Baggage, Editions
from idlepool.manager.schedd.jobs import Jobs
from idlepool.manager.schedd.kin import Kin, NodeKinds
from idlepool.manager.schedd.records import LOCAL_UNIVERSES, ClusterRecord, Job
from idlepool.protocol.channel import AdJson
from idlepool.protocol.ids import PARALLEL_UNIVERSE, JobStatus
from idlepool.protocol.software import Software

STARTING_VALUES = ClassAd(
    {
        **dict.fromkeys(("NumJobStarts", "NumJobCompletions", "NumJobReconnects", "NumHolds", "TotalSuspensions"), 0),
        **dict.fromkeys(("CumulativeSuspensionTime", "CommittedTime", "CommittedSuspensionTime"), 0),
        **dict.fromkeys(("NumCkpts", "LostTime"), 0),
        **dict.fromkeys(("RemoteWallClockTime", "RemoteUserCpu", "RemoteSysCpu"), 0.0),
    }
)
_PERIODIC = {
    *("periodichold", "periodicrelease", "periodicremove", "periodicvacate", "timerremove"),
    *("allowedjobduration", "allowedexecuteduration"),
}
_WITHOUT_EXIT_POLICY = {"onexithold": False, "onexitremove": True}
_WORTH_PRINTING_ONCE = 10
_SETS_A_JOB_APART = {
    *_PERIODIC,
    *("jobstatus", "jobuniverse", "jobbatchname", "dagmanjobid"),
    *("holdreason", "holdreasoncode", "holdreasonsubcode"),
}


@dataclass(slots=True)
class Cluster:
    record: ClusterRecord
    jobs: Jobs = field(default_factory=Jobs)
    shared_ad: ClassAd = field(init=False)
    left_in_queue: set[int] = field(default_factory=set)
    """Jobs that are complete and delivered, and that LeaveJobInQueue keeps."""
    kin: Kin = field(init=False)
    node_kinds: NodeKinds | None = field(init=False)
    """Of a DAG."""
    stirred_at: float = 0
    """When one of its jobs, or a DAG's node, last changed."""
    costly_groups: int = 0
    """How many have been held for the time that they take to match."""
    _is_costly_to_keep: bool = False
    _all_have_periodic_policy: bool = field(init=False)
    _all_have_exit_policy: bool = field(init=False)
    _shared_json: tuple[AdJson, dict[str, str]] | None = None
    """With the spelling of each name."""
    _editions: dict[int, Editions] = field(default_factory=dict)
    _baggage: dict[int, Baggage | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.shared_ad = ClassAd.from_json(self.record.ad, STARTING_VALUES)
        self.shared_ad["EnteredCurrentStatus"] = self.record.queued_at
        self.kin, self.node_kinds = Kin(self.record.id), NodeKinds() if self.is_dag else None
        self._all_have_periodic_policy = _has_periodic_policy(self.record.ad)
        self._all_have_exit_policy = _has_exit_policy(self.record.ad)

    @property
    def is_gang(self) -> bool:
        return self.record.ad.get("JobUniverse") == PARALLEL_UNIVERSE

    @property
    def is_dag(self) -> bool:
        return self.record.is_dag

    @property
    def is_final_node(self) -> bool:
        return self.record.ad.get("DAGIsFinal") is True

    def has_periodic_policy(self, job: Job) -> bool:
        return self._all_have_periodic_policy or _has_periodic_policy(job.differences)

    def has_policy(self, job: Job) -> bool:
        return self._all_have_exit_policy or _has_exit_policy(job.differences) or self.has_periodic_policy(job)

    def only_waits(self, own_names: Iterable[str]) -> bool:
        """Whether its jobs, with such attributes of their own, need nothing done for them until they are matched."""
        ad = self.record.ad
        is_special = self.is_gang or ad.get("JobUniverse") in LOCAL_UNIVERSES or self._all_have_periodic_policy
        is_held = ad.get("JobStatus") == JobStatus.HELD
        return not (is_special or is_held or self.record.dag) and _SETS_A_JOB_APART.isdisjoint(
            map(str.lower, own_names)
        )

    def is_local(self, job: Job) -> bool:
        universe = job.differences.get("JobUniverse", self.record.ad.get("JobUniverse"))
        return universe in LOCAL_UNIVERSES and not self.is_gang

    def software_set_of(self, job: Job) -> int:
        return self.record.software_set_of[job.input_set] if self.record.software_set_of else 0

    def baggage_of(self, job: Job) -> Baggage | None:
        if job.input_set not in self._baggage:
            record, number = self.record, self.software_set_of(job)
            if number not in self._editions:
                software = record.software_sets[number] if record.software_sets else ()
                self._editions[number] = Editions.of(record.owner, software)
            inputs = record.input_sets[job.input_set]
            self._baggage[job.input_set] = Baggage.of(record.owner, inputs, self._editions[number])
        return self._baggage[job.input_set]

    def software_offered(self, job: Job) -> tuple[Software, ...]:
        """To the machine that has the job: one, or none."""
        edition = job.placement.edition if job.placement else None
        return () if edition is None else (self.record.software_sets[self.software_set_of(job)][edition],)

    def keeps(self, job: Job, meter: Meter) -> bool:
        """Whether a job that is over stays in the queue."""
        if job.status != JobStatus.COMPLETED or self._is_costly_to_keep:
            return False
        if "LeaveJobInQueue" not in self.shared_ad and "leavejobinqueue" not in map(str.lower, job.differences):
            return False
        ad = self.ad_of(job)
        stays = is_true(meter.evaluate(ad.get("LeaveJobInQueue"), ad))
        self._is_costly_to_keep = meter.is_spent
        return stays

    def ad_of(self, job: Job) -> ClassAd:
        return self._ad_upon(self.shared_ad, job)

    def json_of(self, job: Job) -> AdJson:
        """That of its ad, for which the expressions that many jobs share are printed only once."""
        if len(self.jobs) < _WORTH_PRINTING_ONCE:
            return self.ad_of(job).to_json()
        if self._shared_json is None:
            self._shared_json = self.shared_ad.to_json(), {name.lower(): name for name in self.shared_ad}
        shared, spelling = self._shared_json
        own = self._ad_upon(None, job).to_json()
        return shared | {spelling.get(name.lower(), name): value for name, value in own.items()}

    def _ad_upon(self, shared: ClassAd | None, job: Job) -> ClassAd:
        own = ClassAd.from_json(job.differences, shared) if job.differences else shared
        # Set last, so that no submit file can claim to be someone else's.
        identity = {
            "ClusterId": job.id.cluster,
            "ProcId": job.id.proc,
            "Owner": self.record.owner,
            "User": self.record.owner,
            "SubmitHome": self.record.home,
            "QDate": self.record.queued_at,
            "TotalSubmitProcs": self.record.size,
            "JobStatus": int(job.status),
        }
        return ClassAd(job.facts | identity, own)


def own_names(jobs: list[Job]) -> set[str]:
    return set(chain.from_iterable([job.differences for job in jobs]))


def batch_name_in(ad: AdJson) -> str:
    name = ad.get("JobBatchName")
    return name if isinstance(name, str) and not name.startswith("/Expr(") else ""


def _has_exit_policy(ad: AdJson) -> bool:
    return any(_WITHOUT_EXIT_POLICY.get(name.lower(), value) is not value for name, value in ad.items())


def _has_periodic_policy(ad: AdJson) -> bool:
    if _PERIODIC.isdisjoint(map(str.lower, ad)):
        return False
    return any(value is not False and name.lower() in _PERIODIC for name, value in ad.items())
