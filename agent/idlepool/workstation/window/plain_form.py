"""The plain settings in an owner's units, and back in the policy's."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from idlepool.errors import UserError

KEEP_AWAKE = "KeepAwake"
_GB = 1024
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]+)?"


class Field(NamedTuple):
    setting: str
    label: str
    hint: str
    unit: int = 0
    """How many of the policy's units make one of the owner's; 0 for text."""
    is_cap: bool = False
    suffixes: tuple[str, ...] = ()


FIELDS = (
    Field("StartIdleTime", "Start jobs after", "minutes away", 60, suffixes=("m", "min", "minute", "minutes")),
    Field("WorkingHours", "No jobs during", "such as Mon-Fri 08:00-18:00"),
    Field("MaxJobCpus", "Cores to lend", "cores; empty for no limit", 1, is_cap=True, suffixes=("core", "cores")),
    Field(
        "MaxJobMemory",
        "Memory to lend",
        "GB; empty for no limit",
        _GB,
        is_cap=True,
        suffixes=("g", "gb", "gib"),
    ),
)


def form_of(settings: Mapping[str, str]) -> dict[str, str]:
    """What is not a plain number, such as an owner's own expression, is shown as it stands."""
    form = {KEEP_AWAKE: str(settings.get(KEEP_AWAKE, "").lower() in ("true", "yes", "1"))}
    for field in FIELDS:
        text = settings.get(field.setting, "")
        if field.unit and (found := re.fullmatch(rf"({_NUMBER}) ?(mi?b|gi?b?)?", text.lower())):
            amount = float(found[1]) / (1 if (found[2] or "").startswith("g") else field.unit)
            text = "" if field.is_cap and not amount else f"{amount:.2f}".rstrip("0").rstrip(".")
        form[field.setting] = text
    return form


def changes_of(shown: Mapping[str, str], typed: Mapping[str, str]) -> dict[str, str]:
    """Only what the owner changed, so that the rest of the file stays as they wrote it."""
    changes = {
        field.setting: _value(field, text)
        for field in FIELDS
        if (text := " ".join(typed[field.setting].split())) != " ".join(shown[field.setting].split())
    }
    if typed[KEEP_AWAKE] != shown[KEEP_AWAKE]:
        changes[KEEP_AWAKE] = typed[KEEP_AWAKE]
    return changes


def _value(field: Field, text: str) -> str:
    if not field.unit:
        return text
    if field.is_cap and not text:
        return ""
    # One or two digits after a comma are a decimal part; three could be thousands.
    spelled = re.sub(r",(?=[0-9]{1,2}(?![0-9]))", ".", text.lower())
    found = re.fullmatch(rf"({_NUMBER}) ?(?:{'|'.join(field.suffixes)})?", spelled)
    what = f"{'a whole' if field.unit == 1 else 'a'} number of {field.hint.partition(';')[0]}"
    if not found or (field.unit == 1 and not float(found[1]).is_integer()):
        raise UserError(f"“{text[:40]}” is not {what}.")
    amount = round(float(found[1]) * field.unit)
    if field.is_cap and not amount:
        raise UserError(f"“{text[:40]}” would lend nothing", fix="Pause instead, or leave it empty for no limit.")
    return f"{found[1]}GB" if field.unit == _GB else str(amount)
