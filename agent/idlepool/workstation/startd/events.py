"""What can happen to the startd, besides a message from the manager."""

from collections.abc import Mapping
from dataclasses import dataclass

from idlepool.formats.userlog import RunUsage
from idlepool.protocol.channel import Checkpointed, FromManager, Offer, Outcome, Progressed, Transferring
from idlepool.protocol.grants import Grants
from idlepool.protocol.ids import AttemptId
from idlepool.protocol.resources import Resources
from idlepool.workstation.conditions.reading import Conditions
from idlepool.workstation.pause import Pause
from idlepool.workstation.presence.reading import Reading
from idlepool.workstation.slots.policy import Policy


@dataclass(frozen=True, slots=True)
class Sensed:
    reading: Reading


@dataclass(frozen=True, slots=True)
class Surveyed:
    conditions: Conditions
    memory_held_mib: Mapping[AttemptId, int]


@dataclass(frozen=True, slots=True)
class Measured:
    hardware: Resources


@dataclass(frozen=True, slots=True)
class Granted:
    """What the sandbox can enforce of the policy's grants, and why not the rest."""

    grants: Grants
    problem: str


@dataclass(frozen=True, slots=True)
class PolicyLoaded:
    policy: Policy


@dataclass(frozen=True, slots=True)
class PolicyBroken:
    mistake: str


@dataclass(frozen=True, slots=True)
class PauseChanged:
    pause: Pause | None


@dataclass(frozen=True, slots=True)
class StopRequested:
    pass


@dataclass(frozen=True, slots=True)
class Ticked:
    """Nothing but the steps of jobs has happened for a while."""


@dataclass(frozen=True, slots=True)
class Connected:
    home: str = ""
    """This home's id in the pool, which changes when it joins one."""
    address: str = ""
    """This machine's, on that connection."""


@dataclass(frozen=True, slots=True)
class Disconnected:
    problem: str
    """Empty until an attempt to reconnect has failed."""
    joined: bool = True
    """False when this home is in no pool, or no longer in the one that its jobs came from."""


@dataclass(frozen=True, slots=True)
class Recovered:
    """A job finished before the agent last stopped, and its result is still here."""

    offer: Offer


@dataclass(frozen=True, slots=True)
class Stocked:
    """What is kept here for later jobs has changed."""

    holds: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Installing:
    """The job's software is not ready here. `Staged` follows once it is."""

    attempt: AttemptId


@dataclass(frozen=True, slots=True)
class Staged:
    attempt: AttemptId


@dataclass(frozen=True, slots=True)
class Launched:
    attempt: AttemptId


@dataclass(frozen=True, slots=True)
class Frozen:
    attempt: AttemptId
    processes: int


@dataclass(frozen=True, slots=True)
class Noted:
    """News for the manager, which changes nothing here."""

    attempt: AttemptId
    news: Progressed | Transferring | Checkpointed


@dataclass(frozen=True, slots=True)
class Saving:
    """A job that is leaving has no process left. `Exited` follows once its checkpoint is sent."""

    attempt: AttemptId
    usage: RunUsage


@dataclass(frozen=True, slots=True)
class Exited:
    attempt: AttemptId
    usage: RunUsage


@dataclass(frozen=True, slots=True)
class Concluded:
    """The starter has no more to do: the outputs are sent, or it could not go on."""

    attempt: AttemptId
    outcome: Outcome


StarterEvent = Installing | Staged | Launched | Frozen | Noted | Saving | Exited | Concluded
MachineEvent = (
    Sensed | Surveyed | Measured | Stocked | Granted | PolicyLoaded | PolicyBroken | PauseChanged | StopRequested
)
Event = MachineEvent | StarterEvent | Ticked | Connected | Disconnected | Recovered | FromManager
