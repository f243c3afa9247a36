"""By how much a job misses each machine, and what would have to change."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from idlepool.classad import UNDEFINED, ClassAd, Expr, parse
from idlepool.classad.analysis import clauses, compared, is_true, references
from idlepool.manager.collector import Machine
from idlepool.manager.fit import (
    NO_SANDBOX,
    Applicant,
    refused_by_group,
    starts_with_owner_away,
    withheld_by_owner,
)
from idlepool.manager.platform_fit import PLATFORM_NEED, Lack, is_about_platform, lack_behind
from idlepool.protocol.fairness import Clause

_STEPS_TO_WORD_A_CLAUSE = 20
_REQUESTS = (("request_cpus", ""), ("request_memory", " MiB"), ("request_disk", " KiB"), ("request_gpus", ""))


class _Miss(NamedTuple):
    clause: str
    change: str
    distance: float = 1


class Analysis(NamedTuple):
    clauses: list[Clause]
    """Each is counted by itself, so one machine can be ruled out by several."""
    nearest_miss: str


class Misses:
    """Of one job."""

    def __init__(self, job: Applicant, now: float) -> None:
        self._job, self._now = job, now
        self._found: dict[str, list[_Miss]] = {}

    @cached_property
    def _parts(self) -> list[Expr]:
        requirements = self._job.ad.get("Requirements", True)
        return clauses(requirements if isinstance(requirements, Expr) else parse(_shown(requirements)))

    def on(self, machine: Machine) -> list[_Miss]:
        if machine.id not in self._found:
            self._found[machine.id] = list(_misses(self._job, self._parts, machine, self._now))
        return self._found[machine.id]

    def analysis(self, machines: Sequence[Machine]) -> Analysis:
        missed = [(machine, misses) for machine in machines if (misses := self.on(machine))]
        if not missed:
            return Analysis([], "")
        counts = Counter(clause for _, misses in missed for clause in dict.fromkeys(miss.clause for miss in misses))
        machine, misses = min(missed, key=lambda each: (len(each[1]), sum(miss.distance for miss in each[1])))
        nearest = f"{machine.name}: {'; and '.join(miss.change for miss in misses)}"
        return Analysis([Clause(*each) for each in counts.most_common()], nearest)


def _misses(job: Applicant, parts: list[Expr], machine: Machine, now: float) -> Iterator[_Miss]:
    if job.look.is_spent:
        return
    job.look.steps += _STEPS_TO_WORD_A_CLAUSE * len(parts)
    claim = job.claim_on(machine, now)
    if claim is None:
        yield _Miss("a request that is not a number", "the requests for cores, memory and disk must be numbers")
    for (command, unit), wanted, has in zip(_REQUESTS, claim or machine.total, machine.total, strict=True):
        if wanted > has:
            change = f"{command} would have to fall from {wanted} to {has}{unit}"
            yield _Miss(f"{command} = {wanted}{unit}", change, 1 - has / wanted)
    yield from dict.fromkeys(_unmet(job.lack_on(machine), parts, job.ad, machine.whole_ad, now))
    if (withheld := withheld_by_owner(job, machine)) == NO_SANDBOX:
        yield _Miss(withheld, "it would need a better sandbox, or a lower MinimumSandbox")
    elif withheld:
        yield _Miss(withheld, f"its owner would have to allow more ({withheld})")
    if not starts_with_owner_away(job, machine, now):
        yield _refusal(job, machine, now)


def _refusal(job: Applicant, machine: Machine, now: float) -> _Miss:
    if not refused_by_group(job, machine, now):
        start = _shown(machine.ad.get("StartWhenOwnerAway", False))
        return _Miss("the owner's START", f"its owner's START would have to accept the job (it is {start})")
    if machine.ad["GroupStart"] is False:  # Nothing else in a group's policy refuses everyone.
        return _Miss("the group's working hours", "its group's working hours would have to be over")
    return _Miss("the group's policy", "the administrator would have to let its group take this user's jobs")


def _unmet(lack: Lack | None, parts: list[Expr], job: ClassAd, machine: ClassAd, now: float) -> Iterator[_Miss]:
    if lack:
        yield _lacking(lack)
    if lack and lack.need == PLATFORM_NEED:
        parts = [part for part in parts if not is_about_platform(part)]
    for part in parts:
        if not is_true(part.evaluate(job, machine, now=now)):
            behind = lack_behind(part, job, machine, now)
            yield _lacking(behind) if behind else _failed_clause(part, job, machine, now)


def _lacking(lack: Lack) -> _Miss:
    return _Miss(lack.need, f"it {lack.obstacle}")


def _failed_clause(clause: Expr, job: ClassAd, machine: ClassAd, now: float) -> _Miss:
    names = sorted({name for scope, name in references(clause) if scope == "target" or not (scope or name in job)})
    values = {name: machine.evaluate(name, job, now=now) for name in names}
    has = [f"no {name}" if value is UNDEFINED else f"{name} = {_shown(value)}" for name, value in values.items()]
    change = f"the requirement {clause} would have to go" + (f" (it has {', '.join(has)})" if has else "")
    return _Miss(str(clause), change, _gap(clause, job, machine, now))


def _gap(clause: Expr, job: ClassAd, machine: ClassAd, now: float) -> float:
    """From 0 to 1: how far apart the sides of a comparison of numbers are."""
    match [side.evaluate(job, machine, now=now) for side in compared(clause)]:
        case [int() | float() as left, int() | float() as right] if left or right:
            return min(1, abs(left - right) / max(abs(left), abs(right)))
    return 1


def _shown(value: object) -> str:
    """As a ClassAd writes it."""
    return str(ClassAd({"v": value})).removeprefix("[v = ").removesuffix("]")
