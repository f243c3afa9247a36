"""Loads the owner's policy: HTCondor's built-in macros, then the shipped desktop policy, then the owner's file."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from idlepool.classad import ClassAd, ClassAdSyntaxError, Expr
from idlepool.classad.analysis import functions_called, reachable_names
from idlepool.errors import UserError
from idlepool.formats.config import Config, Template
from idlepool.formats.macros import MacroTable
from idlepool.home import Home
from idlepool.text import excerpt
from idlepool.workstation.sandbox.interface import Level
from idlepool.workstation.slots import policy_names as names
from idlepool.workstation.slots.policy import Policy
from idlepool.workstation.slots.policy_review import review_assignments, review_expressions
from idlepool.workstation.slots.policy_settings import read_settings, with_hours_and_users
from idlepool.workstation.slots.policy_shipped import DEFAULT_PRESET, TITLES, preset_file, preset_text
from idlepool.workstation.slots.policy_templates import BUILT_IN_MACROS, TEMPLATES, detected_macros
from idlepool.workstation.slots.policy_values import Values

_MAX_ASSIGNMENTS = 2000
_ATTRIBUTE_NAME = re.compile(r"(?!(?:true|false|undefined|error|is|isnt|my|target|parent)$)[a-z_]\w{0,99}", re.I | re.A)


def owners_file(home: Home) -> Path | None:
    return owners_path(home.policy_file)


def owners_path(path: Path) -> Path | None:
    """None if there is no such file. A broken link counts as a file, so that it is reported."""
    return path if os.path.lexists(path) else None


def load_policy(path: Path | None) -> Policy:
    """None gives the shipped desktop policy. A mistake raises UserError."""
    return _build(read_config(path))


def read_config(path: Path | None) -> Config:
    """The file's macros on top of the defaults, not yet checked."""
    config = default_config(os.environ)
    if path is not None:
        config.read_file(path)
    return config


def parse_policy(text: str) -> Policy:
    """As `load_policy`, with an empty environment."""
    config = default_config({})
    config.read_text(text, "policy")
    return _build(config)


def default_config(environment: Mapping[str, str]) -> Config:
    table = MacroTable(environment=environment)
    empty = dict.fromkeys((*names.ATTRIBUTE_LISTS, *names.HTCONDOR_CAPS), "")
    for name, text in (BUILT_IN_MACROS | detected_macros() | empty).items():
        table.define(name, text)
    presets = (Template("PRESET", name, preset_text(name)) for name in TITLES)
    config = Config(table, (*TEMPLATES, *presets), names.SYNONYMS)
    config.read_defaults(preset_text(DEFAULT_PRESET), str(preset_file(DEFAULT_PRESET)))
    return config


def _build(config: Config) -> Policy:
    if len(config.written) > _MAX_ASSIGNMENTS:
        raise config.written[_MAX_ASSIGNMENTS].place.error(f"a policy may have at most {_MAX_ASSIGNMENTS:,} settings")
    table, values, shipped = config.table, Values(config), default_config({}).table
    # Numbers come first, so that a bad one is reported as that, and not as a broken expression.
    numbers = {name: values.number(name, unit) for name, unit in names.NUMBERS.items()}
    values.used -= {name.lower() for name in numbers}
    for name in names.DURATIONS:
        values.check_duration(name)
    if not table.value("RANK"):
        table.define("RANK", "0")
    _derive_variants(table, shipped)

    warnings: list[UserError] = []
    advertised = _advertised(values, table, warnings)
    present = [name for name in (*names.EXPRESSIONS, *advertised) if name in names.KNOBS or table.value(name)]
    # Of PREEMPT and VACATE, the name that the owner wrote comes first, so that a mistake is reported under it.
    written = set(config.written)
    parsed = {name: values.expression(name) for name in sorted(present, key=lambda n: table.get(n) not in written)}
    try:
        expressions = with_hours_and_users({name: expression for name, (expression, _) in parsed.items()}, values)
    except ClassAdSyntaxError as fault:
        raise config.written[-1].place.error(f"with the hours and users added, a knob is too large: {fault}") from None
    settings = read_settings(values, warnings)
    attributes = ClassAd(expressions)
    minimum_sandbox = values.choice("MinimumSandbox", {level.value: level for level in Level}, "full, reduced or none")
    tripwire, watch_terminals = values.switch("UseInputTripwire"), values.switch("WatchTerminals")

    warnings += review_expressions(parsed, attributes, config, values.used)
    warnings += review_assignments(config, values.used, shipped)
    warnings += _surprises(table, shipped, numbers)
    return Policy(
        attributes=attributes,
        expressions=expressions,
        advertised=advertised,
        dedicated=not _reads_presence(expressions, attributes),
        minimum_sandbox=minimum_sandbox,
        tripwire=tripwire,
        watch_terminals=watch_terminals,
        settings=settings,
        options={name: table.value(name) or "" for name in names.OPTIONS},
        numbers={name: number for name, number in numbers.items() if name.lower() in values.used},
        sources=tuple(dict.fromkeys(config.reader.sources)),
        warnings=tuple(dict.fromkeys([*config.reader.warnings, *map(str, warnings)])),
    )


