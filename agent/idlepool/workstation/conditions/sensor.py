"""Picks this operating system's sensor of conditions."""

from idlepool.workstation.conditions.reading import ConditionSensor


def system_conditions() -> ConditionSensor:
    from idlepool.workstation.conditions.kernel_files import system_root
    from idlepool.workstation.conditions.linux import LinuxConditions

    return LinuxConditions(system_root())
