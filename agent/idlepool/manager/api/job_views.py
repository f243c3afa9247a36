"""Which jobs a caller means, and how much of each they may see."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from idlepool import clock
from idlepool.classad import ClassAd, ClassAdSyntaxError, Expr, parse
from idlepool.classad.analysis import is_true, reachable_names, references
from idlepool.classad.limits import MAX_STEPS
from idlepool.classad.metering import Meter
from idlepool.errors import UserError
from idlepool.manager import reasons
from idlepool.manager.api.routing import Call
from idlepool.manager.fit import awaits_build
from idlepool.manager.schedd.records import Job
from idlepool.protocol.api import Batch, Role, Selection
from idlepool.protocol.channel import AdJson
from idlepool.protocol.ids import JobStatus
from idlepool.protocol.remote_files import as_written

_SHOWN_TO_OTHERS = (
    *("ClusterId", "ProcId", "Owner", "JobStatus", "JobBatchName", "JobPrio", "JobUniverse", "TotalSubmitProcs"),
    *("RequestCpus", "RequestMemory", "RequestDisk", "RemoteHost", "LastRemoteHost", "NumJobStarts"),
    *("QDate", "EnteredCurrentStatus", "JobCurrentStartDate", "CompletionDate", "RemoteWallClockTime"),
)
_STEPS_PER_JOB = 1000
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
        self._constraint = _parsed(selection.constraint) if selection.constraint.strip() else None
        self._constraint_reads_reasons = "reason" in selection.constraint.lower()
        self._columns: list[Expr] = []
        for column in selection.attributes:
            with suppress(ClassAdSyntaxError):
                self._columns.append(parse(column))
        self._named = {name.lower() for column in self._columns for _, name in references(column)}
        self._named |= {"clusterid", "procid", *map(str.lower, selection.attributes)}

    def owners(self) -> list[str] | None:
        """Those all of whose jobs are meant, besides the patterns. None for everyone."""
        selection = self._selection
        if selection.patterns or selection.users:
            return list(dict.fromkeys(selection.users))
        return None if selection.everyone else [self._call.caller.name]

    def jobs(self) -> Iterator[Job]:
        """Each once."""
        for job in self._candidates():
            if self._constraint is None or self.admits(self._ad(job, with_reasons=self._constraint_reads_reasons)):
                yield job

    def _candidates(self) -> Iterator[Job]:
        queue, owners = self._core.queue, self.owners()
        whole = dict.fromkeys(pattern.cluster for pattern in self._selection.patterns if pattern.proc is None)
        if owners != []:
            whole |= {n: None for n, each in queue.clusters.items() if owners is None or each.record.owner in owners}
        for number in whole:
            if cluster := queue.clusters.get(number):
                yield from cluster.jobs.values()
        for pattern in dict.fromkeys(self._selection.patterns):
            if pattern.cluster not in whole:
                yield from queue.matching(pattern)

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
        with_reasons = not self._selection.attributes or not self._named.isdisjoint({"idlereason", "disconnectreason"})
        return [self.projected(self._ad(job, with_reasons=with_reasons)) for job in jobs]

    def batches(self) -> list[Batch]:
        queue = self._core.queue
        batches: dict[tuple[str, str | int], Batch] = {}
        counted: set[int] = set()
        for job in self.jobs():
            cluster = queue.cluster_of(job)
            record = cluster.record
            name = job.differences.get("JobBatchName", record.ad.get("JobBatchName"))
            name = name if isinstance(name, str) and not name.startswith("/Expr(") else ""
            if (batch := batches.get(key := (record.owner, name or record.id))) is None:
                batch = batches[key] = Batch(record.owner, name, record.queued_at, job.id, job.id)
            if record.id not in counted:
                counted.add(record.id)
                gone = record.size - len(cluster.jobs)
                batch.done += gone
                batch.total += gone
                batch.queued_at = min(batch.queued_at, record.queued_at)
            self._count(batch, job)
        return sorted(batches.values(), key=lambda batch: batch.first)

    def _count(self, batch: Batch, job: Job) -> None:
        state = job.status.name.lower()
        setattr(batch, state, getattr(batch, state) + 1)
        batch.first, batch.last = min(batch.first, job.id), max(batch.last, job.id)
        batch.total += 1
        batch.done += job.is_over
        if job.status == JobStatus.IDLE and not batch.idle_reason:
            batch.idle_reason = self._idle_reason(job)
        if job.facts and may_manage(self._call, batch.owner):
            batch.hold_reason = batch.hold_reason or job.facts.get("HoldReason", "")
            batch.delivery_problem = batch.delivery_problem or job.facts.get("DeliveryProblem", "")
            batch.seconds_kept += job.seconds_kept
            batch.seconds_lost += job.facts.get("LostTime", 0)
            if not job.is_over and (warning := job.facts.get("LostWorkAdvice") or job.facts.get("CheckpointProblem")):
                batch.work_warning = batch.work_warning or f"Job {job.id}: {warning}"

    def _ad(self, job: Job, *, with_reasons: bool) -> ClassAd:
        ad, run = self.visible(self._core.queue.cluster_of(job).ad_of(job)), job.placement
        if with_reasons and job.status == JobStatus.IDLE:
            ad["IdleReason"] = self._idle_reason(job)
        elif with_reasons and run and not run.is_local and run.machine not in self._core.collector.machines:
            ad["DisconnectReason"] = "the manager has lost touch with it; the job moves on if that lasts a lease"
        machine = self._core.collector.machines.get(run.machine) if run else None
        if machine and job.status == JobStatus.RUNNING and awaits_build(self._core.queue, job, machine):
            ad["InstallingSoftware"] = True
        if run and "Iwd" in ad and (name := self._call.pool.relay.awaited(run.attempt, clock.steady())):
            ad["WaitingForFile"] = as_written(name, ad)
        return ad

    def _idle_reason(self, job: Job) -> str:
        if job.placement and job.placement.cancelled:
            return f"its last run is still being stopped on {job.placement.machine_name}"
        if job.placement:
            return "it waits for the computer that submitted it, where it will run"
        if (alike := (self._core.queue.waiting.group_of(job.id), job.room_on)) not in self._reasons:
            self._reasons[alike] = reasons.idle_reason(self._core, job, self._now)
        return self._reasons[alike]


def _parsed(constraint: str) -> Expr:
    try:
        return parse(constraint)
    except ClassAdSyntaxError as fault:
        raise UserError(f"the constraint is not an expression: {fault}") from None
