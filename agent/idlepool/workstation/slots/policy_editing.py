"""Reads and changes the plain settings of an owner's policy file, for the window and the command line."""

from collections.abc import Mapping
from pathlib import Path

from idlepool.errors import UserError
from idlepool.formats.macros import Trace
from idlepool.formats.policy_amounts import constant
from idlepool.text import closest, excerpt, parse_duration
from idlepool.workstation.slots import policy_names as names
from idlepool.workstation.slots.policy_file import owners_path, read_config
from idlepool.workstation.slots.policy_text import PolicyText

_IN_EXPRESSIONS = tuple(name for name in names.PLAIN if name not in names.OPTIONS)
_WAITS = ("StartIdleTime", "LockedIdleTime")
"""SUSPEND reads them too, but it is in START that they do what their names say."""


def plain_settings(policy_file: Path) -> dict[str, str]:
    """Each plain setting as the owner would type it, with macros expanded. Times are in seconds."""
    table = read_config(owners_path(policy_file)).table
    texts = {name: table.value(name) or "" for name in names.PLAIN}
    numbers = {name: constant(texts[name]) for name in _IN_EXPRESSIONS}
    return texts | {name: f"{number:.12g}" for name, number in numbers.items() if number is not None}


def change_settings(policy_file: Path, changes: Mapping[str, str]) -> tuple[str, ...]:
    """Returns what the owner should be told. If the result would not load, raises UserError and changes nothing."""
    wanted = {setting_named(name): value for name, value in changes.items()}
    document = PolicyText(policy_file)
    for name, value in wanted.items():
        text = _as_written(name, value)
        own = [macro for macro in document.own_assignments() if macro.name.lower() == name.lower()]
        if own:
            document.replace(own[-1], text)
        in_force = document.config().table.get(name)
        if not own or in_force is None or in_force.text != text:  # An include further down may override it.
            document.append(name, text)
    policy = document.save()
    read_by_start = Trace()
    read_config(policy_file).table.value("START", read_by_start)
    idle = [
        name
        for name in wanted
        if (name.lower() not in read_by_start.used if name in _WAITS else name in names.NUMBERS.keys() - policy.numbers)
    ]
    return (
        *(f"{name} is saved, but has no effect: the expressions in force leave it out." for name in idle),
        *(each for each in policy.warnings if any(name in each for name in wanted if name not in idle)),
    )


def setting_named(name: str) -> str:
    """The usual spelling of a plain setting's name."""
    if spelling := closest(name, names.PLAIN, 1):
        return spelling
    meant = closest(name, names.PLAIN, 0.7)
    fix = f"Did you mean {meant}?" if meant else "For an expression, use `idlepool policy edit`."
    raise UserError(f"there is no plain setting named {excerpt(name)}", fix=fix)


def _as_written(name: str, value: str) -> str:
    """The text of a line that stands for `value` and for nothing else."""
    text = value.replace("\xa0", " ").strip()
    if not text.isprintable():
        raise UserError(f"{name} must be one line of plain text, but is {excerpt(text)}")
    if text.endswith("\\"):  # It would join the next line to this one.
        if name not in names.FOLDER_LISTS:
            raise UserError(f"{name} cannot end in a backslash")
        text = text.rstrip("\\") + "/"
    if names.NUMBERS.get(name) == "percent":
        text = text.removesuffix("%").rstrip()
    elif name in _IN_EXPRESSIONS and text[:1].isdigit() and text[-1].isalpha():
        text = f"{parse_duration(text):.12g}"
    return text.replace("$", "$(DOLLAR)")
