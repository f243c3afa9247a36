"""Puts a group's policy beneath the owner's, so that the stricter of the two always holds.

The owner's macros, expressions and attributes stay exactly as they are without a group. The group adds a condition that
a job must also meet to start, hours in which jobs are halted, and lower caps. So there is no way in through anything
that the owner's expressions read, save the amounts on offer, and a cap on one of those is left out if they read it.
"""

from dataclasses import replace
from typing import Any

from idlepool.classad import ClassAdSyntaxError, parse
from idlepool.classad.analysis import functions_called, reachable_names
from idlepool.errors import UserError
from idlepool.protocol.channel import GroupPolicy
from idlepool.protocol.group_policy import read_setting
from idlepool.workstation.control.messages import GroupSetting, GroupView
from idlepool.workstation.sandbox.interface import Level
from idlepool.workstation.slots.policy import Policy

_MIB = 2**20
_WAITS = ("StartIdleTime", "LockedIdleTime")
_FOR_STARTING = (*_WAITS, "WorkingHours", "AllowedUsers", "RefusedUsers")
_CEILINGS = {
    "MaxJobCpus": ("max_cpus", 1),
    "MaxJobMemory": ("max_memory_mib", _MIB),
    "MaxJobDisk": ("max_disk_kib", 1024),
    "MaxTransferRate": ("max_transfer_bytes_per_second", 1),
    "MaxJobProcesses": ("max_job_processes", 1),
    "MaxTemperature": ("max_celsius", 1),
    "NoHeatSensorCpuPercent": ("cpu_percent_without_heat_sensor", 1),
}
_AMOUNT_CHANGED_BY = {
    **dict.fromkeys(("MaxJobCpus", "MaxTemperature", "NoHeatSensorCpuPercent"), "Cpus"),
    **dict.fromkeys(("MaxJobMemory", "MemoryReserve"), "Memory"),
    "MaxJobDisk": "Disk",
}
_LEVELS = (Level.NONE, Level.REDUCED, Level.FULL)


def with_group(own: Policy | None, group: GroupPolicy) -> tuple[Policy | None, GroupView | None]:
    """The policy in force, and what the owner is told of the group's part in it."""
    if not group.name:
        return own, None
    taken: dict[str, Any] = {}
    policy, left_out = own, {}
    for name, text in group.settings.items():
        try:
            value = read_setting(name, text)
            if policy and own:
                _check_fit(own, name)
                policy = _with_conditions(policy, own, taken | {name: value}) if name in _FOR_STARTING else policy
                policy = _tightened(policy, name, value)
            taken[name] = value
        except UserError as objection:
            left_out[name] = objection.cause
    shown = (GroupSetting(name, text, left_out.get(name, "")) for name, text in group.settings.items())
    return policy, GroupView(group.name, tuple(shown))


def _check_fit(own: Policy, name: str) -> None:
    if name in _WAITS and own.dedicated:
        raise UserError("your policy never waits for you")
    if amount := _AMOUNT_CHANGED_BY.get(name):
        expressions = own.expressions.values()
        is_opaque = any("eval" in map(str.lower, functions_called(each)) for each in expressions)
        if is_opaque or {amount.lower(), f"total{amount.lower()}"} & reachable_names(expressions, own.attributes):
            raise UserError(f"it would change {amount} and Total{amount}, which your expressions may read")


def _with_conditions(policy: Policy, own: Policy, taken: dict[str, Any]) -> Policy:
    conditions = []
    if taken.keys() & set(_WAITS):
        unlocked = max(taken.get("StartIdleTime", 0), own.numbers.get("StartIdleTime", 0))
        locked = max(taken.get("LockedIdleTime", 0), own.numbers.get("LockedIdleTime", 0)) or unlocked
        conditions.append(
            f"(KeyboardIdle >= {unlocked:.0f} || (ScreenLocked =?= true && KeyboardIdle >= {locked:.0f}))"
        )
    if hours := taken.get("WorkingHours"):
        conditions.append(f"!({hours})")
    if allowed := taken.get("AllowedUsers"):
        conditions.append(allowed)
    if refused := taken.get("RefusedUsers"):
        conditions.append(f"!{refused}")
    try:
        return replace(
            policy,
            start_in_group=parse(" && ".join([f"({own.start_expression()})", *conditions])),
            group_condition=parse(" && ".join(conditions)) if conditions else None,
            group_hours=parse(hours) if hours else None,
        )
    except ClassAdSyntaxError:
        raise UserError("your START is too large to add it to") from None


def _tightened(policy: Policy, name: str, value: Any) -> Policy:
    settings = policy.settings
    if name in _CEILINGS:
        field, unit = _CEILINGS[name]
        ceiling, owners = int(value / unit), getattr(settings, field)
        lowest: Any = ceiling if owners is None else min(owners, ceiling)
        settings = replace(settings, **{field: lowest})
    elif name == "MemoryReserve":
        # The owner's may be a share of the machine's memory, which is not known here.
        settings = replace(settings, least_memory_reserve_mib=int(value / _MIB))
    elif name == "MinBatteryPercent":
        settings = replace(settings, min_battery_percent=max(settings.min_battery_percent, value))
    elif name == "RunOnBattery":
        settings = replace(settings, run_on_battery=False)
    elif name == "MinimumSandbox":
        return replace(policy, minimum_sandbox=max(policy.minimum_sandbox, Level(value), key=_LEVELS.index))
    return replace(policy, settings=settings)
