"""What a policy written for HTCondor expects to find: its built-in macros, and the templates that `use` names."""

import os
import re

import psutil

from idlepool.formats.config import Template

BUILT_IN_MACROS = {
    "MINUTE": "60",
    "HOUR": "3600",
    "STANDARD": "1",
    "VANILLA": "5",
    "MPI": "8",
    "VM": "13",
    **{f"Is{universe}": f"(TARGET.JobUniverse == $({universe}))" for universe in ("Standard", "Vanilla", "MPI", "VM")},
    "SmallJob": "(TARGET.ImageSize < 15360)",
    "MediumJob": "(TARGET.ImageSize >= 15360 && TARGET.ImageSize < 51200)",
    "BigJob": "(TARGET.ImageSize >= 51200)",
    "StateTimer": "(time() - EnteredCurrentState)",
    "ActivityTimer": "(time() - EnteredCurrentActivity)",
    "BackgroundLoad": "0.3",
    "HighLoad": "0.5",
    "MaxVacateTime": "600",
}


def detected_macros() -> dict[str, str]:
    """For lines such as `NUM_CPUS = $(DETECTED_CPUS) - 1`."""
    cores = dict.fromkeys(("DETECTED_CPUS", "DETECTED_CORES", "DETECTED_CPUS_LIMIT"), str(os.cpu_count() or 1))
    return cores | {"DETECTED_MEMORY": str(psutil.virtual_memory().total // 2**20)}


_LOAD = """
NonCondorLoadAvg = (LoadAvg - CondorLoadAvg)
CpuIdle = ($(NonCondorLoadAvg) <= $(BackgroundLoad))
CpuBusy = ($(NonCondorLoadAvg) >= $(HighLoad))
"""

_FRAGMENTS = f"""
{_LOAD}
PolicyExprFragments = 1
ActivationTimer = (isUndefined(JobStart) ? 0 : time() - JobStart)
KeyboardBusy = (KeyboardIdle < $(MINUTE))
KeyboardNotBusy = (!($(KeyboardBusy)))
ConsoleBusy = (ConsoleIdle < $(MINUTE))
MachineBusy = ($(KeyboardBusy) || $(CpuBusy))
JustCpu = ($(KeyboardNotBusy) && $(CpuBusy))
"""

# Our CpuBusyTime is a duration, as in HTCondor's older releases. In an ad taken from a present one and given to
# `policy eval`, it is the time at which CpuBusyValue last changed.
_ANY_DESKTOP = """
CpuBusyTimer = (isUndefined(CpuBusyValue) ? CpuBusyTime : CpuBusyValue * (time() - CpuBusyTime))
IS_OWNER = (START =?= False)
KILL = False
MaxJobRetirementTime = 0
"""

_DESKTOP = f"""
if ! defined PolicyExprFragments
    use FEATURE : Policy_Expr_Fragments
endif
{_ANY_DESKTOP}
START = (KeyboardIdle > $(StartIdleTime) && ($(CpuIdle) || !(State == "Owner" || State == "Unclaimed")))
SUSPEND = ($(KeyboardBusy) || ($(ActivationTimer) > 90 && $(CpuBusyTimer) > 120))
WANT_SUSPEND = (($(IsVanilla) || $(SmallJob) || $(KeyboardNotBusy)) && ($(SUSPEND)))
CONTINUE = (KeyboardIdle > $(ContinueIdleTime) && $(CpuIdle) && $(ActivityTimer) > 10)
PREEMPT = ((Activity == "Suspended" && $(ActivityTimer) > $(MaxSuspendTime)) || (SUSPEND && !WANT_SUSPEND))
WANT_VACATE = ($(IsVanilla) || $(ActivationTimer) > 600)
"""

# The same policy, with each knob also under a name that begins UWCS_, for files that build on those.
_UWCS_KNOBS = ("START", "SUSPEND", "WANT_SUSPEND", "CONTINUE", "PREEMPT", "WANT_VACATE", "KILL", "MaxJobRetirementTime")
_UWCS_VALUES = re.sub(rf"(?m)^(?=(?:{'|'.join(_UWCS_KNOBS)}) =)", "UWCS_", re.sub(r"(?m)^IS_OWNER.*", "", _DESKTOP))
_UWCS_DESKTOP = _ANY_DESKTOP + _UWCS_VALUES + "".join(f"{knob} = $(UWCS_{knob})\n" for knob in _UWCS_KNOBS)

_NEVER_SUSPEND = """
SUSPEND = False
WANT_SUSPEND = False
CONTINUE = True
WANT_VACATE = True
"""

# The arguments are the hours at which the day begins and ends, and then, if any are free, the first and last workday.
_HOURS = """
WorkdayBeginHour = $(1:8)
WorkdayEndHour = $(2:17)
WorkweekFirstDay = $(3:0)
WorkweekLastDay = $(4:6)
if $(3?)
    WorkweekLastDay = $(4:5)
endif
IsWorkday = (ClockDay >= $INT(WorkweekFirstDay) && ClockDay <= $INT(WorkweekLastDay))
WorkdayBeginMinute = int(($(WorkdayBeginHour)) * 60 + 0.5)
WorkdayEndMinute = int(($(WorkdayEndHour)) * 60 + 0.5)
RunJobsHours = (!$(IsWorkday) || ClockMin < $INT(WorkdayBeginMinute) - 30 || ClockMin > $INT(WorkdayEndMinute))
NoJobsHours = ($(IsWorkday) && ClockMin > $INT(WorkdayBeginMinute) - 10 && ClockMin < $INT(WorkdayEndMinute))
"""
_HOURS_NUMBERS = ("WorkdayBeginHour", "WorkdayEndHour", "WorkweekFirstDay", "WorkweekLastDay")

_DESKTOP_HOURS = f"""
{_LOAD}{_ANY_DESKTOP}{_NEVER_SUSPEND}{_HOURS}
START = $(RunJobsHours)
PREEMPT = $(NoJobsHours)
"""

_DESKTOP_IDLE = f"""
{_LOAD}{_ANY_DESKTOP}{_NEVER_SUSPEND}
PreemptKeyboardIdleTime = 60
PreemptCpuBusyTime = 120
START = (KeyboardIdle > $(StartIdleTime) && $(CpuIdle))
PREEMPT = (KeyboardIdle < $(PreemptKeyboardIdleTime) || $(CpuBusyTimer) > $(PreemptCpuBusyTime))
"""

_ALWAYS_RUN_JOBS = f"""
{_NEVER_SUSPEND}
START = True
PREEMPT = False
KILL = False
MaxJobRetirementTime = {2**31 - 1}
"""

_HTCONDOR_TIMES = {"ContinueIdleTime": "300", "MaxSuspendTime": "600", "MachineMaxVacateTime": "$(MaxVacateTime)"}

TEMPLATES = (
    Template("POLICY", "Desktop", _DESKTOP, _HTCONDOR_TIMES),
    Template("POLICY", "Desktop_Idle", _DESKTOP_IDLE, _HTCONDOR_TIMES),
    Template("POLICY", "Desktop_Hours", _DESKTOP_HOURS, _HTCONDOR_TIMES, _HOURS_NUMBERS),
    Template("POLICY", "UWCS_Desktop", _UWCS_DESKTOP, _HTCONDOR_TIMES),
    Template("FEATURE", "UWCS_Desktop_Policy_Values", _UWCS_VALUES, _HTCONDOR_TIMES),
    Template("POLICY", "Always_Run_Jobs", _ALWAYS_RUN_JOBS, _HTCONDOR_TIMES),
    Template("FEATURE", "Policy_Expr_Fragments", _FRAGMENTS),
)
