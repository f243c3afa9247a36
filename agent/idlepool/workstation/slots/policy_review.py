"""Finds what parses but cannot be what the owner meant. A sure mistake is raised; a likely one is a warning."""

import re
from collections.abc import Iterator, Mapping

from idlepool.classad import ClassAd, Expr
from idlepool.classad.analysis import FUNCTION_NAMES, functions_called, references
from idlepool.errors import UserError
from idlepool.formats.config import Config
from idlepool.formats.macros import Macro, MacroTable
from idlepool.text import closest, excerpt
from idlepool.workstation.slots import policy_names as names
from idlepool.workstation.slots.policy_templates import BUILT_IN_MACROS
from idlepool.workstation.slots.policy_values import Reading

_SURELY_MEANT = 0.8
_PERHAPS_MEANT = 0.7
_KNOWN_ATTRIBUTES = frozenset(map(str.lower, (*names.MACHINE_ATTRIBUTES, *names.JOB_ATTRIBUTES)))
_SETTABLE = frozenset(map(str.lower, names.SETTABLE))
_SPELLING_TARGETS = tuple(name for name in names.SETTABLE if name != "CpuBusy")
"""Old files have helpers of their own with names close to CpuBusy."""
_HTCONDOR_LOOKALIKES = frozenset(map(str.lower, ("STARTD", "STARTER", "STARTD_JOB_ATTRS", *BUILT_IN_MACROS)))
_HTCONDOR_SUFFIXES = ("_vm", "_pvm", "_standard")
_FIXES = {
    "cpubusyvalue": "Here CpuBusyTime is already the seconds for which CpuBusy has been true, or 0. Use it alone.",
    **dict.fromkeys(("yes", "on", "always"), "Write True."),
    **dict.fromkeys(("no", "off", "never"), "Write False."),
}


def review_assignments(config: Config, used: set[str], shipped: MacroTable) -> Iterator[UserError]:
    """Lines that have no effect: misspelt, never used, or overridden further down."""
    latest: dict[str, Macro] = {}
    same = {synonym.lower(): name.lower() for name, synonym in names.SYNONYMS}
    plain = {name.lower() for name in (*names.NUMBERS, *names.OPTIONS, *names.DURATIONS)}
    for macro in config.written:
        key = same.get(macro.name.lower(), macro.name.lower())
        earlier, latest[key] = latest.get(key), macro
        if earlier is None or earlier.place.file != macro.place.file or earlier.text == macro.text:
            continue
        if key in plain or (earlier.name.lower() != macro.name.lower() and earlier.text not in macro.text):
            yield earlier.place.error(f"this {earlier.name} gives way to the {macro.name} on line {macro.place.line}")
    for key, macro in latest.items():
        if macro != config.table.get(macro.name) and key in _SETTABLE:
            yield macro.place.error(f"this {macro.name} gives way to a `use` line further down")
        elif key not in used and not ((default := shipped.get(key)) and default.text == macro.text):
            yield _unused(macro)


def _unused(macro: Macro) -> UserError:
    key = macro.name.lower()
    if key in _SETTABLE or key in _HTCONDOR_LOOKALIKES or key.endswith(_HTCONDOR_SUFFIXES) or key.startswith("uwcs_"):
        return macro.place.error(f"{macro.name} has no effect: no expression uses it")
    meant = closest(macro.name, _SPELLING_TARGETS, _SURELY_MEANT)
    # An old file's `WorkHours = (ClockMin > 480)` is a helper, since no plain setting takes a comparison.
    if meant and not (meant in names.OPTIONS and re.search("[<>=]", macro.text)):
        raise macro.place.error(f"there is no setting named {macro.name}", f"Did you mean {meant}?")
    meant = closest(macro.name, _SPELLING_TARGETS, _PERHAPS_MEANT)
    cause = f"{macro.name} has no effect: it is not a setting, and no expression uses it"
    return macro.place.error(cause, f"Did you mean {meant}?" if meant else "")


def review_expressions(
    expressions: Mapping[str, tuple[Expr, Reading]], attributes: ClassAd, config: Config, used: set[str]
) -> Iterator[UserError]:
    for name, (expression, reading) in expressions.items():
        for function in sorted(functions_called(expression)):
            if function.lower() not in map(str.lower, FUNCTION_NAMES):
                meant = closest(function, list(FUNCTION_NAMES), _PERHAPS_MEANT)
                cause = f"there is no function named {function}()"
                raise reading.place_of(function).error(cause, f"Did you mean {meant}()?" if meant else "")
        for word in sorted(_names_read(expression)):
            from_template = word == "CpuBusyValue" and not reading.part_with(word)
            if word not in attributes and word.lower() not in _KNOWN_ATTRIBUTES and not from_template:
                yield _unknown_attribute(word, reading, attributes, config, used)
        if reading.macro in reading.parts and _depends_on_itself(name, attributes):
            fix = f"To build on its earlier value, write $({name})."
            raise reading.place.error(f"{name} depends on itself", fix)
        if name in names.CONDITIONS + names.VARIANTS and isinstance(attributes[name], str):
            cause = f"{name} is the text {excerpt(reading.text)}, which is neither true nor false"
            yield reading.place.error(cause, "Remove the quotation marks.")


def _unknown_attribute(word: str, reading: Reading, attributes: ClassAd, config: Config, used: set[str]) -> UserError:
    place, key = reading.place_of(word), word.lower()
    if key in _FIXES:
        raise place.error(f"there is no attribute named {word}", _FIXES[key])
    if word in config.table:
        mistake = place.error(f"{word} is a macro, not an attribute", f"Write $({word}), or list it in STARTD_ATTRS.")
        # A macro that is also used as one may share its name with a job's attribute: `Project == $(Project)`.
        if key in _SETTABLE or key not in used:
            raise mistake
        return mistake
    if meant := closest(word, (*names.PRESENCE_ATTRIBUTES, *names.TIME_ATTRIBUTES, *names.CONDITIONS), 0.85):
        fix = f"Did you mean {meant}? If it is a job's attribute, write TARGET.{word}."
        raise place.error(f"there is no attribute named {word}", fix)
    meant = closest(word, (*names.MACHINE_ATTRIBUTES, *names.JOB_ATTRIBUTES, *attributes), _PERHAPS_MEANT)
    fix = f"Did you mean {meant}?" if meant else f"If a job does, write TARGET.{word}."
    return place.error(f"{word} is no attribute of this machine, so it is undefined unless a job sets it", fix)


def _names_read(expression: object) -> set[str]:
    """The names that an attribute's definition looks for in the machine ad."""
    return (
        {name for scope, name in references(expression) if scope != "target"} if isinstance(expression, Expr) else set()
    )


def _depends_on_itself(name: str, attributes: ClassAd) -> bool:
    reached: set[str] = set()
    pending = [name]
    while pending:
        fresh = {word.lower() for word in _names_read(attributes.get(pending.pop()))} - reached
        reached |= fresh
        pending += fresh
    return name.lower() in reached
