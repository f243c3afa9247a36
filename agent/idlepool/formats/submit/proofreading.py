"""Finds the lines that do not do what their writer meant. Any name may be a macro, so a slip is a name never used."""

import re

from idlepool.formats.macros import Macro, MacroTable, Trace
from idlepool.formats.submit.commands import BY_SPELLING, COMMANDS, SINGULAR_INPUT, Command, Standing, nearest
from idlepool.formats.submit.findings import Findings
from idlepool.formats.submit.queue_statement import Queue

_MOST_UNUSED_NAMES = 200
_TRAILING_COMMENT = re.compile(r"\s#(?:\s|$)")


def look_for_misspelt_executable(queue: Queue, table: MacroTable) -> None:
    if _is_set(COMMANDS["executable"], queue, table) or _is_set(COMMANDS["shell"], queue, table):
        return
    for macro in list(table)[:_MOST_UNUSED_NAMES]:
        if macro.name.lower() not in BY_SPELLING and nearest(macro.name) is COMMANDS["executable"]:
            raise macro.place.error(f"`{macro.name}` is not a command", "Did you mean `executable`?")


def proofread(queues: list[tuple[Queue, MacroTable]], trace: Trace, findings: Findings) -> None:
    for name, place in trace.undefined.items():
        if place.line is not None:
            findings.warn(place, f"$({name}) is not defined, so it stands for nothing")
    seen: set[Macro] = set()
    unused = 0
    for queue, table in queues:
        for macro in table:
            if macro.place.line is None or macro in seen:
                continue
            seen.add(macro)
            key = macro.name.lower()
            if key in trace.used:
                _look_at_used(macro, findings)
            elif macro.text and (unused := unused + 1) <= _MOST_UNUSED_NAMES:
                _look_at_unused(macro, queue, table, findings)


def _is_set(command: Command, queue: Queue, table: MacroTable) -> bool:
    variables = [name.lower() for name in queue.names]
    return any(spelling in table or spelling in variables for spelling in command.spellings())


def _look_at_used(macro: Macro, findings: Findings) -> None:
    if macro.name.lower() == SINGULAR_INPUT:
        findings.warn(macro.place, f"`{macro.name}` is taken as `transfer_input_files`", "Add the s.")
    if _TRAILING_COMMENT.search(macro.text) and macro.name.lower() != "shell":
        cause = f"the # and what follows it are part of the value of `{macro.name}`"
        findings.warn(macro.place, cause, "A comment needs a line of its own.")


def _look_at_unused(macro: Macro, queue: Queue, table: MacroTable, findings: Findings) -> None:
    key, place = macro.name.lower(), macro.place
    if key in BY_SPELLING:
        findings.warn(place, f"`{macro.name}` has no effect, since another line sets {BY_SPELLING[key].name} too")
        return
    cause = f"`{macro.name}` is not a command, and nothing uses it as a macro"
    meant = nearest(key)
    if meant and meant.standing is not Standing.NO_EFFECT and not _is_set(meant, queue, table):
        findings.refuse(place, cause, f"Did you mean `{meant.name}`? If not, remove the line.")
    elif key.startswith("request_"):
        fix = "A job may request cpus, memory, disk and gpus."
        findings.refuse(place, f"`{macro.name}` asks for a kind of resource that is not supported", fix)
    else:
        findings.warn(place, cause, f"Did you mean `{meant.name}`?" if meant else "")
