"""The names that mean something in an owner's policy."""

CONDITIONS = ("START", "SUSPEND", "CONTINUE", "VACATE", "KILL", "WANT_SUSPEND", "WANT_VACATE", "IS_OWNER")
DURATIONS = ("MaxJobRetirementTime", "MachineMaxVacateTime")
KNOBS = (*CONDITIONS, "CpuBusy", "RANK", *DURATIONS)
"""The expressions that every policy has."""

VANILLA_UNIVERSE = 5
VANILLA_SUFFIX = "_VANILLA"
SYNONYMS = (("VACATE", "PREEMPT"), ("VACATE_VANILLA", "PREEMPT_VANILLA"))
VARIANTS = tuple(knob + VANILLA_SUFFIX for knob in CONDITIONS if knob != "IS_OWNER")
EXPRESSIONS = (*KNOBS, *VARIANTS, *(synonym for _, synonym in SYNONYMS))

NUMBERS = {
    "StartIdleTime": "seconds",
    "LockedIdleTime": "seconds",
    "MaxOwnerCpuPercent": "percent",
    "ContinueIdleTime": "seconds",
    "MaxSuspendTime": "seconds",
}
"""The plain numbers that the shipped expressions are built from, with their units."""
USER_LISTS = ("AllowedUsers", "RefusedUsers", "PreferredUsers")
FOLDER_LISTS = ("ReadableFolders", "WritableFolders")
OPTIONS = (
    *("WorkingHours", "MaxJobCpus", "MaxJobMemory", "MaxJobDisk", "MaxTransferRate", "MaxJobProcesses"),
    *("MemoryReserve", "MaxTemperature", "NoHeatSensorCpuPercent", "RunOnBattery", "MinBatteryPercent", "KeepAwake"),
    *USER_LISTS,
    *("AllowNetwork", "ParallelPorts", "ParallelAddress"),
    *FOLDER_LISTS,
    *("MinimumSandbox", "OwnerPrograms", "UseInputTripwire", "WatchTerminals"),
)
"""The settings that hold whatever the expressions say."""
PLAIN = (*NUMBERS, "MachineMaxVacateTime", *OPTIONS)
HTCONDOR_CAPS = ("NUM_CPUS", "MAX_NUM_CPUS", "MEMORY", "RESERVED_MEMORY")
IN_HOURS = "InWorkingHours"
ATTRIBUTE_LISTS = ("STARTD_ATTRS", "STARTD_EXPRS")
SETTABLE = (*EXPRESSIONS, *NUMBERS, *OPTIONS, *ATTRIBUTE_LISTS)

PRESENCE_ATTRIBUTES = (
    *("KeyboardIdle", "ConsoleIdle", "OwnerCpuPercent", "CpuBusyTime", "CpuIsBusy", "ScreenLocked", "NumLogins"),
    *("LoadAvg", "CondorLoadAvg", "TotalLoadAvg", "TotalCondorLoadAvg"),
)
TIME_ATTRIBUTES = ("CurrentTime", "ClockMin", "ClockDay", "EnteredCurrentState", "EnteredCurrentActivity", "JobStart")
MACHINE_ATTRIBUTES = (
    *PRESENCE_ATTRIBUTES,
    *TIME_ATTRIBUTES,
    *("State", "Activity", "Name", "Machine", "SlotID", "Sandbox", "OpSys", "OpSysAndVer", "Arch", "CpuFeatures"),
    *("Cpus", "Memory", "Disk", "TotalCpus", "TotalMemory", "TotalDisk", "Gpus", "TotalGpus"),
    *("OpSysName", "HasFileTransfer", "Interpreters", "EmulatedArchs", "HasJobNetworking", *FOLDER_LISTS, IN_HOURS),
    *("HasSoftware", "HasContainer", "HasDocker", "HasMpich", "GlibcVersion"),
)
RESERVED_ATTRIBUTES = (
    *("Requirements", "MyType", "TargetType", "GroupStart"),
    *("Available", "Reason", "StartWhenOwnerAway", "AcceptsOthersJobs", "NumJobs", "ExpectedFreeSeconds"),
)
"""What the startd advertises beyond the machine attributes. The policy cannot read or set these."""
JOB_ATTRIBUTES = (
    *("Owner", "User", "ClusterId", "ProcId", "JobUniverse", "JobPrio", "JobBatchName", "QDate", "NumJobStarts"),
    *("Cmd", "Arguments", "RequestCpus", "RequestMemory", "RequestDisk", "ImageSize", "NiceUser"),
)
"""The usual ones. A job may carry any other."""
