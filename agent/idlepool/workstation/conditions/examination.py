"""Tries each source of conditions once, for `idlepool doctor`."""

import os
from contextlib import closing

from jeepney import Properties
from jeepney.wrappers import DBusErrorResponse

from idlepool import clock
from idlepool.home import machine_root
from idlepool.text import rough_duration
from idlepool.workstation.conditions.battery import Supplies
from idlepool.workstation.conditions.bus import BUS_FAILURES, NETWORK_MANAGER, Bus, is_metered
from idlepool.workstation.conditions.heat import Thermometer
from idlepool.workstation.conditions.memory import MemoryGauge
from idlepool.workstation.conditions.sleep_locks import AWAKE, DELAY, LockKind
from idlepool.workstation.conditions.sleep_timers import SleepTimer, sleep_timers
from idlepool.workstation.findings import Finding, Verdict
from idlepool.workstation.slots.settings import Settings

_NOT_RUNNING = ("org.freedesktop.DBus.Error.NameHasNoOwner", "org.freedesktop.DBus.Error.ServiceUnknown")


def examine_memory(settings: Settings) -> list[Finding]:
    gauge = MemoryGauge(machine_root())
    available, limit = gauge.available_mib(clock.steady()), gauge.limit_mib()
    if available is None:
        sentence = "Available memory cannot be read, so jobs would not make room for you."
        return [Finding("Memory", Verdict.FAILS, sentence, "Let the agent read /proc/meminfo.")]
    amount = f"{available:,} MiB are available" + (f", within a cgroup limit of {limit:,} MiB" if limit else "")
    if settings.memory_reserve_mib is not None and available < settings.memory_reserve_mib:
        sentence = f"{amount}, less than the {settings.memory_reserve_mib:,} MiB kept for you, so no job starts."
        return [Finding("Memory", Verdict.WEAK, sentence, "Lower MemoryReserve in the policy.")]
    if gauge.microseconds_waited() is None:
        sentence = f"{amount}. Jobs go when that runs low, but this kernel does not say when programs wait for memory."
        return [Finding("Memory", Verdict.WEAK, sentence, "Add psi=1 to the kernel's command line.")]
    return [Finding("Memory", Verdict.HOLDS, f"{amount}. Jobs go when that runs low, or programs wait for memory.")]


def examine_battery(settings: Settings) -> list[Finding]:
    charge = Supplies(machine_root()).read()
    if charge is None:
        return [Finding("Battery", Verdict.ABSENT, "This machine has no battery.")]
    state = f"The battery is at {charge.percent:.0f}%, {'plugged in' if charge.plugged_in else 'not plugged in'}."
    rule = "may also run on battery," if settings.run_on_battery else "run only on mains, and"
    return [Finding("Battery", Verdict.HOLDS, f"{state} Jobs {rule} from {settings.min_battery_percent:g}% up.")]


def examine_heat(settings: Settings) -> list[Finding]:
    celsius = Thermometer(machine_root()).read(clock.steady())
    if celsius is not None:
        sentence = f"The processor is at {celsius:g} °C. Jobs give up cores above {settings.max_celsius:g} °C."
        return [Finding("Heat", Verdict.HOLDS, sentence)]
    sentence = (
        "The processor has no temperature sensor, so NoHeatSensorCpuPercent caps jobs at "
        f"{settings.cpu_percent_without_heat_sensor:g}% of the cores."
    )
    fix = "Load its driver (coretemp for Intel, k10temp for AMD) or, in a virtual machine, raise that setting."
    return [Finding("Heat", Verdict.WEAK, sentence, fix)]


def examine_network() -> list[Finding]:
    try:
        with closing(Bus("SYSTEM")) as bus:
            ((_, state),) = bus.ask(Properties(NETWORK_MANAGER).get("Metered"))
    except BUS_FAILURES as failure:
        sentence = f"NetworkManager {_trouble(failure)}, so every network counts as free of charge."
        if _is_absence(failure):
            return [Finding("Metered network", Verdict.ABSENT, sentence)]
        return [Finding("Metered network", Verdict.WEAK, sentence, "Run `idlepool pause` while you pay for data.")]
    state = "is metered, so it carries no transfers" if is_metered(state) else "is not metered"
    return [Finding("Metered network", Verdict.HOLDS, f"This network {state}.")]


