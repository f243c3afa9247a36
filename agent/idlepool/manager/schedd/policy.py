"""What a job's own expressions ask for, in HTCondor's order: the first that fires wins."""

from typing import Literal, NamedTuple

from idlepool.classad import ClassAd
from idlepool.classad.analysis import is_true
from idlepool.classad.metering import Meter
from idlepool.manager.schedd import accounting
from idlepool.manager.schedd.records import Job
from idlepool.protocol.ids import HoldCode, JobStatus, VacateCode

_PROMPT_RELEASES = 5
_LONGEST_PAUSE_SECONDS = 3600


class Verdict(NamedTuple):
    verb: Literal["hold", "release", "remove", "vacate", "retry"]
    reason: str
    code: int = 0
    subcode: int = 0


def while_queued(job: Job, ad: ClassAd, meter: Meter) -> Verdict | None:
    if job.facts.get("HoldReasonCode") == HoldCode.JOB_POLICY_UNDEFINED:
        return None
    # As in HTCondor's shadow, the run under way counts.
    ad = ClassAd(accounting.times_so_far(job, job.placement, meter.now), ad)
    return _unless_too_costly(_overran(job, ad, meter) or _periodic(job, ad, meter), meter)


def on_exit(job: Job, ad: ClassAd, meter: Meter) -> Verdict | None:
    """None if the job is complete."""
    verdict = _periodic(job, ad, meter) or _fired("OnExitHold", "hold", ad, meter, HoldCode.JOB_POLICY)
    if verdict is None and meter.evaluate(ad.get("OnExitRemove"), ad) == 0:
        verdict = Verdict("retry", _in_words("OnExitRemove", ad, "FALSE"))
    return _unless_too_costly(verdict, meter)


def _unless_too_costly(verdict: Verdict | None, meter: Meter) -> Verdict | None:
    if not (meter.is_spent or meter.gave_up):
        return verdict
    reason = "The job's policy takes too long to evaluate. Simplify it with `idlepool qedit`, then release the job"
    return Verdict("hold", reason, HoldCode.JOB_POLICY_UNDEFINED)


def _overran(job: Job, ad: ClassAd, meter: Meter) -> Verdict | None:
    run = job.placement
    if run is None or run.cancelled or job.status == JobStatus.IDLE:
        return None
    # A build is done once for many jobs. Cutting it short for one job's limit would mean that none ever starts.
    since = run.offered_at if run.edition is None else run.started_at or meter.now
    for kind, seconds, code in (
        ("Job", meter.now - since, HoldCode.JOB_DURATION_EXCEEDED),
        ("Execute", accounting.seconds_executing(run, meter.now), HoldCode.JOB_EXECUTE_EXCEEDED),
    ):
        allowed = meter.evaluate(ad.get(f"Allowed{kind}Duration"), ad)
        if type(allowed) in (int, float) and 0 < allowed < seconds:
            return Verdict("hold", f"The job exceeded allowed {kind.lower()} duration of {allowed:.0f} s", code)
    return None


def _periodic(job: Job, ad: ClassAd, meter: Meter) -> Verdict | None:
    deadline = meter.evaluate(ad.get("TimerRemove"), ad)
    if type(deadline) is int and 0 <= deadline < meter.now:
        return Verdict("remove", _in_words("TimerRemove", ad, "TRUE"))
    verdict = None
    if job.status != JobStatus.HELD:
        verdict = _fired("PeriodicHold", "hold", ad, meter, HoldCode.JOB_POLICY)
    elif _may_release_itself(job, meter.now):
        verdict = _fired("PeriodicRelease", "release", ad, meter)
    verdict = verdict or _fired("PeriodicRemove", "remove", ad, meter)
    if verdict is None and job.status == JobStatus.RUNNING and job.placement and not job.placement.is_leaving:
        return _fired("PeriodicVacate", "vacate", ad, meter, VacateCode.JOB_POLICY_VACATE)
    return verdict


def _may_release_itself(job: Job, now: float) -> bool:
    """A person's hold is a person's to lift. A job that is held again and again waits ever longer."""
    if job.facts.get("HoldReasonCode") in (HoldCode.USER_REQUEST, HoldCode.SUBMITTED_ON_HOLD):
        return False
    excess = job.facts.get("NumHolds", 0) - _PROMPT_RELEASES
    pause = min(2 << min(excess, 20), _LONGEST_PAUSE_SECONDS) if excess > 0 else 0
    return bool(abs(now - job.facts.get("EnteredCurrentStatus", 0)) >= pause)


def _fired(
    name: str, verb: Literal["hold", "release", "remove", "vacate"], ad: ClassAd, meter: Meter, code: int = 0
) -> Verdict | None:
    if not is_true(meter.evaluate(ad.get(name), ad)):
        return None
    reason, subcode = (meter.evaluate(ad.get(name + part), ad) for part in ("Reason", "SubCode"))
    if not (isinstance(reason, str) and reason):
        reason = _in_words(name, ad, "TRUE")
    return Verdict(verb, reason, code, subcode if type(subcode) is int and abs(subcode) < 1 << 31 else 0)


def _in_words(name: str, ad: ClassAd, value: str) -> str:
    text = str(ad[name]).lower() if isinstance(ad[name], bool) else str(ad[name])
    return f"The job attribute {name} expression '{text}' evaluated to {value}"
