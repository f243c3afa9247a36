"""What the startd knows about its machine, and the ad that the policy is evaluated against."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from idlepool.classad import ClassAd
from idlepool.clock import Instant
from idlepool.protocol.resources import Resources
from idlepool.workstation.pause import Pause
from idlepool.workstation.presence.reading import Reading
from idlepool.workstation.sandbox.interface import Level
from idlepool.workstation.slots.policy import Policy

_SILENT_SECONDS = 5
_NO_READING = Reading(0, 0, 0, 0)
_LEVELS = (Level.NONE, Level.REDUCED, Level.FULL)


@dataclass(frozen=True)
class Identity:
    name: str
    home: str
    platform: Mapping[str, str]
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
    total: Resources
    pause: Pause | None
    sensed_at: float
    policy: Policy | None = None
    policy_problem: str = ""
    reading: Reading | None = None
    _busy_since: float | None = field(default=None, init=False)

    @property
    def accepts_others_jobs(self) -> bool:
        least = self.policy.minimum_sandbox if self.policy else Level.FULL
        return _LEVELS.index(self.identity.sandbox) >= _LEVELS.index(least)

    def sense(self, reading: Reading, standing: Standing, now: Instant) -> None:
        self.reading, self.sensed_at = reading, now.steady
        if not (self.policy and self.policy.holds("CpuBusy", self.ad(standing, self.total, now), None, now.wall)):
            self._busy_since = None
        elif self._busy_since is None:
            self._busy_since = now.steady

    def sensor_fault(self, now: Instant) -> str:
        """Why the owner must be taken to be present, whatever the policy says."""
        if self.policy and self.policy.dedicated:
            return ""
        if now.steady - self.sensed_at > _SILENT_SECONDS:
            return "The presence sensor has stopped answering. If this lasts, restart the agent."
        return self.reading.fault if self.reading else ""

    def ad(self, standing: Standing, share: Resources, now: Instant, job_start: float | None = None) -> ClassAd:
        """Times are worked back from the steady clock, so setting the wall clock disturbs no policy timer."""
        reading = self.reading if self.reading and not self.sensor_fault(now) else _NO_READING
        load = self.reading or _NO_READING
        wall = int(now.wall)
        local_minutes = (wall + now.utc_offset) // 60
        attributes = {
            **self.fixed_attributes(),
            **share.attributes(),
            "State": standing.state,
            "Activity": standing.activity,
            "EnteredCurrentState": wall - int(now.steady - standing.state_since),
            "EnteredCurrentActivity": wall - int(now.steady - standing.activity_since),
            "KeyboardIdle": int(reading.keyboard_idle),
            "ConsoleIdle": int(reading.console_idle),
            **load_attributes(load.owner_cores, load.job_cores, self.total.cpus),
            "CpuIsBusy": self._busy_since is not None,
            "CpuBusyTime": 0 if self._busy_since is None else int(now.steady - self._busy_since),
            "ClockMin": local_minutes % 1440,
            "ClockDay": (local_minutes // 1440 + 4) % 7,  # 1 January 1970 was a Thursday.
        }
        if job_start is not None:
            attributes["JobStart"] = wall - int(now.steady - job_start)
        return ClassAd(attributes, self.policy.attributes if self.policy else None)

    def fixed_attributes(self) -> dict[str, object]:
        return {
            "Name": self.identity.name,
            "Machine": self.identity.name,
            "SlotID": 1,
            "Sandbox": str(self.identity.sandbox),
            "HasFileTransfer": True,
            **self.identity.platform,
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