def examine_sleep_locks(settings: Settings) -> list[Finding]:
    fix = "Run the agent from a desktop login, or have polkit allow its account org.freedesktop.login1.{}."
    if failure := _try_lock(DELAY):
        sentence = f"logind {_trouble(failure)}, so a job caught by sleep or shutdown is slow to move elsewhere."
        remedy = fix.format("inhibit-delay-sleep and inhibit-delay-shutdown")
        findings = [Finding("Sleep", Verdict.WEAK, sentence, _remedy(failure, remedy))]
    else:
        findings = [Finding("Sleep", Verdict.HOLDS, "Sleep and shutdown wait a moment for jobs to leave.")]
    if not settings.keep_awake:
        return findings
    if failure := _try_lock(AWAKE):
        sentence = f"KeepAwake is on, but logind {_trouble(failure)}, so the machine may sleep in the middle of a job."
        remedy = _remedy(failure, fix.format("inhibit-block-sleep"))
        return [*findings, Finding("Keep awake", Verdict.FAILS, sentence, remedy)]
    sentence = "On mains, the machine stays awake while it has work. The screen still darkens and locks."
    return [*findings, Finding("Keep awake", Verdict.HOLDS, sentence)]


def examine_sleep_timers(settings: Settings, start_idle_seconds: float) -> list[Finding]:
    if timers := sleep_timers():
        return [_judge_timer(timer, settings.keep_awake, start_idle_seconds) for timer in timers]
    asked = "GNOME, KDE, Xfce or logind" if os.environ.get("XDG_CURRENT_DESKTOP") else "logind"
    unasked = "" if os.environ.get("XDG_CURRENT_DESKTOP") else " Run this from your desktop to check its own."
    return [Finding("Sleep timer", Verdict.ABSENT, f"No sleep timer is set in {asked}.{unasked}")]


def _judge_timer(timer: SleepTimer, keep_awake: bool, start_idle_seconds: float) -> Finding:
    fact = f"{timer.keeper} puts this machine to sleep after {rough_duration(timer.seconds)}"
    if timer.seconds <= start_idle_seconds:
        sentence = f"{fact}, and jobs wait for {rough_duration(start_idle_seconds)}: it sleeps before any can start."
        fix = f"Lower StartIdleTime in the policy, or lengthen the timer ({timer.where})."
        return Finding("Sleep timer", Verdict.FAILS, sentence, fix)
    if not timer.heeds_keep_awake:
        sentence = f"{fact}, even in the middle of a job, and KeepAwake cannot stop it."
        return Finding("Sleep timer", Verdict.WEAK, sentence, f"Turn the timer off ({timer.where}).")
    if keep_awake:
        return Finding("Sleep timer", Verdict.HOLDS, f"{fact}, unless it has work.")
    return Finding("Sleep timer", Verdict.WEAK, f"{fact}, even in the middle of a job.", "Set KeepAwake = True.")


def _try_lock(kind: LockKind) -> Exception | None:
    """Takes the lock and lets go at once. Returns what was in the way."""
    try:
        with closing(Bus("SYSTEM")) as bus:
            *preferred, last = kind.calls()
            for call in preferred:
                try:
                    bus.ask(call)[0].close()
                    return None
                except DBusErrorResponse:
                    continue
            bus.ask(last)[0].close()
    except BUS_FAILURES as failure:
        return failure
    return None


def _is_absence(failure: Exception) -> bool:
    if isinstance(failure, DBusErrorResponse):
        return failure.name in _NOT_RUNNING
    return isinstance(failure, FileNotFoundError | ConnectionRefusedError)


def _trouble(failure: Exception) -> str:
    if _is_absence(failure):
        return "is not running"
    return "refuses" if isinstance(failure, DBusErrorResponse) else "does not answer"


def _remedy(failure: Exception, for_refusal: str) -> str:
    return for_refusal if _trouble(failure) == "refuses" else "If this machine ever sleeps, start systemd-logind."
