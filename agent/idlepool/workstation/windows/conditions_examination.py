"""Tries each source of conditions once, for `idlepool doctor`."""

import sys
from contextlib import closing

assert sys.platform == "win32"

from idlepool.text import rough_duration
from idlepool.workstation.findings import Finding, Verdict
from idlepool.workstation.slots.settings import Settings
from idlepool.workstation.windows import gauges, power
from idlepool.workstation.windows.thermal_zones import Zones


def examine(settings: Settings, start_idle_seconds: float) -> list[Finding]:
    return [
        _memory(settings),
        _battery(),
        _heat(settings),
        _network(),
        *([_keep_awake()] if settings.keep_awake else []),
        _sleep_timer(settings, start_idle_seconds),
    ]


def _memory(settings: Settings) -> Finding:
    available = gauges.available_mib()
    if available < (settings.memory_reserve_mib or 0):
        sentence = f"Only {available:,} MiB are available, less than is kept for you, so no job starts."
        return Finding("Memory", Verdict.WEAK, sentence, "Lower MemoryReserve in the policy.")
    return Finding("Memory", Verdict.HOLDS, f"{available:,} MiB are available. Jobs go when that runs low.")


def _battery() -> Finding:
    if charge := power.read_charge():
        plug = "plugged in" if charge.plugged_in else "not plugged in"
        return Finding("Battery", Verdict.HOLDS, f"The battery is at {charge.percent:.0f}%, {plug}.")
    return Finding("Battery", Verdict.ABSENT, "This machine has no battery.")


def _heat(settings: Settings) -> Finding:
    cap = f"NoHeatSensorCpuPercent caps jobs at {settings.cpu_percent_without_heat_sensor:g}% of the cores"
    with closing(Zones()) as zones:
        if zones.kelvins():
            sentence = f"The firmware gives a temperature. Until that is seen to move, {cap}."
            return Finding("Heat", Verdict.HOLDS, sentence)
    fix = "If the machine is well cooled, raise that setting."
    return Finding("Heat", Verdict.WEAK, f"The firmware gives no temperature, so {cap}.", fix)


def _network() -> Finding:
    if (metered := gauges.is_metered()) is None:
        sentence = "This Windows does not say what a network costs, so every one counts as free of charge."
        return Finding("Metered network", Verdict.WEAK, sentence, "Run `idlepool pause` while you pay for data.")
    state = "is metered, so it carries no transfers" if metered else "is not metered"
    return Finding("Metered network", Verdict.HOLDS, f"This network {state}.")


def _keep_awake() -> Finding:
    if power.hold_awake(True) and power.hold_awake(False):
        sentence = "On mains, the machine stays awake while it has work. The screen still darkens and locks."
        return Finding("Keep awake", Verdict.HOLDS, sentence)
    sentence = "KeepAwake is on, but Windows refuses, so the machine may sleep in the middle of a job."
    return Finding("Keep awake", Verdict.FAILS, sentence, "Turn sleep off in Settings > System > Power.")


def _sleep_timer(settings: Settings, start_idle_seconds: float) -> Finding:
    seconds, where = power.sleep_timer_seconds(), "Settings > System > Power"
    if seconds is None:
        return Finding("Sleep timer", Verdict.WEAK, "Windows does not say when it sleeps.", f"Look in {where}.")
    if not seconds:
        return Finding("Sleep timer", Verdict.ABSENT, "On mains, Windows never puts this machine to sleep.")
    fact = f"Windows puts this machine to sleep after {rough_duration(seconds)}"
    if seconds <= start_idle_seconds:
        fix = f"Lower StartIdleTime in the policy, or lengthen the timer ({where})."
        return Finding("Sleep timer", Verdict.FAILS, f"{fact}, before any job can start.", fix)
    if settings.keep_awake:
        return Finding("Sleep timer", Verdict.HOLDS, f"{fact}, unless it has work.")
    return Finding("Sleep timer", Verdict.WEAK, f"{fact}, even in the middle of a job.", "Set KeepAwake = True.")
