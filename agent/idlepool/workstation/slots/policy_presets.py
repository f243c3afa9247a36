"""Choosing a preset. It is one `use PRESET` line at the top of the owner's file, whose own lines go on top of it."""

import re
from itertools import count
from pathlib import Path

from idlepool import durable
from idlepool.errors import UserError
from idlepool.formats.macros import MacroTable
from idlepool.workstation.slots import policy_names as names
from idlepool.workstation.slots.policy_file import default_config, owners_path, read_config
from idlepool.workstation.slots.policy_shipped import DEFAULT_PRESET, TITLES, preset_file, preset_text
from idlepool.workstation.slots.policy_text import PolicyText, starter_text

_USE_LINE = re.compile(r"\s*use\s+preset\s*:\s*([\w-]+)\s*", re.IGNORECASE)
_DECIDING = ("START", "SUSPEND", "VACATE")


def preset_names() -> tuple[str, ...]:
    return tuple(TITLES)


def preset_title(name: str) -> str:
    return TITLES[preset_file(name).stem]


def preset_summary(name: str) -> str:
    """A preset's first line says in one sentence what it does."""
    return preset_text(name).partition("\n")[0].lstrip("# ")


def preset_in_use(policy_file: Path) -> str | None:
    """None if the file cannot be read, or has replaced the START, SUSPEND or VACATE of its preset."""
    try:
        name = _named_in(PolicyText(policy_file))
        own, preset = read_config(owners_path(policy_file)).table, _table_of(name)
    except UserError:
        return None
    return name if all(_text(preset, knob) in _text(own, knob) for knob in _DECIDING) else None


def create_if_absent(policy_file: Path) -> None:
    if not owners_path(policy_file):
        PolicyText(policy_file).save()


def use_preset(name: str, policy_file: Path) -> tuple[str, ...]:
    """Only lines that repeat the earlier preset change. Returns what the owner should be told."""
    name = preset_file(name).stem
    document = PolicyText(policy_file)
    earlier = _named_in(document)
    is_copy = earlier != DEFAULT_PRESET and not any(map(_USE_LINE.fullmatch, document.lines))
    before, after, desktop = _table_of(earlier), _table_of(name), _table_of(DEFAULT_PRESET)
    plain = set(map(str.lower, names.PLAIN))
    for macro in reversed(document.own_assignments()):
        is_repeat = macro.text == _text(before, macro.name) and (is_copy or macro.text != _text(after, macro.name))
        if is_repeat and macro.name.lower() in plain:
            document.replace(macro, after.value(macro.name) or "")
        elif is_repeat:
            document.comment_out(macro)
    # The heading and the `use` line of a copied preset would go on speaking for it.
    stale = {f"# {preset_summary(earlier)}", *re.findall(r"(?m)^use .*", preset_text(earlier))} if is_copy else set()
    document.lines = [line for line in document.lines if not (_USE_LINE.fullmatch(line) or line.strip() in stale)]
    if name != DEFAULT_PRESET:
        document.lines.insert(0, f"use PRESET : {name}{document.ending}")
    document.save()
    own = read_config(policy_file).table
    chosen = [each for each in (*names.PLAIN, *names.CONDITIONS) if _text(after, each) != _text(desktop, each)]
    return tuple(
        f"Your own {each} stays in force, in place of the preset's."
        for each in dict.fromkeys((*chosen, *_DECIDING))
        if (own.value(each) != after.value(each) if each in names.PLAIN else _text(after, each) not in _text(own, each))
    )


def set_aside(policy_file: Path) -> Path | None:
    """Starts the file afresh, and returns where the old one is kept. No earlier backup is overwritten."""
    if not policy_file.exists():
        return None
    candidates = (policy_file.with_name(f"{policy_file.name}.{number}.bak") for number in count(1))
    backup = next(path for path in candidates if not path.exists())
    durable.write_file(backup, policy_file.read_bytes())
    PolicyText(policy_file, starter_text()).save()
    return backup


def _named_in(document: PolicyText) -> str:
    """The preset that the file uses, or that it is a copy of."""
    if used := [match[1].lower() for line in document.lines if (match := _USE_LINE.fullmatch(line))]:
        return used[-1] if used[-1] in TITLES else DEFAULT_PRESET
    heading = "".join(document.lines[:1]).strip("# \r\n")
    return next((name for name in TITLES if preset_summary(name) == heading), DEFAULT_PRESET)


def _table_of(name: str) -> MacroTable:
    config = default_config({})
    config.read_text(f"use PRESET : {name}", name)
    return config.table


def _text(table: MacroTable, name: str) -> str:
    macro = table.get(name)
    return macro.text if macro else ""
