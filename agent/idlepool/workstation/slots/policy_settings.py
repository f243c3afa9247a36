"""Reads the plain settings that act beneath a policy's expressions: caps, power, grants, hours and users."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from idlepool.classad import Expr, parse
from idlepool.errors import UserError
from idlepool.formats import policy_amounts as amounts
from idlepool.formats.policy_hours import hours_expression
from idlepool.protocol.grants import Grants
from idlepool.protocol.policy_users import among_users
from idlepool.text import excerpt
from idlepool.workstation.slots import policy_names as names
from idlepool.workstation.slots.parallel_settings import read_address, read_ports
from idlepool.workstation.slots.policy_values import Values
from idlepool.workstation.slots.settings import Settings

_MIB = 2**20
_DEFAULTS = Settings()


def read_settings(values: Values, warnings: list[UserError]) -> Settings:
    def amount(name: str, measure: amounts.Measure, unit: int = 1) -> int | None:
        found = values.typed(name, measure.read)
        return None if found is None else int(found / unit)

    def least(*caps: int | None) -> int | None:
        return min((cap for cap in caps if cap is not None), default=None)

    for name in ("MaxJobCpus", "MaxJobMemory", "MaxJobDisk"):
        if re.fullmatch(r"none|[0.]+ *[a-z]*", (reading := values.read(name)).text, re.IGNORECASE):
            fix = "For no cap, leave it empty. To lend nothing, run `idlepool pause`."
            raise reading.place.error(f"{name} = {reading.text} could mean nothing at all, or no cap", fix)
    memory, reserved = amount("MEMORY", amounts.SIZE, _MIB), amount("RESERVED_MEMORY", amounts.SIZE, _MIB)
    if reserved:
        memory = (memory or amount("DETECTED_MEMORY", amounts.SIZE, _MIB) or 0) - reserved
        if memory <= 0:
            raise values.read("RESERVED_MEMORY").place.error("RESERVED_MEMORY leaves no memory for jobs", "Lower it.")
    settings = Settings(
        max_cpus=least(*(amount(name, amounts.CORES) for name in ("MaxJobCpus", "NUM_CPUS", "MAX_NUM_CPUS"))),
        max_memory_mib=least(amount("MaxJobMemory", amounts.SIZE, _MIB), memory),
        max_disk_kib=amount("MaxJobDisk", amounts.SIZE, 1024),
        max_transfer_bytes_per_second=values.typed("MaxTransferRate", amounts.RATE.read),
        max_job_processes=amount("MaxJobProcesses", amounts.PROCESSES) or _DEFAULTS.max_job_processes,
        memory_reserve_mib=amount("MemoryReserve", amounts.SIZE, _MIB),
        max_celsius=values.typed("MaxTemperature", amounts.CELSIUS.read) or amounts.CELSIUS.most,
        cpu_percent_without_heat_sensor=values.typed("NoHeatSensorCpuPercent", amounts.PERCENT.read) or 100,
        run_on_battery=values.switch("RunOnBattery"),
        min_battery_percent=values.typed("MinBatteryPercent", amounts.PERCENT.read) or 0,
        keep_awake=values.switch("KeepAwake"),
        owner_programs=values.typed("OwnerPrograms", amounts.items),
        grants=Grants(
            values.switch("AllowNetwork"),
            tuple(_folders(values, "ReadableFolders", warnings)),
            tuple(_folders(values, "WritableFolders", warnings)),
        ),
        parallel_ports=values.typed("ParallelPorts", read_ports),
        parallel_address=values.typed("ParallelAddress", read_address),
    )
    for name in ("MaxJobMemory", "MaxJobDisk", "MemoryReserve"):
        if (reading := values.read(name)).text.isdecimal() and 0 < int(reading.text) <= 64:
            cause = f"{name} is only {reading.text} MB"
            warnings.append(reading.place.error(cause, f"For gigabytes, write {reading.text}GB."))
    return settings


def _folders(values: Values, name: str, warnings: list[UserError]) -> Iterator[str]:
    place = values.read(name).place
    paths = values.typed(name, lambda text: {item: amounts.folder(item) for item in amounts.items(text)})
    for written, path in paths.items():
        if path is None:
            warnings.append(place.error(f"{name}: {excerpt(written)} is no path on this system, so is not granted"))
            continue
        if Path("~").expanduser().is_relative_to(path):
            warnings.append(
                place.error(f"{name}: {excerpt(written)} holds all your own files", "Grant a narrower folder.")
            )
        yield path


def with_hours_and_users(expressions: Mapping[str, Expr], values: Values) -> dict[str, Expr]:
    """They are added to whatever the knobs say, so that no preset and no START of the owner's can drop them."""
    in_expressions = set(values.used)

    def condition(name: str, read: Callable[[str], str]) -> str:
        try:
            return values.typed(name, read)
        except UserError:
            # A file written for HTCondor may have a helper expression of the same name.
            if name.lower() in in_expressions:
                return read("")
            raise

    hours = condition("WorkingHours", hours_expression)
    allowed, refused, preferred = (condition(name, among_users) for name in names.USER_LISTS)
    additions: list[tuple[str, str]] = []
    if hours != "false":
        additions += [
            ("START", f"&& !{names.IN_HOURS}"),
            *((knob, f"|| {names.IN_HOURS}") for knob in ("VACATE", "PREEMPT")),
            # While WANT_SUSPEND is true, VACATE is not asked about a running job.
            ("WANT_SUSPEND", f'&& !({names.IN_HOURS} && Activity == "Busy")'),
        ]
    if allowed:
        additions.append(("START", f"&& {allowed}"))
    if refused:
        additions.append(("START", f"&& !{refused}"))
    result = {**expressions, names.IN_HOURS: parse(hours)}
    for knob, addition in additions:
        for name in {knob, knob + names.VANILLA_SUFFIX} & result.keys():
            result[name] = parse(f"({result[name]}) {addition}")
    if preferred:
        result["RANK"] = parse(f"(({result['RANK']}) ?: 0) + ({preferred} =?= true ? 1 : 0)")
    return result
