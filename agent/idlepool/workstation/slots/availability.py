"""Whether the machine would take a job now, and if not, why: in few words for the pool, in full for the owner."""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from idlepool.classad import ClassAd, Expr, parse
from idlepool.classad.analysis import clauses, is_true, references, settle
from idlepool.clock import Instant
from idlepool.protocol.channel import NO_POLICY, NO_SENSOR
from idlepool.text import rough_duration
from idlepool.workstation.slots.machine import Machine, load_attributes
from idlepool.workstation.slots.policy import Policy
from idlepool.workstation.slots.policy_names import IN_HOURS
from idlepool.workstation.slots.restraints import BUSY, Obstacle

_LONG_AWAY = 1 << 20
_NEVER = parse("false")
_NO_LOAD = {**load_attributes(0.0, 0.0, 1), "CpuIsBusy": False, "CpuBusyTime": 0}
_NOT_NOW = "its owner's policy allows no jobs just now"
_IN_USE = "its owner is using it"
_COUNTDOWN: tuple[int, ...] = (*range(5, 60, 5), *range(60, 7200, 60), *range(7200, _LONG_AWAY, 3600))


class Availability(NamedTuple):
    start: Expr
    """START with all that does not depend on the job worked out, so that it gives nothing away."""
    start_when_away: Expr
    reason: str = ""
    """Empty when available."""
    for_owner: str = "Available, and waiting for a job."
    groups_start: Expr | None = None
    """The group's part in `start_when_away`."""


def assess(machine: Machine, ad: ClassAd, now: Instant) -> Availability:
    found = _assess(machine, ad, now)
    if machine.policy is None or machine.policy.group_condition is None:
        return found
    return found._replace(groups_start=settle(machine.policy.group_condition, _owner_gone(ad), now=now.wall))


def _assess(machine: Machine, ad: ClassAd, now: Instant) -> Availability:
    policy = machine.policy
    if policy is None:
        return Availability(_NEVER, _NEVER, NO_POLICY, "No job runs until the policy is mended.")
    when_away = _start(policy, _owner_gone(ad), now)
    if machine.pause:
        until = machine.pause.until
        how_long = "until you resume" if until is None else f"for another {rough_duration(until - now.wall)}"
        return Availability(_NEVER, when_away, "paused by its owner", f"Paused {how_long}.")
    if obstacle := machine.obstacle(now):
        return Availability(_NEVER, when_away, *obstacle)
    if machine.sensor_fault(now):
        for_owner = "There is no telling whether you are here, so no job runs."
        return Availability(_NEVER, when_away, NO_SENSOR, for_owner)
    if machine.reading is None and not policy.dedicated:
        return Availability(_NEVER, when_away, "it is starting up", "Starting up.")
    start = _start(policy, ad, now)
    if _is_never(start):
        return Availability(
            start, when_away, *_obstacle(policy, ad, when_away, machine.reading.sign if machine.reading else "", now)
        )
    return Availability(start, when_away)


def _start(policy: Policy, ad: ClassAd, now: Instant) -> Expr:
    if policy.holds("IS_OWNER", ad, None, now.wall):
        return _NEVER
    return settle(policy.start_expression(), ad, now=now.wall)


def _is_never(start: Expr) -> bool:
    return any(not references(clause) and not is_true(clause.evaluate(now=0)) for clause in clauses(start))


def _supposing(ad: ClassAd, *, idle: int = 0, quiet: bool = False) -> ClassAd:
    """The ad as it would be after `idle` more seconds of no input, and if `quiet`, with no other load."""
    later = {name: ad[name] + idle for name in ("KeyboardIdle", "ConsoleIdle")}
    return ClassAd({**later, **(_NO_LOAD if quiet else {})}, ad)


def _owner_gone(ad: ClassAd) -> ClassAd:
    return ClassAd({"NumLogins": 0, "ScreenLocked": True}, _supposing(ad, idle=_LONG_AWAY, quiet=True))


def _obstacle(policy: Policy, ad: ClassAd, when_away: Expr, sign: str, now: Instant) -> Obstacle:
    if _is_never(when_away):
        if IN_HOURS in ad and is_true(ad.evaluate(IN_HOURS, now=now.wall)):
            return Obstacle(_NOT_NOW, "These are your working hours, so no job runs.")
        if policy.in_groups_hours(ad, now.wall):
            return Obstacle(
                "these are its group's working hours", "These are your group's working hours, so no job runs."
            )
        away = _owner_gone(ad)
        refusing = (each for each in clauses(policy.start_expression()) if _is_never(settle(each, away, now=now.wall)))
        culprit = next((f"`{clause}` is not true" for clause in refusing), "IS_OWNER is true")
        return Obstacle(_NOT_NOW, f"Your policy allows no jobs just now: {culprit}.")

    def would_start_after(seconds: int) -> bool:
        return not _is_never(_start(policy, _supposing(ad, idle=seconds, quiet=True), now))

    if would_start_after(0):
        return BUSY
    if not would_start_after(_LONG_AWAY):
        locked = ClassAd({"ScreenLocked": True}, _supposing(ad, idle=_LONG_AWAY, quiet=True))
        until = "nobody is logged in" if _is_never(_start(policy, locked, now)) else "the screen is locked"
        return Obstacle(_IN_USE, f"No job starts until {until}.")
    if sign:
        return Obstacle(_IN_USE, f"{sign} No job starts meanwhile.")
    wait = _shortest_wait(would_start_after, likely=policy.numbers.get("StartIdleTime", 0) - ad["KeyboardIdle"])
    return Obstacle(_IN_USE, f"You are using this machine. Jobs start in {rough_duration(wait)} if you stay away.")


def _shortest_wait(is_enough: Callable[[int], bool], likely: float) -> int:
    """This runs all day while the owner works, and trying the likely answer first spares most of the search."""
    last = len(_COUNTDOWN) - 1
    step = bisect_left(_COUNTDOWN, likely, hi=last)
    if not is_enough(_COUNTDOWN[step]) or (step and is_enough(_COUNTDOWN[step - 1])):
        step = bisect_left(_COUNTDOWN, True, key=is_enough, hi=last)
    return _COUNTDOWN[step]
