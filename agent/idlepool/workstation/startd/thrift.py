"""The policy is put to every job at every event, and the owner's return waits for that. So it must be quick."""

from idlepool.classad import ClassAd
from idlepool.classad.limits import MAX_POLICY_STEPS
from idlepool.classad.metering import Meter
from idlepool.clock import Instant
from idlepool.formats.userlog import RunUsage
from idlepool.protocol.channel import Faulted
from idlepool.protocol.ids import HoldCode, VacateCode
from idlepool.workstation.slots.slot import Eviction

TOO_COSTLY = Eviction("its owner's policy takes too long to evaluate for this job", VacateCode.STARTER_ERROR)
_READ_BY_THE_MANAGER = ("requirements", "rank")
_READ_AT_EVERY_EVENT = ("MaxJobRetirementTime", "JobMaxVacateTime")
_MOST_STEPS_AT_EVERY_EVENT = 1000


def meter_at(now: Instant) -> Meter:
    return Meter(now.wall, MAX_POLICY_STEPS)


def fault_of(job: ClassAd, machine: ClassAd, now: Instant) -> Faulted | None:
    """Of a job whose own expressions are too costly, which would be so on any machine."""
    often = Meter(now.wall, _MOST_STEPS_AT_EVERY_EVENT)
    for name in _READ_AT_EVERY_EVENT:
        often.evaluate(job.get(name), job, machine)
        if often.is_spent:
            return _fault(name)
    costly = meter_at(now).try_out(job, machine, but=_READ_BY_THE_MANAGER)
    return _fault(costly) if costly else None


def _fault(name: str) -> Faulted:
    reason = f"The job's {name} takes too long to evaluate. Simplify it with `idlepool qedit`, then release the job"
    return Faulted(reason, HoldCode.JOB_POLICY_UNDEFINED, 0, RunUsage())
