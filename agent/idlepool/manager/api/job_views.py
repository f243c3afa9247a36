"""Which jobs a caller means, and how much of each they may see."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from idlepool import clock
from idlepool.classad import ClassAd, ClassAdSyntaxError, Expr, parse
from idlepool.classad.analysis import is_true, reachable_names, references
from idlepool.classad.limits import MAX_STEPS
from idlepool.classad.metering import Meter
from idlepool.errors import UserError
from idlepool.manager import dag_reasons, reasons
from idlepool.manager.api.batches import Tally
from idlepool.manager.api.routing import Call
from idlepool.manager.effort import Look
from idlepool.manager.fit import awaits_build
from idlepool.manager.overflow import words
from idlepool.manager.schedd import dags
from idlepool.manager.schedd.cluster import Cluster
from idlepool.manager.schedd.reading import Reading
from idlepool.manager.schedd.records import Job
from idlepool.protocol import dag_progress
from idlepool.protocol.ad_limits import is_expression
from idlepool.protocol.api import Batch, Role, Selection
from idlepool.protocol.channel import AdJson
from idlepool.protocol.ids import JobStatus
from idlepool.protocol.remote_files import as_written

_SHOWN_TO_OTHERS = (
    *("ClusterId", "ProcId", "Owner", "JobStatus", "JobBatchName", "JobPrio", "JobUniverse", "TotalSubmitProcs"),
    *("RequestCpus", "RequestMemory", "RequestDisk", "RemoteHost", "LastRemoteHost", "NumJobStarts"),
    *("QDate", "EnteredCurrentStatus", "JobCurrentStartDate", "CompletionDate", "RemoteWallClockTime"),
    *("DAGManJobId", *dag_progress.COUNTS),
)
_REASONS = ("idlereason", "disconnectreason", "dag_absence")
_MAY_TELL_ANY_APART = re.compile(r"eval|random|idlereason|\[|\b(my|self|target|parent|root|toplevel)\b(?!\.)", re.I)
_STEPS_PER_JOB = 300
_STEPS_FOR_REASONS = 2_000_000
_SPARE_STEPS = 10 * MAX_STEPS


def may_manage(call: Call, owner: object) -> bool:
    return call.caller.role is Role.ADMIN or owner == call.caller.name


class View:
    """One selection, as one caller sees it at one moment."""

    def __init__(self, call: Call, selection: Selection) -> None:
        self._call, self._selection = call, selection
        self._core, self._now = call.pool.hub.core, clock.now()
        self._reasons: dict[object, str] = {}
        self._meter = Meter(self._now.wall)
        self._allowance = _SPARE_STEPS
        self._steps_for_reasons = _STEPS_FOR_REASONS
        self._constraint = _parsed(selection.constraint) if selection.constraint.strip() else None
        self._constraint_reads_reasons = "reason" in selection.constraint.lower()
        self._columns: list[Expr] = []
        for column in selection.attributes:
            with suppress(ClassAdSyntaxError):
                self._columns.append(parse(column))
        self._named = {name.lower() for column in self._columns for _, name in references(column)}
        self._named |= {"clusterid", "procid", *map(str.lower, selection.attributes)}
        self._constrained = {name.lower() for _, name in references(self._constraint)} if self._constraint else set()
        self._read = self._named | self._constrained | {"iwd"}
        self._may_read_any = "eval" in f"{selection.constraint} {selection.attributes}".lower()
        self._reading: tuple[Cluster, Reading] | None = None

    @property
    def steps(self) -> int:
        """What its constraint has cost."""
        return self._meter.steps

    def owners(self) -> list[str] | None:
        """Those all of whose jobs are meant, besides the patterns. None for everyone."""
        selection = self._selection
        if selection.patterns or selection.users:
            return list(dict.fromkeys(selection.users))
        return None if selection.everyone else [self._call.caller.name]

    def jobs(self) -> Iterator[Job]:
        """Each once."""
        jobs, with_reasons = self._candidates(), self._constraint_reads_reasons
        if self._constraint is None:
            return jobs
        return (job for job in jobs if self.admits(self._ad(job, with_reasons, is_whole=False)))

    def _candidates(self, *, in_brief: bool = False) -> Iterator[Job]:
        queue, owners = self._core.queue, self.owners()
        whole = dict.fromkeys(pattern.cluster for pattern in self._selection.patterns if pattern.proc is None)
        if self._selection.with_nodes:
            named = dict.fromkeys(pattern.cluster for pattern in self._selection.patterns if not pattern.proc)
            whole |= dict.fromkeys(node.record.id for dag in named for node in dags.clusters_below(queue, dag))
        if owners != []:
            whole |= {n: None for n, each in queue.clusters.items() if owners is None or each.record.owner in owners}
        for number in whole:
            if cluster := queue.clusters.get(number):
                if self._refuses_all_unmade(cluster):
                    yield from (cluster.jobs.made[proc] for proc in sorted(cluster.jobs.made))
                else:
                    yield from cluster.jobs.in_brief() if in_brief else cluster.jobs.values()
        for pattern in dict.fromkeys(self._selection.patterns):
            if pattern.cluster not in whole:
                yield from queue.matching(pattern)

    def _refuses_all_unmade(self, cluster: Cluster) -> bool:
        """As far as one trial can show, which spares making them."""
        if self._constraint is None or (stand_in := cluster.jobs.stand_in()) is None:
            return False
        own = {"procid", *map(str.lower, cluster.jobs.unmade_names)}
        if _MAY_TELL_ANY_APART.search(self._selection.constraint) or any(
            name in own or isinstance(cluster.shared_ad.get(name), Expr | ClassAd) for name in self._constrained
        ):
            return False
        return not self.admits(self._ad(stand_in, self._constraint_reads_reasons))

    def visible(self, ad: ClassAd) -> ClassAd:
        if may_manage(self._call, ad["Owner"]):
            return ad
        return ClassAd({name: ad[name] for name in _SHOWN_TO_OTHERS if name in ad})

    def admits(self, visible: ClassAd) -> bool:
        if self._constraint is None:
            return True
        value = self._meter.evaluate(self._constraint, visible)
        self._allowance += _STEPS_PER_JOB
        if self._meter.steps > self._allowance:
            raise UserError("the constraint takes too long to evaluate", fix="Simplify it, or name fewer jobs.")
        return is_true(value)

    def projected(self, visible: ClassAd) -> AdJson:
        if not self._selection.attributes:
            return visible.to_json()
        names = self._named
        if any(isinstance(visible.get(name), Expr | ClassAd) for name in names):
            names = names | reachable_names(self._columns, visible)
        return ClassAd({name: visible[name] for name in visible if name.lower() in names}).to_json()

    def described(self, jobs: Iterable[Job]) -> list[AdJson]:
        with_reasons = not self._selection.attributes or not self._named.isdisjoint(_REASONS)
        return [self.projected(self._ad(job, with_reasons, is_whole=not self._selection.attributes)) for job in jobs]

    def batches(self) -> list[Batch]:
        ad_of = partial(self._ad, with_reasons=True)
        jobs = self._candidates(in_brief=True) if self._constraint is None else self.jobs()
        return Tally(self._core.queue, partial(may_manage, self._call), ad_of, self._idle_reason).of(list(jobs))

    def _as_far_as_read(self, cluster: Cluster, job: Job) -> Job:
        """Without those of its own expressions that the query cannot read, which would take long to parse."""
        if self._may_read_any or not any(map(is_expression, job.differences.values())):
            return job
        if self._reading is None or self._reading[0] is not cluster:
            self._reading = cluster, Reading(filter(str.isidentifier, self._read), cluster.shared_ad)
        read = self._reading[1].part_of(job.differences)
        unread = {name for name, value in job.differences.items() if is_expression(value) and name.isidentifier()}
        unread -= read.keys()
        return replace(job, differences={name: value for name, value in job.differences.items() if name not in unread})

    def _ad(self, job: Job, with_reasons: bool, *, is_whole: bool = True) -> ClassAd:
        cluster = self._core.queue.cluster_of(job)
        ad, run = self.visible(cluster.ad_of(job if is_whole else self._as_far_as_read(cluster, job))), job.placement
        if with_reasons and (absence := dag_reasons.absence(self._core, cluster, self._now)):
            ad["DAG_Absence"] = absence
        if with_reasons and job.status == JobStatus.IDLE:
            ad["IdleReason"] = self._idle_reason(job)
        elif with_reasons and run and run.remote:
            if self._core.overflow.link.is_up is False:
                ad["DisconnectReason"] = words.OUT_OF_TOUCH
        elif with_reasons and run and not run.is_local and run.machine not in self._core.collector.machines:
            ad["DisconnectReason"] = "the manager has lost touch with it; the job moves on if that lasts a lease"
        machine = self._core.collector.machines.get(run.machine) if run else None
        if machine and job.status == JobStatus.RUNNING and awaits_build(self._core.queue, job, machine):
            ad["InstallingSoftware"] = True
        if run and self._call.pool.room.keeps_waiting(job.id):
            ad["WaitingForRoom"] = True
        if run and "Iwd" in ad and (name := self._call.pool.relay.awaited(run.attempt, clock.steady())):
            ad["WaitingForFile"] = as_written(name, ad)
        return ad

    def _idle_reason(self, job: Job) -> str:
        if job.placement and job.placement.remote:
            return f"it {words.whereabouts(self._core.overflow, job, job.placement)}"
        if job.placement and job.placement.cancelled:
            return f"its last run is still being stopped on {job.placement.machine_name}"
        if job.placement:
            return "it waits for the computer that submitted it, where it will run"
        if not may_manage(self._call, self._core.queue.cluster_of(job).record.owner):
            return "it waits for a machine"  # The full reason quotes the job: its requirements, folders and errors.
        group = (waiting := self._core.queue.waiting).group_of(job.id)
        if (alike := (group and waiting.likeness_of(group), job.room_on)) not in self._reasons:
            if self._steps_for_reasons < 0:
                return "it waits for a machine; `idlepool why JOB` says more"
            self._reasons[alike] = reasons.idle_reason(self._core, job, self._now, look := Look())
            self._steps_for_reasons -= look.steps
        return self._reasons[alike]


def _parsed(constraint: str) -> Expr:
    try:
        return parse(constraint)
    except ClassAdSyntaxError as fault:
        raise UserError(f"the constraint is not an expression: {fault}") from None
