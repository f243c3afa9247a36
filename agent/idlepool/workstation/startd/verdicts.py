"""What the policy has just said, so that it is not asked again at each step of each short job.

Only the steps of jobs are answered from here, and only for a moment. All news of the owner or the machine is judged
afresh, and so is every tick.
"""

from dataclasses import dataclass, field

from idlepool.classad import ClassAd
from idlepool.clock import Instant
from idlepool.protocol import channel
from idlepool.protocol.ids import AttemptId
from idlepool.protocol.resources import Resources
from idlepool.workstation.slots.availability import Availability
from idlepool.workstation.slots.machine import Standing
from idlepool.workstation.slots.states import Phase
from idlepool.workstation.startd import events

_GOOD_FOR_SECONDS = 0.5
_STEPS = (channel.Offer, events.Staged, events.Launched, events.Exited, events.Concluded, channel.Acknowledged)


@dataclass
class Verdicts:
    since: float
    assessments: dict[tuple[Standing, Resources], tuple[ClassAd, Availability]] = field(default_factory=dict)
    """By what is free."""
    adverts: dict[tuple[Standing, Resources, tuple[str, str], int], channel.Advert] = field(default_factory=dict)
    """Also by the state and activity shown, and the number of jobs."""
    left_alone: set[tuple[AttemptId, Phase]] = field(default_factory=set)

    def hold_for(self, event: events.Event, now: Instant) -> bool:
        return isinstance(event, _STEPS) and now.steady - self.since < _GOOD_FOR_SECONDS
