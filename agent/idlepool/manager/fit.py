"""Whether a job may run on a machine. The functions that decide it also say why not."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from idlepool.classad import ERROR, ClassAd
from idlepool.classad.analysis import is_true
from idlepool.classad.limits import MAX_POLICY_STEPS
from idlepool.classad.metering import Meter
from idlepool.clock import Instant
from idlepool.manager.collector import Machine
from idlepool.manager.effort import STEPS_OF_A_TRIAL, Look
from idlepool.manager.platform_fit import (
    UNMET_REQUIREMENTS,
    Lack,
    edition_for,
    lack_for_software,
    requirements_obstacle,
)
from idlepool.manager.schedd.baggage import Baggage
from idlepool.manager.schedd.cluster import Cluster
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.reading import steps_to_parse
from idlepool.manager.schedd.records import Job
from idlepool.protocol.grants import Grants
from idlepool.protocol.resources import Resources, requested

TOO_COSTLY = "the job takes too long to evaluate against the pool's machines"
NO_SANDBOX = "no full sandbox, so only its owner's own jobs run"
_OWNER_TOO_COSTLY = "its owner's policy takes too long to evaluate for this job"
_OWNER_AWAY = {
    **dict.fromkeys(("KeyboardIdle", "ConsoleIdle"), 1 << 20),
    **dict.fromkeys(("OwnerCpuPercent", "LoadAvg", "TotalLoadAvg", "CpuBusyTime"), 0),
}
"""For a START that weighs these against something of the job's, which the machine cannot work out alone."""


class Match(NamedTuple):
    job: Job
    machine: Machine
    claim: Resources


@dataclass(slots=True)
class Applicant:
    """A job, made ready to be tried against many machines."""

    cluster: Cluster
    ad: ClassAd
    asks: Grants
    baggage: Baggage | None
    look: Look
    weighed: dict[str, Resources | str] | None = None
    """By machine, for whoever has several questions for each: the claim, or the lasting obstacle."""
    is_to_be_explained: bool = False
    """Finding the clause that a machine fails takes longer than all the rest of a trial."""
    _fixed_claim: Resources | None = None

    @classmethod
    def of(cls, cluster: Cluster, job: Job, look: Look | None = None) -> "Applicant":
        look = look or Look()
        look.steps += STEPS_OF_A_TRIAL + steps_to_parse(job.differences)
        ad = look.watching(cluster.ad_of(job))
        asks = Grants.asked_by(ad)
        return cls(cluster, ad, asks._replace(network=True) if cluster.is_gang else asks, cluster.baggage_of(job), look)

    def claim_on(self, machine: Machine, now: float) -> Resources | None:
        """Most requests are plain numbers, and so the same on every machine."""
        if self._fixed_claim:
            return self._fixed_claim
        before, claim = self.look.steps, requested(self.ad, machine.ad, now)
        if self.look.steps == before:  # An expression would have cost some.
            self._fixed_claim = claim
        return claim

    def lack_on(self, machine: Machine) -> Lack | None:
        """What keeps the machine from running the job's software."""
        editions = self.baggage.editions.each if self.baggage else ()
        return lack_for_software(editions, machine.ad) if editions else None


def edition_on(machine: Machine, baggage: Baggage | None) -> int | None:
    return edition_for(baggage.editions.each, machine.ad) if baggage else None


def awaits_build(queue: JobQueue, job: Job, machine: Machine) -> bool:
    """Whether the job has been offered to the machine, which does not have its software yet."""
    run, baggage = job.placement, queue.cluster_of(job).baggage_of(job)
    if run is None or run.edition is None or run.started_at is not None or baggage is None:
        return False
    return baggage.editions.keys[run.edition] not in machine.holds


def bytes_saved(queue: JobQueue, baggage: Baggage, machine: Machine) -> int:
    in_use = queue.in_use.get(machine.id, ())
    return baggage.bytes_saved(edition_on(machine, baggage), machine.holds, in_use) if machine.holds or in_use else 0


def rank_of(other: ClassAd, judge: ClassAd, now: float) -> float:
    return _as_rank(judge.evaluate("Rank", other, now=now))


def welcome_of(job: Applicant, machine: Machine, now: float) -> float:
    """The machine's rank of the job."""
    return _as_rank(_ask_owner(job, machine, machine.ad, "Rank", now)) if machine.ranks_jobs else 0


def _as_rank(value: object) -> float:
    return value if isinstance(value, int | float) and math.isfinite(value) else 0