def _derive_variants(table: MacroTable, shipped: MacroTable) -> None:
    """The shipped WANT_SUSPEND and VACATE follow SUSPEND, so for a vanilla job they follow its variant."""

    def variant_of(knob: re.Match[str]) -> str:
        return knob[0] + names.VANILLA_SUFFIX if table.value(knob[0] + names.VANILLA_SUFFIX) else knob[0]

    for knob in ("WANT_SUSPEND", "VACATE"):
        macro, default, variant = table.get(knob), shipped.get(knob), knob + names.VANILLA_SUFFIX
        assert macro is not None and default is not None
        text = re.sub(r"\b(?:WANT_)?SUSPEND\b", variant_of, macro.text)
        if macro.text == default.text and text != macro.text and not table.value(variant):
            table.define(variant, text, macro.place)


def _advertised(values: Values, table: MacroTable, warnings: list[UserError]) -> tuple[str, ...]:
    advertised: dict[str, str] = {}
    for listing in map(values.read, names.ATTRIBUTE_LISTS):
        for name in listing.text.replace(",", " ").split():
            place = listing.place_of(name)
            if not _ATTRIBUTE_NAME.fullmatch(name):
                raise place.error(f"{excerpt(name)} cannot be an attribute's name", "List names alone on this line.")
            if name.lower() in map(str.lower, (*names.MACHINE_ATTRIBUTES, *names.RESERVED_ATTRIBUTES)):
                raise place.error(f"{name} is set by idlepool itself", f"Remove it from {listing.macro.name}.")
            if table.value(name):
                advertised.setdefault(name.lower(), name)
            else:
                warnings.append(place.error(f"{name} has no value, so it is not advertised"))
    return tuple(advertised.values())


def _reads_presence(expressions: Mapping[str, Expr], attributes: ClassAd) -> bool:
    deciding = {knob + suffix for knob in ("start", "suspend", "vacate") for suffix in ("", "_vanilla")}
    by_key = {name.lower(): expression for name, expression in expressions.items()}
    reached = deciding.union(reachable_names((by_key[key] for key in deciding & by_key.keys()), attributes))
    # There is no telling what eval() will read.
    opaque = any("eval" in map(str.lower, functions_called(by_key[key])) for key in reached & by_key.keys())
    return opaque or any(name.lower() in reached for name in names.PRESENCE_ATTRIBUTES)


def _surprises(table: MacroTable, shipped: MacroTable, numbers: Mapping[str, float]) -> Iterator[UserError]:
    busy, suspend, percent = (table.get(name) for name in ("CpuBusy", "SUSPEND", "MaxOwnerCpuPercent"))
    default_busy, default_suspend = shipped.get("CpuBusy"), shipped.get("SUSPEND")
    assert busy and suspend and percent and default_busy and default_suspend
    if busy.text != default_busy.text and default_suspend.text in suspend.text:
        cause = f"{busy.name} also decides when CpuBusyTime counts, and so when load suspends a job"
        yield busy.place.error(cause, "If it is only a helper, give it another name.")
    if (limit := numbers["MaxOwnerCpuPercent"]) < 1:
        cause = f"MaxOwnerCpuPercent is {limit:g} out of 100, so jobs will rarely or never start"
        yield percent.place.error(cause, "For 30%, write 30.")
