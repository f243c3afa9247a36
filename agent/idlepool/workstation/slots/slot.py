"""One claim on the machine, and what the owner's policy makes of the attempt that runs on it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from idlepool.classad import ClassAd
from idlepool.clock import Instant
from idlepool.formats.policy_amounts import is_quantity
from idlepool.formats.userlog import RunUsage
from idlepool.protocol.grants import Grants
from idlepool.protocol.ids import AttemptId, VacateCode
from idlepool.protocol.resources import Resources
from idlepool.workstation.slots.machine import Machine, Standing
from idlepool.workstation.slots.policy import Policy
from idlepool.workstation.slots.states import STATE_AND_ACTIVITY, TRANSITIONS, Act, Phase


class Eviction(NamedTuple):
    reason: str
    code: int


class Halt(NamedTuple):
    """A job is to be frozen whatever the policy says, and sent away if that lasts."""

    eviction: Eviction
    patience_seconds: float
    for_owner: str


_BY_POLICY = Eviction("the owner's policy took the machine back (VACATE)", VacateCode.STARTD_PREEMPT_EXPRESSION)
_NOT_WANTED = Eviction("the owner's policy would stop the job at once", VacateCode.STARTD_PREEMPT_EXPRESSION)
_GROUPS_HOURS = Halt(
    Eviction("the working hours of the workstation's group began", VacateCode.STARTD_PREEMPT_EXPRESSION),
    0,
    "these are the working hours of this machine's group",
)


@dataclass
class Slot:
    attempt: AttemptId
    job: ClassAd
    claim: Resources
    standing: Standing
    grants: Grants = field(default_factory=Grants)
    moves_urls: bool = False
    """The workstation uses its owner's grant of the network for the job's files."""
    phase: Phase = Phase.STAGING
    halt: Halt | None = None
    started_at: float | None = None
    eviction: Eviction | None = None
    """Once set the job is on its way out, though it may still be running out its retirement time."""
    seconds_run: float = field(default=0.0, init=False)
    """Up to the last change of phase."""
    usage: RunUsage = field(default_factory=RunUsage, init=False)
    """Known once the job is SAVING."""
    _vacated_at: float = field(default=float("-inf"), init=False)
    _phase_since: float = field(default=0.0, init=False)
    _awaits_continue: bool = field(default=False, init=False)

    @property
    def is_staged(self) -> bool:
        return self.phase not in (Phase.STAGING, Phase.INSTALLING, Phase.INSTALL_SUSPENDED)

    @property
    def is_frozen(self) -> bool:
        return self.phase in (Phase.SUSPENDED, Phase.INSTALL_SUSPENDED)

    @property
    def is_claimed(self) -> bool:
        """Whether the job wants its cores, now or soon."""
        return not self.is_staged or self.phase in (Phase.STARTING, Phase.BUSY, Phase.SUSPENDED)

    @property
    def answers_to_policy(self) -> bool:
        return self.phase not in (Phase.STARTING, Phase.KILLING, Phase.SAVING, Phase.COLLECTING)

    @property
    def is_undisturbed(self) -> bool:
        return not (self.halt or self.eviction or self.is_frozen)

    def began_saving_within(self, seconds: float, now: float) -> bool:
        return self.phase is Phase.SAVING and now - self._phase_since < seconds

    def enter(self, phase: Phase, now: float) -> Act | None:
        act = TRANSITIONS[self.phase][phase]
        if self.phase is Phase.BUSY:
            self.seconds_run += now - self._phase_since
        if phase is Phase.BUSY and self.started_at is None:
            self.started_at = now
        if phase is Phase.VACATING:
            self._vacated_at = now
        self.phase, self._phase_since = phase, now
        self._awaits_continue &= self.is_frozen
        if phase is not Phase.DONE:
            self._update_standing(now)
        return act

    def evict_now(self, eviction: Eviction) -> Phase | None:
        """The way out beneath the policy. A finished job's outputs are left to go on their way."""
        if self.phase in (Phase.KILLING, Phase.COLLECTING):
            return None
        self.eviction = eviction
        return Phase.DONE if not self.is_staged or self.phase is Phase.SAVING else Phase.KILLING

    def evict_within(self, seconds: float, eviction: Eviction, now: float) -> Phase | None:
        """As `evict_now`, but a job that has started is first asked."""
        if self.phase in (Phase.BUSY, Phase.SUSPENDED):
            self.eviction = eviction
            return Phase.VACATING
        is_on_its_way = self.phase in (Phase.VACATING, Phase.SAVING) and now - self._vacated_at < seconds
        return None if is_on_its_way else self.evict_now(eviction)

    def ask_to_leave(self, eviction: Eviction, now: float) -> None:
        """The way out that the policy's VACATE also takes, with time to retire and to save."""
        if self.is_claimed and self.eviction is None:
            self.eviction = eviction
            self._update_standing(now)

    def review(self, machine: Machine, now: Instant) -> Phase | None:
        """The phase that the policy calls for, if not this one. The order of the questions is HTCondor's."""
        if machine.policy is None or not self.answers_to_policy:
            return None
        ask = _Questions(machine.policy, machine.ad(self.standing, self.claim, now, self.started_at), self.job, now)
        if self.is_claimed and machine.policy.in_groups_hours(ask.machine, now.wall):
            self.halt = _GROUPS_HOURS
        blind = bool(machine.sensor_fault(now))
        if self.phase is Phase.STAGING:
            if eviction := self.eviction or (self.halt.eviction if self.halt else None):
                return self.evict_now(eviction)
            stopped = blind or ask.holds("SUSPEND" if ask.holds("WANT_SUSPEND") else "VACATE")
            return self.evict_now(_NOT_WANTED) if stopped else None
        if self.phase is Phase.VACATING:
            out_of_time = now.steady - self._phase_since >= ask.grant("MachineMaxVacateTime", "JobMaxVacateTime")
            return Phase.KILLING if out_of_time or ask.holds("KILL") else None
        return self._review_claimed(ask, blind, now.steady)

    def _review_claimed(self, ask: "_Questions", blind: bool, now: float) -> Phase | None:
        suspended = self.is_frozen
        busy, frozen = (Phase.BUSY, Phase.SUSPENDED) if self.is_staged else (Phase.INSTALLING, Phase.INSTALL_SUSPENDED)
        may_suspend = ask.holds("WANT_SUSPEND")
        if self.eviction is None and (suspended or not may_suspend) and ask.holds("VACATE"):
            self.ask_to_leave(_BY_POLICY, now)
        retirement = ask.grant("MaxJobRetirementTime", "MaxJobRetirementTime")
        if self.halt and suspended and now - self._phase_since >= self.halt.patience_seconds:
            self.ask_to_leave(self.halt.eviction, now)
            retirement = 0
        if self.eviction and not self.is_staged:
            return Phase.DONE
        if self.eviction and self.seconds_run + (0 if suspended else now - self._phase_since) >= retirement:
            return Phase.VACATING if ask.holds("WANT_VACATE") else Phase.KILLING
        # While SUSPEND holds, CONTINUE is not asked: a policy that says both would otherwise flap.
        for_owner = blind or (may_suspend and ask.holds("SUSPEND"))
        self._awaits_continue |= for_owner
        if for_owner or self.halt:
            return None if suspended else frozen
        return busy if suspended and (not self._awaits_continue or ask.holds("CONTINUE")) else None

    def _update_standing(self, now: float) -> None:
        state, activity = STATE_AND_ACTIVITY[self.phase]
        retiring = self.eviction is not None and self.phase is Phase.BUSY
        self.standing = self.standing.moved_to(state, "Retiring" if retiring else activity, now)


class _Questions(NamedTuple):
    policy: Policy
    machine: ClassAd
    job: ClassAd
    now: Instant

    def holds(self, knob: str) -> bool:
        return self.policy.holds(knob, self.machine, self.job, self.now.wall)

    def grant(self, knob: str, job_attribute: str) -> float:
        """A job may ask for less time than the owner grants, never for more."""
        granted = self.policy.seconds(knob, self.machine, self.job, self.now.wall)
        asked = self.job.evaluate(job_attribute, self.machine, now=self.now.wall)
        return min(granted, asked) if isinstance(asked, int | float) and is_quantity(asked) else granted
