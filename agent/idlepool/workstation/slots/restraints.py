"""What the machine's own condition forbids, whatever the policy's expressions say: heat, power, memory, network."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from idlepool.protocol.resources import Resources
from idlepool.workstation.conditions.reading import Conditions
from idlepool.workstation.slots.settings import Settings

_Job = TypeVar("_Job")

_SHED_EVERY_SECONDS = 15
_RESTORE_EVERY_SECONDS = 60
_HEAT_MARGIN_CELSIUS = 10
"""This far below the limit cores come back, and this far above it they all go at once."""
_MEMORY_RESPITE_SECONDS = 30
_LEAST_RESERVE_MIB = 512
_NEGLIGIBLE_MIB = 16


class Obstacle(NamedTuple):
    reason: str
    """For the pool."""
    for_owner: str


def memory_reserve_mib(hardware: Resources, settings: Settings) -> int:
    owners = settings.memory_reserve_mib
    if owners is None:
        owners = max(hardware.memory_mib // 10, _LEAST_RESERVE_MIB)
    return max(owners, settings.least_memory_reserve_mib)


def _on_offer(hardware: Resources, settings: Settings, *, heat_is_unknown: bool) -> Resources:
    cpus = hardware.cpus
    if heat_is_unknown:
        cpus = min(math.ceil(cpus * settings.cpu_percent_without_heat_sensor / 100), cpus)
    memory_mib = max(hardware.memory_mib - memory_reserve_mib(hardware, settings), 0)
    return Resources(
        cpus=min(cpus, settings.max_cpus or cpus),
        memory_mib=min(memory_mib, settings.max_memory_mib or memory_mib),
        disk_kib=min(hardware.disk_kib, settings.max_disk_kib or hardware.disk_kib),
        gpus=hardware.gpus,
    )


@dataclass
class Restraints:
    conditions: Conditions | None = None
    cores_shed: int = 0
    """For heat."""
    cores_in_owners_use: int = 0
    """Behind a locked screen."""
    _has_heat_sensor: bool = False
    _shed_changed_at: float = -math.inf
    _cool_since: float | None = None
    _memory_short_at: float = -math.inf
    _offered: tuple[object, Resources] = field(default=(None, Resources()), repr=False, compare=False)

    def on_offer(self, hardware: Resources, settings: Settings) -> Resources:
        """Kept, since the startd asks several times at every event."""
        heat_is_unknown = self.conditions is not None and self.conditions.celsius is None and not self._has_heat_sensor
        if (basis := (hardware, settings, heat_is_unknown)) != self._offered[0]:
            self._offered = basis, _on_offer(hardware, settings, heat_is_unknown=heat_is_unknown)
        return self._offered[1]

    def usable_cpus(self, hardware: Resources, total: Resources) -> int:
        return max(min(total.cpus - self.cores_shed, hardware.cpus - self.cores_in_owners_use), 0)

    def note_load(self, owner_cores: float, *, locked: bool) -> None:
        """A screensaver, or a program left running, costs the pool the cores that it uses and no more."""
        if not locked:
            self.cores_in_owners_use = 0
        elif not -0.75 < owner_cores - self.cores_in_owners_use <= 0.5:
            self.cores_in_owners_use = round(owner_cores)

    def review(self, hardware: Resources, settings: Settings, now: float) -> None:
        if self._memory_deficit(hardware, settings):
            self._memory_short_at = now
        self._review_heat(self.on_offer(hardware, settings).cpus, settings, now)

    def _review_heat(self, cores: int, settings: Settings, now: float) -> None:
        celsius = self.conditions.celsius if self.conditions else None
        self._has_heat_sensor |= celsius is not None  # One that misses a reading has not gone.
        excess = -math.inf if celsius is None else celsius - settings.max_celsius
        shed, step = self.cores_shed, max(cores // 4, 1)
        if excess > -_HEAT_MARGIN_CELSIUS:
            self._cool_since = None
        elif self._cool_since is None:
            self._cool_since = now
        if excess >= _HEAT_MARGIN_CELSIUS:
            shed = cores
        elif excess >= 0 and now - self._shed_changed_at >= _SHED_EVERY_SECONDS:
            shed += step
        elif self._cool_since is not None and now - self._cool_since >= _RESTORE_EVERY_SECONDS:
            shed, self._cool_since = shed - step, now
        shed = min(max(shed, 0), cores)
        if shed != self.cores_shed:
            self.cores_shed, self._shed_changed_at = shed, now

    def must_spare_battery(self, settings: Settings) -> bool:
        """Whether even running jobs must stop."""
        battery = self.conditions.battery if self.conditions else None
        if battery is None:
            return False
        is_low = battery.percent < settings.min_battery_percent
        return (is_low and battery.draining) if battery.plugged_in else (is_low or not settings.run_on_battery)

    def spare_memory_mib(self, hardware: Resources, settings: Settings) -> float:
        available = self.conditions.available_memory_mib if self.conditions else None
        return math.inf if available is None else available - memory_reserve_mib(hardware, settings)

    def must_free_memory(self, held_mib: Mapping[_Job, int], hardware: Resources, settings: Settings) -> list[_Job]:
        """The jobs that must go, largest first, for the owner to have their reserve again."""
        deficit, doomed = self._memory_deficit(hardware, settings), []
        for job, held in sorted(held_mib.items(), key=lambda each: -each[1]):
            if deficit > 0 and held >= _NEGLIGIBLE_MIB:
                doomed.append(job)
                deficit -= held
        return doomed

    def _memory_deficit(self, hardware: Resources, settings: Settings) -> float:
        spare = self.spare_memory_mib(hardware, settings)
        # The kernel's estimate counts as available a file cache that the owner's programs may need.
        thrashing = self.conditions and self.conditions.memory_stalls and spare < hardware.memory_mib / 4
        return max(-spare, 1 if thrashing else 0)

    def obstacle(self, hardware: Resources, settings: Settings, now: float) -> Obstacle | None:
        """Why no job may start."""
        conditions = self.conditions or Conditions()
        if conditions.going_down:
            doing = "going to sleep" if conditions.going_down == "sleep" else "shutting down"
            return Obstacle(f"it is {doing}", f"The machine is {doing}.")
        if battery := conditions.battery:
            if not battery.plugged_in and not settings.run_on_battery:
                return Obstacle("it is on battery", "On battery, so no job runs.")
            if battery.percent < settings.min_battery_percent:
                least = f"{settings.min_battery_percent:g}%"
                return Obstacle("its battery is low", f"No job starts until the battery is at {least}.")
            if battery.draining and not settings.run_on_battery:
                return Obstacle("its battery is draining", "Plugged in but losing charge, so no job starts.")
        if conditions.metered:
            return Obstacle("it is on a metered network", "On a metered network, so no job starts.")
        if now - self._memory_short_at < _MEMORY_RESPITE_SECONDS:
            return Obstacle("it is short of memory", "Memory is short, so no job starts.")
        if not hardware.disk_kib:
            return Obstacle("its disk is full", "The disk is nearly full, so no job starts.")
        if self.cores_shed and self.cores_shed >= self.on_offer(hardware, settings).cpus:
            return Obstacle("it is cooling down", "The machine is hot, so jobs wait for it to cool.")
        if self.cores_in_owners_use >= hardware.cpus:
            return BUSY
        return None


BUSY = Obstacle("busy with its owner's programs", "Your own programs are using the processor, so no job starts.")
