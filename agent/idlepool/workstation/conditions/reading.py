"""What the startd is told about the machine itself: its memory, power, heat and network."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol


class Battery(NamedTuple):
    percent: float
    plugged_in: bool
    draining: bool = False
    """Plugged in, and losing charge all the same."""


@dataclass(frozen=True)
class Conditions:
    available_memory_mib: int | None = None
    """What programs could still take without swapping. None until it is known."""
    memory_stalls: bool = False
    """Programs are losing much of their time to waiting for memory."""
    battery: Battery | None = None
    celsius: float | None = None
    """The processor's temperature. None with no sensor."""
    metered: bool = False
    going_down: Literal["", "sleep", "shutdown"] = ""


class Needs(NamedTuple):
    has_jobs: bool = False
    """Memory must be watched closely, and sleep or shutdown held back for the moment that it takes to vacate."""
    stay_awake: bool = False


class ConditionSensor(Protocol):
    def start(self, report: Callable[[Conditions], None]) -> None:
        """Report soon, and then on any change that could matter. `report` is called from any thread."""

    def configure(self, needs: Needs) -> None:
        """Never blocks. May be called before `start`."""

    def close(self) -> None: ...
