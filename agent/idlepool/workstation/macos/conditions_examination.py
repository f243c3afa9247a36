"""Tries each of a Mac's conditions once, for `idlepool doctor`."""

import subprocess
from contextlib import suppress

import psutil

from idlepool.text import rough_duration
from idlepool.workstation.findings import Finding, Verdict
from idlepool.workstation.macos.meanings import charge_of, sleep_timer_seconds
from idlepool.workstation.macos.native import gauges, power
from idlepool.workstation.macos.trying import tried
from idlepool.workstation.slots.settings import Settings

_TIMER = "Sleep timer"
_RESTART = "If this lasts, restart the Mac."


def examine(settings: Settings, start_idle_seconds: float) -> list[Finding]:
    return [
        tried("Memory", _memory, Verdict.WEAK, _RESTART),
        tried("Battery", _battery, Verdict.FAILS, _RESTART),
        tried("Heat", _heat, Verdict.WEAK, "Set NoHeatSensorCpuPercent to the share of the cores that jobs may have."),
        tried("Metered network", _network, Verdict.WEAK, "Run `idlepool pause` while you pay for data."),
        tried("Sleep", _sleep, Verdict.WEAK, _RESTART),
        *([tried("Keep awake", _keep_awake, Verdict.FAILS, _RESTART)] if settings.keep_awake else []),
        judge_timer(sleep_timer_seconds(_power_settings()), settings.keep_awake, start_idle_seconds),
    ]


def judge_timer(seconds: int | None, keep_awake: bool, start_idle_seconds: float) -> Finding:
    if seconds is None:
        return Finding(_TIMER, Verdict.WEAK, "pmset does not say when this Mac sleeps.", "Look in System Settings.")
    if not seconds:
        return Finding(_TIMER, Verdict.ABSENT, "On mains, this Mac does not sleep by itself.")
    sleeps = f"This Mac sleeps after {rough_duration(seconds)}"
    if seconds <= start_idle_seconds:
        fix = "Lower StartIdleTime in the policy, or turn the display off later (System Settings > Lock Screen)."
        return Finding(_TIMER, Verdict.FAILS, f"{sleeps}, before any job can start.", fix)
    if not keep_awake:
        return Finding(_TIMER, Verdict.WEAK, f"{sleeps}, even in the middle of a job.", "Set KeepAwake = True.")
    return Finding(_TIMER, Verdict.HOLDS, f"{sleeps}, unless it has work.")


def _power_settings() -> str:
    with suppress(OSError, subprocess.TimeoutExpired):
        return subprocess.run(["/usr/bin/pmset", "-g", "custom"], capture_output=True, text=True, timeout=5).stdout
    return ""


def _memory() -> str:
    pressure = "normal" if gauges.memory_pressure() <= 1 else "high"
    return f"{psutil.virtual_memory().available >> 20:,} MiB are available, and memory pressure is {pressure}."


def _battery() -> str:
    if (charge := charge_of(power.sources())) is None:
        return "This Mac has no battery."
    return f"The battery is at {charge.percent:.0f}%, {'' if charge.plugged_in else 'not '}plugged in."


def _heat() -> str:
    state = "under" if gauges.thermal_pressure() else "not under"
    return f"This Mac is {state} thermal pressure. Jobs give up cores while it is."


def _network() -> str:
    if gauges.network_is_costly():
        return "This network is a hotspot or in Low Data Mode, so it carries no transfers."
    return "This network is not metered."


def _sleep() -> str:
    with power.sleep_announcements(lambda: None, lambda: None):
        return "Sleep waits a moment for jobs to leave."


def _keep_awake() -> str:
    with power.idle_sleep_prevented():
        return "On mains, this Mac stays awake while it has work. The display still sleeps, and so does a closed lid."