def _ask_owner(job: Applicant, machine: Machine, ad: ClassAd, name: str, now: float) -> object:
    """Within the limit that the agent has. If the job's own expressions are what pass it, the job's look is spent."""
    look, kin = job.look, job.cluster.kin.number
    if kin in machine.too_costly_for:
        return ERROR
    if type(value := ad.get(name)) is bool:
        return value
    most, look.most = look.most, min(look.most, look.steps + MAX_POLICY_STEPS)
    value = ad.evaluate(name, job.ad, now=now)
    is_cut_short, look.most = look.is_spent, most
    if is_cut_short and not look.is_spent:
        meter = Meter(now, MAX_POLICY_STEPS // 2)
        for read in sorted(machine.names_read_from_jobs() - {"rank", "requirements"}):
            meter.evaluate(job.ad.get(read), job.ad, ad)
        look.steps += meter.steps
        if meter.is_spent:
            look.most = 0
        else:
            machine.too_costly_for.add(kin)
            look.has_met_a_costly_owner = True
    return value


def unclaimed(queue: JobQueue, machine: Machine) -> Resources:
    claimed = queue.claimed.get(machine.id)
    return machine.total.minus(claimed) if claimed else machine.total


def usable(machine: Machine) -> Resources:
    """What jobs could have of it now, if none were there."""
    return machine.total.minus(Resources(cpus=machine.resting_cpus))


def free(queue: JobQueue, machine: Machine) -> Resources:
    """What any job may have now. It is negative where a machine has shrunk beneath its claims."""
    left = unclaimed(queue, machine)
    if machine.resting_cpus:
        left = left.minus(Resources(cpus=machine.resting_cpus))
    if machine.reserved:
        left = left.minus(machine.reserved)
    return left.minus(machine.kept) if machine.kept else left


def free_cores(queue: JobQueue, machine: Machine) -> int:
    """Those of `free`."""
    return free(queue, machine).cpus if machine.reserved or machine.kept else spare_cores(queue, machine)


def spare_cores(queue: JobQueue, machine: Machine) -> int:
    """With those that it keeps for some job."""
    claimed = queue.claimed.get(machine.id)
    return machine.total.cpus - machine.resting_cpus - (claimed.cpus if claimed else 0)


def weigh(queue: JobQueue, job: Applicant, machine: Machine, now: Instant) -> Resources | str:
    """The claim that the job would make on the machine, or the obstacle. Lasting obstacles come before passing ones."""
    claim = weigh_if_empty(job, machine, now.wall)
    if isinstance(claim, str):
        return claim
    left = unclaimed(queue, machine)
    if left.lacks(claim):
        return "busy with other jobs"
    if (machine.resting_cpus or machine.reserved or machine.kept) and free(queue, machine).lacks(claim):
        if left.cpus - machine.resting_cpus < claim.cpus:
            return "resting some cores, for heat or for its owner's programs"
        if machine.reserved:
            return "keeping room for a job that needs many cores at once"
        return "keeping room for a job that its owner prefers"
    return _unless_rebuffed(job, machine, claim, now)


def weigh_with_rebuffs(job: Applicant, machine: Machine, now: Instant) -> Resources | str:
    """As `weigh`, but for the other jobs that are there."""
    claim = weigh_if_empty(job, machine, now.wall)
    return claim if isinstance(claim, str) else _unless_rebuffed(job, machine, claim, now)


def _unless_rebuffed(job: Applicant, machine: Machine, claim: Resources, now: Instant) -> Resources | str:
    rebuff = machine.rebuffs.get(job.cluster.kin.number)
    if rebuff and rebuff.until > now.steady:
        return f"gave the job back ({rebuff.reason})"
    return claim


def weigh_if_empty(job: Applicant, machine: Machine, now: float) -> Resources | str:
    claim = _weigh_for_good(job, machine, now)
    if isinstance(claim, str) or (machine.is_available and is_true(_ask_owner(job, machine, machine.ad, "Start", now))):
        return claim
    if not starts_with_owner_away(job, machine, now):
        if job.cluster.kin.number in machine.too_costly_for:
            return _OWNER_TOO_COSTLY
        return f"ruled out by its {'group' if refused_by_group(job, machine, now) else 'owner'}'s policy"
    return str(machine.ad.get("Reason") if not machine.is_available else "waiting for its owner to be away")


def suits_with_owner_away(job: Applicant, machine: Machine, now: float) -> bool:
    return not isinstance(_weigh_for_good(job, machine, now), str) and starts_with_owner_away(job, machine, now)


def starts_with_owner_away(job: Applicant, machine: Machine, now: float) -> bool:
    ad = machine.ad if type(machine.ad.get("StartWhenOwnerAway")) is bool else ClassAd(_OWNER_AWAY, machine.ad)
    return is_true(_ask_owner(job, machine, ad, "StartWhenOwnerAway", now))


def refused_by_group(job: Applicant, machine: Machine, now: float) -> bool:
    """Only to explain a refusal: `StartWhenOwnerAway` includes the group's condition."""
    return "GroupStart" in machine.ad and _ask_owner(job, machine, machine.ad, "GroupStart", now) is False


def _weigh_for_good(job: Applicant, machine: Machine, now: float) -> Resources | str:
    if job.weighed is None:
        return _weigh_afresh(job, machine, now)
    if machine.id not in job.weighed:
        job.weighed[machine.id] = _weigh_afresh(job, machine, now)
    return job.weighed[machine.id]


def _weigh_afresh(job: Applicant, machine: Machine, now: float) -> Resources | str:
    if job.look.is_spent:
        return TOO_COSTLY
    job.look.note_trial(machine.steps_of_policy)
    claim = job.claim_on(machine, now)
    if claim is None:
        return "the job's request for cores, memory or disk is not a number"
    if lacking := machine.total.lacks(claim):
        return f"not enough {lacking} for the job's request"
    if job.baggage and (lack := job.lack_on(machine)):
        return lack.obstacle
    whole = machine.whole_ad
    if not is_true(job.ad.evaluate("Requirements", whole, now=now)) and "Requirements" in job.ad:
        return requirements_obstacle(job.ad, whole, now) if job.is_to_be_explained else UNMET_REQUIREMENTS
    return withheld_by_owner(job, machine) or claim


def withheld_by_owner(job: Applicant, machine: Machine) -> str | None:
    if machine.ad.get("AcceptsOthersJobs") is not True and machine.home != job.cluster.record.home:
        return NO_SANDBOX
    if any(job.asks) and (lacking := machine.grants.lacks(job.asks)):
        return f"does not grant {lacking}"
    return None
