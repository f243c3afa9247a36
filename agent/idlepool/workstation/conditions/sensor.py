"""Picks this operating system's sensor of conditions."""

import sys

from idlepool.home import machine_root
from idlepool.workstation.conditions.reading import ConditionSensor


def is_laptop() -> bool:
    if sys.platform == "win32":
        from idlepool.workstation.windows import conditions as source
    elif sys.platform == "darwin":
        from idlepool.workstation.macos import conditions as source
    else:
        from idlepool.workstation.conditions import battery as source
    return source.is_laptop()


def system_conditions() -> ConditionSensor:
    if sys.platform == "win32":
        from idlepool.workstation.windows import conditions

        return conditions.system_conditions()
    if sys.platform == "darwin":
        from idlepool.workstation.macos import conditions

        return conditions.system_conditions()
    from idlepool.workstation.conditions.linux import LinuxConditions

    return LinuxConditions(machine_root())
