"""What an administrator may set for a group of machines: plain values, each of which can only hold jobs back.

The manager checks the text with this, and each agent reads the values with it again, trusting nothing. There are no
macros, includes or expressions here, so nothing in it can reach into an owner's file.
"""

import re
from collections.abc import Callable
from typing import Any

from idlepool.errors import UserError
from idlepool.formats import policy_amounts as amounts
from idlepool.formats.macros import split_lines
from idlepool.formats.macros.lines import logical_lines
from idlepool.formats.policy_hours import hours_expression
from idlepool.protocol.policy_users import among_users
from idlepool.text import closest, excerpt, parse_duration

MOST_CHARACTERS = 20_000
_ASSIGNMENT = re.compile(r"(\w+)\s*=\s*(.*)", re.DOTALL)
_LONGEST_WAIT_SECONDS = 7 * 86400
_ONLY_TIGHTENS = "A group's policy can only hold jobs back."


def _seconds(text: str) -> float:
    seconds = parse_duration(text) if text[-1].isalpha() else amounts.constant(text)
    if seconds is None or not 1 <= seconds <= _LONGEST_WAIT_SECONDS:
        raise UserError(f"it must be from a second to a week, such as 1800 or 30 min, but is {excerpt(text)}")
    return seconds


def _amount(measure: amounts.Measure) -> Callable[[str], float]:
    def read(text: str) -> float:
        if (amount := measure.read(text)) is None:
            raise UserError(f"it must be {measure.described}", fix="To leave it to each owner, remove the line.")
        return amount

    return read


def _users(text: str) -> str:
    if not (condition := among_users(text)):
        raise UserError("it lists nobody", fix="Name some users, or remove the line.")
    return condition


def _one_of(*words: str, also: tuple[str, ...] = ()) -> Callable[[str], str]:
    def read(text: str) -> str:
        if (word := text.strip('"').lower()) not in (*words, *also):
            raise UserError(f"it can only be {' or '.join(words)} here, but is {excerpt(text)}", fix=_ONLY_TIGHTENS)
        return word

    return read


_READERS: dict[str, Callable[[str], Any]] = {
    "StartIdleTime": _seconds,
    "LockedIdleTime": _seconds,
    "WorkingHours": hours_expression,
    "AllowedUsers": _users,
    "RefusedUsers": _users,
    "MaxJobCpus": _amount(amounts.CORES),
    "MaxJobMemory": _amount(amounts.SIZE),
    "MaxJobDisk": _amount(amounts.SIZE),
    "MaxTransferRate": _amount(amounts.RATE),
    "MaxJobProcesses": _amount(amounts.PROCESSES),
    "MemoryReserve": _amount(amounts.SIZE),
    "MaxTemperature": _amount(amounts.CELSIUS),
    "NoHeatSensorCpuPercent": _amount(amounts.PERCENT),
    "MinBatteryPercent": _amount(amounts.PERCENT),
    "RunOnBattery": _one_of("false", also=("no", "off", "0")),
    "MinimumSandbox": _one_of("full", "reduced"),
}
_SPELLINGS = {name.lower(): name for name in _READERS}


def read_setting(name: str, text: str) -> Any:
    """Bytes, seconds and other numbers; hours and users as a ClassAd condition."""
    if name not in _READERS:
        meant = closest(name, _READERS, 0.85)
        fix = f"Did you mean {meant}?" if meant else f"{_ONLY_TIGHTENS} It takes {', '.join(_READERS)}."
        raise UserError(f"a group cannot set {excerpt(name)}", fix=fix)
    if not 0 < len(text) <= MOST_CHARACTERS:
        raise UserError(f"{name} is empty, or longer than {MOST_CHARACTERS:,} characters")
    if "$" in text:
        raise UserError(f"{name} holds a macro", fix="A group's policy takes plain values only.")
    if "#" in text:
        raise UserError(f"{name} has a comment after it", fix="A comment needs a line of its own.")
    try:
        return _READERS[name](text)
    except UserError as mistake:
        cause = name + mistake.cause[2:] if mistake.cause.startswith("it ") else f"{name}: {mistake.cause}"
        raise UserError(cause, fix=mistake.fix) from None


def parse_group_policy(text: str, file: str | None = None) -> dict[str, str]:
    """Each setting as it was written. One with no value is left to the owner."""
    if len(text) > MOST_CHARACTERS:
        raise UserError(f"a group's policy may have at most {MOST_CHARACTERS:,} characters", file=file)
    settings = {}
    for line, place in logical_lines(split_lines(text, file)):
        if (assignment := _ASSIGNMENT.fullmatch(line)) is None:
            raise place.error(f"{excerpt(line)} is not `Name = value`", "A group's policy takes plain settings only.")
        name, value = _SPELLINGS.get(assignment[1].lower(), assignment[1]), assignment[2]
        try:
            if value or name not in _READERS:
                read_setting(name, value)
        except UserError as mistake:
            raise place.error(mistake.cause, mistake.fix) from None
        settings[name] = value
    return {name: value for name, value in settings.items() if value}
