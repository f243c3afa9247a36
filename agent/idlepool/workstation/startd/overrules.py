"""The reasons for which a job must stop or go that no policy expression can switch off."""

from collections.abc import Iterable

from idlepool.protocol.ids import AttemptId, VacateCode
from idlepool.workstation.slots.machine import Machine
from idlepool.workstation.slots.slot import Eviction, Halt, Slot
from idlepool.workstation.slots.states import Phase

PAUSED = Eviction("the owner paused the machine", VacateCode.STARTD_VACATE_COMMAND)
STOPPING = Eviction("the workstation's agent was shut down", VacateCode.STARTD_SHUTDOWN)
LEASE_OVER = Eviction("the workstation could not reach the manager in time", VacateCode.RECONNECT_FAILED)
CANCELLED = Eviction("the manager withdrew the job", VacateCode.JOB_REMOVED)
LEFT_POOL = Eviction("the workstation left the pool", VacateCode.STARTD_SHUTDOWN)


def _by_owner(reason: str) -> Eviction:
    return Eviction(reason, VacateCode.STARTD_VACATE_COMMAND)


MEMORY_NEEDED = _by_owner("the workstation ran short of memory")
GRANT_WITHDRAWN = _by_owner("the owner withdrew a grant that the job used")
_METERED = _by_owner("the workstation moved to a metered network")
_GOING_DOWN = {
    "sleep": Eviction("the workstation went to sleep", VacateCode.STARTD_HIBERNATE),
    "shutdown": Eviction("the workstation was shut down", VacateCode.STARTD_SHUTDOWN),
}

# A cable is often out for only a moment, and heat or load may pass. A lowered cap will not.
_ON_BATTERY = Halt(_by_owner("the workstation went on battery"), 60, "the machine is on battery")
_TOO_HOT = Halt(_by_owner("the workstation stayed too hot"), 600, "the machine is hot")
_CORES_IN_USE = Halt(_by_owner("the owner's programs kept its cores"), 600, "your programs are using the cores")
_OVER_CAP = Halt(_by_owner("less of the workstation is lent now"), 0, "less of the machine is lent now")
_OTHER_AGENT = Halt(_by_owner("another agent is lending the workstation"), 0, "another agent has the machine")


def reason_to_kill(slot: Slot, machine: Machine) -> Eviction | None:
    if machine.pause:
        return PAUSED
    if machine.grants.lacks(slot.grants):
        return GRANT_WITHDRAWN
    conditions = machine.restraints.conditions
    uses_network = slot.grants.network or not slot.is_staged or slot.phase is Phase.SAVING
    if conditions and conditions.metered and uses_network:
        return _METERED
    return None


def reason_to_hurry(machine: Machine) -> Eviction | None:
    conditions = machine.restraints.conditions
    return _GOING_DOWN.get(conditions.going_down) if conditions else None


def halts(slots: Iterable[Slot], machine: Machine) -> dict[AttemptId, Halt]:
    """The jobs that must be frozen. `slots` come oldest first, so those with most work to lose keep their cores."""
    claiming = [slot for slot in slots if slot.is_claimed]
    if not claiming:
        return {}
    if machine.reading and machine.reading.other_agent:
        return {slot.attempt: _OTHER_AGENT for slot in claiming}
    if machine.restraints.must_spare_battery(machine.settings):
        return {slot.attempt: _ON_BATTERY for slot in claiming}
    # Free disk falls as jobs write, so only the owner's cap counts here.
    within_cap = machine.total._replace(disk_kib=machine.settings.max_disk_kib or 1 << 62)
    cores, halted = machine.usable_cpus, {}
    for slot in claiming:
        if within_cap.lacks(slot.claim):
            halted[slot.attempt] = _OVER_CAP
            continue
        within_cap = within_cap.minus(slot.claim)
        if slot.claim.cpus > cores:
            halted[slot.attempt] = _TOO_HOT if machine.restraints.cores_shed else _CORES_IN_USE
        else:
            cores -= slot.claim.cpus
    return halted
