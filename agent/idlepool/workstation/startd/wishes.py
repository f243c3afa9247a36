"""How the startd wants its sensors, transfers and cache set. These are states: the shell passes on their changes."""

from collections.abc import Collection
from typing import NamedTuple

from idlepool.clock import Instant
from idlepool.workstation.conditions.reading import Conditions, Needs
from idlepool.workstation.presence.reading import Watching
from idlepool.workstation.slots.availability import Availability
from idlepool.workstation.slots.machine import Machine
from idlepool.workstation.slots.slot import Slot
from idlepool.workstation.slots.states import Phase
from idlepool.workstation.startd.uplink import Uplink

_AT_THE_KEYBOARD_SECONDS = 10
_TRICKLE_TRANSFER = 256 << 10
_TRICKLE_HASHING = 8 << 20
_HANDOVER_SECONDS = 4
"""A leaving job runs nowhere until its checkpoint is sent, so for this long only the owner's cap holds that back."""


class Pace(NamedTuple):
    """Bytes a second, for all jobs together. None is no limit."""

    transfer: float | None = None
    hashing: float | None = None


class Wishes(NamedTuple):
    watching: Watching
    needs: Needs
    pace: Pace
    disk_cap_kib: int | None
    tick_seconds: float
    """If nothing has had everything judged afresh for this long, tick."""


def wishes(
    machine: Machine, availability: Availability, slots: Collection[Slot], uplink: Uplink, now: Instant
) -> Wishes:
    policy, is_in_work = machine.policy, machine.has_had_jobs_since is not None
    watching = Watching(
        jobs_running=is_in_work,
        tripwire=policy is not None and policy.tripwire and not policy.dedicated,
        terminals=policy is None or policy.watch_terminals,
        programs=machine.settings.owner_programs,
        report_seconds=machine.report_seconds,
    )
    # Sleep also waits for the manager to hear of an eviction, so that the job need not wait out the lease.
    has_jobs = any(slot.phase is not Phase.COLLECTING for slot in slots) or uplink.has_news_under_way
    needs = Needs(has_jobs, _should_stay_awake(machine, slots, uplink, now))
    tick_seconds = 1.2 if is_in_work else min(machine.report_seconds + 1, uplink.heartbeat_seconds)
    is_handing_over = any(slot.began_saving_within(_HANDOVER_SECONDS, now.steady) for slot in slots)
    pace = _pace(machine, yields=bool(availability.reason) and not is_handing_over)
    return Wishes(watching, needs, pace, machine.settings.max_disk_kib, tick_seconds)


def _should_stay_awake(machine: Machine, slots: Collection[Slot], uplink: Uplink, now: Instant) -> bool:
    conditions = machine.restraints.conditions or Conditions()
    on_mains = conditions.battery is None or conditions.battery.plugged_in
    if not machine.settings.keep_awake or not on_mains or machine.pause or conditions.going_down:
        return False
    # Someone at the keyboard keeps it awake by themselves, and must be able to put it to sleep unasked.
    if machine.reading and not machine.reading.fault and machine.reading.console_idle < _AT_THE_KEYBOARD_SECONDS:
        return False
    can_send = uplink.connected and not conditions.metered
    if any(slot.phase is not Phase.COLLECTING or can_send for slot in slots):
        return True
    return uplink.work_is_waiting and not machine.obstacle(now) and not machine.sensor_fault(now)


def _pace(machine: Machine, *, yields: bool) -> Pace:
    cap = machine.settings.max_transfer_bytes_per_second
    pace = Pace(min(cap or _TRICKLE_TRANSFER, _TRICKLE_TRANSFER), _TRICKLE_HASHING) if yields else Pace(cap)
    conditions = machine.restraints.conditions
    return pace._replace(transfer=0) if conditions and conditions.metered else pace
