"""What the startd knows about its machine, and the ad that the policy is evaluated against."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from idlepool.classad import ClassAd
from idlepool.classad.analysis import reachable_names
from idlepool.clock import Instant
from idlepool.formats.systems import LINUX
from idlepool.protocol.channel import GroupPolicy
from idlepool.protocol.grants import Grants
from idlepool.protocol.resources import Resources
from idlepool.workstation.control.messages import GroupView
from idlepool.workstation.pause import Pause
from idlepool.workstation.presence.reading import Reading
from idlepool.workstation.sandbox.interface import Level
from idlepool.workstation.slots.policy import Policy
from idlepool.workstation.slots.policy_group import with_group
from idlepool.workstation.slots.restraints import Obstacle, Restraints
from idlepool.workstation.slots.settings import Settings

_LATE_SECONDS = 4
"""A reading this much overdue means that the sensor is dead."""
_SLOWEST_REPORT_SECONDS = 10
_CLOCK = frozenset({"clockmin", "clockday"})
_NO_END = 2**31 - 1
_NO_SETTINGS = Settings()
_STANDING_BY = Obstacle("another agent is lending it", "Another idlepool agent is lending this machine.")
_NO_READING = Reading(0, 0, 0, 0)
_NOBODY = Reading(1 << 20, 1 << 20, 0, 0)
_LEVELS = (Level.NONE, Level.REDUCED, Level.FULL)


@dataclass(frozen=True)
class Identity:
    name: str
    home: str
    platform: Mapping[str, object]
    sandbox: Level
    sandbox_advice: str
    policy_file: str


class Standing(NamedTuple):
    """A slot's state and activity, and when each began by the steady clock."""

    state: str
    activity: str
    state_since: float
    activity_since: float

    def moved_to(self, state: str, activity: str, now: float) -> "Standing":
        if state != self.state:
            return Standing(state, activity, now, now)
        return self if activity == self.activity else self._replace(activity=activity, activity_since=now)


@dataclass
class Machine:
    identity: Identity
    hardware: Resources
    pause: Pause | None
    sensed_at: float
    policy: Policy | None = field(default=None, init=False)
    """The owner's, with the group's beneath it."""
    policy_problem: str = ""
    group_view: GroupView | None = None
    reading: Reading | None = None
    restraints: Restraints = field(default_factory=Restraints)
    grants: Grants = field(default_factory=Grants)
    """Those of the policy's that the sandbox can enforce."""
    grants_problem: str = ""
    holds: tuple[str, ...] = ()
    address: str = ""
    """By which it reaches the manager."""
    has_had_jobs_since: float | None = None
    usually_free_seconds: int | None = None
    """From now, by its owner's habits."""
    _own_policy: Policy | None = field(default=None, init=False)
    _group: GroupPolicy = field(default_factory=GroupPolicy, init=False)
    _busy_since: float | None = field(default=None, init=False)
    _fixed: tuple[object, tuple[ClassAd, ClassAd]] | None = field(default=None, init=False, repr=False, compare=False)

    @property
    def settings(self) -> Settings:
        return self.policy.settings if self.policy else _NO_SETTINGS

    @property
    def total(self) -> Resources:
        return self.restraints.on_offer(self.hardware, self.settings)

    @property
    def usable_cpus(self) -> int:
        return self.restraints.usable_cpus(self.hardware, self.total)

    @property
    def report_seconds(self) -> float:
        """With no job to stop, a reading matters only for when the next may start."""
        wait = self.policy.numbers.get("StartIdleTime", 900) if self.policy else 900
        return min(max(wait / 10, 1), _SLOWEST_REPORT_SECONDS)

    @property
    def accepts_others_jobs(self) -> bool:
        least = self.policy.minimum_sandbox if self.policy else Level.FULL
        return _LEVELS.index(self.identity.sandbox) >= _LEVELS.index(least)

    @property
    def expected_free_seconds(self) -> int | None:
        policy = self.policy
        if policy is None or not policy.dedicated:
            return self.usually_free_seconds
        keeps_hours = _CLOCK & reachable_names((policy.start_expression(),), policy.attributes)
        return self.usually_free_seconds if keeps_hours else _NO_END

    def take_policy(self, own: Policy) -> None:
        self._own_policy, self.policy_problem = own, ""
        self.take_group(self._group)

    def take_group(self, group: GroupPolicy) -> None:
        self._group = group
        self.policy, self.group_view = with_group(self._own_policy, group)

    def sense(self, reading: Reading, standing: Standing, now: Instant) -> None:
        self.reading, self.sensed_at = reading, now.steady
        is_dedicated = self.policy is not None and self.policy.dedicated
        self.restraints.note_load(reading.owner_cores, locked=reading.locked and not is_dedicated)
        if not (self.policy and self.policy.holds("CpuBusy", self.ad(standing, self.total, now), None, now.wall)):
            self._busy_since = None
        elif self._busy_since is None:
            self._busy_since = now.steady

    def obstacle(self, now: Instant) -> Obstacle | None:
        if self.reading and self.reading.other_agent:
            return _STANDING_BY
        return self.restraints.obstacle(self.hardware, self.settings, now.steady)

    def sensor_fault(self, now: Instant) -> str:
        """Why the owner must be taken to be present, whatever the policy says."""
        if self.policy and self.policy.dedicated:
            return ""
        due = self.sensed_at + self.report_seconds
        if self.has_had_jobs_since is not None:
            due = min(due, max(self.sensed_at, self.has_had_jobs_since) + 1)
        if now.steady > due + _LATE_SECONDS:
            return "The presence sensor has stopped answering. If this lasts, restart the agent."
        return self.reading.fault if self.reading else ""

    def ad(self, standing: Standing, share: Resources, now: Instant, job_start: float | None = None) -> ClassAd:
        """Times are worked back from the steady clock, so setting the wall clock disturbs no policy timer."""
        reading = self.reading if self.reading and not self.sensor_fault(now) else _NO_READING
        if self.policy and self.policy.dedicated and (reading is _NO_READING or reading.fault):
            reading = _NOBODY  # It needs no sensor, so the shipped CONTINUE must not wait for one.
        load = self.reading or _NO_READING
        # Load that has cores set aside for it is no reason to stop jobs on the others.
        owner_cores = 0.0 if self.restraints.cores_in_owners_use else load.owner_cores
        wall = int(now.wall)
        local_minutes = (wall + now.utc_offset) // 60
        attributes = {
            **share.attributes(),
            "State": standing.state,
            "Activity": standing.activity,
            "EnteredCurrentState": wall - int(now.steady - standing.state_since),
            "EnteredCurrentActivity": wall - int(now.steady - standing.activity_since),
            "KeyboardIdle": int(reading.keyboard_idle),
            "ConsoleIdle": int(reading.console_idle),
            "ScreenLocked": reading.locked,
            "NumLogins": reading.logins,
            **load_attributes(owner_cores, load.job_cores, self.hardware.cpus),
            "CpuIsBusy": self._busy_since is not None,
            "CpuBusyTime": 0 if self._busy_since is None else int(now.steady - self._busy_since),
            "ClockMin": local_minutes % 1440,
            "ClockDay": (local_minutes // 1440 + 4) % 7,  # 1 January 1970 was a Thursday.
        }
        if job_start is not None:
            attributes["JobStart"] = wall - int(now.steady - job_start)
        return ClassAd(attributes, self._fixed_ads()[1])

    @property
    def fixed_ad(self) -> ClassAd:
        """Shared, so only to be read."""
        return self._fixed_ads()[0]

    def _fixed_ads(self) -> tuple[ClassAd, ClassAd]:
        """Alone, and over the policy's. Kept, since the startd needs several ads at every event."""
        basis = self.identity, self.policy, self.grants, self.total
        if self._fixed is None or self._fixed[0] != basis:
            fixed = self.fixed_attributes()
            self._fixed = basis, (ClassAd(fixed), ClassAd(fixed, self.policy.attributes if self.policy else None))
        return self._fixed[1]

    def fixed_attributes(self) -> dict[str, object]:
        runs_images = self.identity.sandbox is Level.FULL and self.identity.platform.get("OpSys") == LINUX
        return {
            "Name": self.identity.name,
            "Machine": self.identity.name,
            "SlotID": 1,
            "Sandbox": str(self.identity.sandbox),
            "HasFileTransfer": True,
            "HasSoftware": True,
            "HasContainer": runs_images,
            "HasDocker": runs_images,
            **self.identity.platform,
            **self.grants.attributes(),
            **self.total.attributes("Total"),
        }


def load_attributes(owner_cores: float, job_cores: float, cores: int) -> dict[str, float]:
    return {
        "LoadAvg": owner_cores + job_cores,
        "TotalLoadAvg": owner_cores + job_cores,
        "CondorLoadAvg": job_cores,
        "TotalCondorLoadAvg": job_cores,
        "OwnerCpuPercent": min(100 * owner_cores / cores, 100.0),
    }
