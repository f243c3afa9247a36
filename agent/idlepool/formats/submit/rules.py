"""Rules turn commands into job attributes. Each runs once, and again for each job only if what it read varies."""

import re
from collections.abc import Callable
from functools import cache, partial

from idlepool.classad import Expr, parse
from idlepool.errors import UserError
from idlepool.formats.arguments import join_arguments, join_environment
from idlepool.formats.macros import Macro
from idlepool.formats.submit import (
    checkpoint_rules,
    client_rules,
    file_rules,
    gangs,
    mpi_rules,
    policy_rules,
    software_rules,
    standard_rules,
    stream_rules,
    values,
)
from idlepool.formats.submit.columns import ColumnRule, read_later
from idlepool.formats.submit.commands import COMMANDS, Command, Standing
from idlepool.formats.submit.file_rules import Attributes, Rule
from idlepool.formats.submit.job import Job
from idlepool.formats.submit.slips import slips_in
from idlepool.formats.submit.universes import universe_of
from idlepool.formats.systems import THIS_SYSTEM, WINDOWS
from idlepool.text import excerpt

_IDLE, _HELD = 1, 5
_SUBMITTED_ON_HOLD = 15
_ATTRIBUTE_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_OF_THIS_WINDOWS = re.compile(
    r"=.*|PATH(EXT)?|COMSPEC|SYSTEM(ROOT|DRIVE)|WINDIR|TE?MP|USERPROFILE|HOME(DRIVE|PATH)|(LOCAL)?APPDATA|OS"
    r"|(COMMON)?PROGRAM(FILES.*|W6432|DATA)|PSMODULEPATH|COMPUTERNAME|PROCESSOR_.*|NUMBER_OF_PROCESSORS"
)
"""They describe the submitter's machine and would mislead a job on another, so `getenv` copies them only by name."""
_RESERVED_ATTRIBUTES = {
    "clusterid": "The pool numbers clusters.",
    "procid": "The pool numbers jobs.",
    "jobstatus": "Write `hold = true` to submit a job on hold.",
    "gangsize": "Write `machine_count = ...`.",
    "minhosts": "Write `machine_count = ...`.",
    "maxhosts": "Write `machine_count = ...`.",
    "args": "Write `arguments = ...`.",
    "env": "Write `environment = ...`.",
}
_AMOUNTS = (
    "undefined", "cpus", "memory", "disk", "gpus", "totalcpus", "totalmemory", "imagesize", "memoryusage", "diskusage",
    "requestcpus", "requestmemory", "requestdisk", "requestgpus",
)  # fmt: skip


def rules_for(job: Job) -> list[Rule]:
    """What rules out the whole job comes first, so that it is what the user hears of."""
    commands = [COMMANDS[name] for name in job.macros if name in COMMANDS]
    return [
        lambda job: {"JobUniverse": universe_of(job)},
        *(partial(_not_carried_out, command) for command in commands if command.standing is not Standing.WORKS),
        *_RULES,
        *client_rules.rules(job, _environment),
        *gangs.rules(job),
        *(partial(_request_in_words, command.name) for command in commands if command.name.startswith("request_")),
        *(_custom_attribute(macro) for key, macro in job.macros.items() if key not in COMMANDS),
    ]


def _not_carried_out(command: Command, job: Job) -> Attributes:
    text = job.text(command.name)
    word = values.unquoted(text).lower()
    if not word or word in command.met_by:
        return {}
    if command.standing is Standing.UNSUPPORTED:
        job.findings.refuse(job.place(command.name), f"`{command.name}` is not supported", command.instead)
    else:
        job.findings.warn(job.place(command.name), f"`{command.name}` has no effect in idlepool", command.instead)
    return {}


def _plain(command: str, reader: Callable[[str], object], default: object = None) -> Rule:
    attribute = COMMANDS[command].attribute

    def rule(job: Job) -> Attributes:
        value = job.read(command, reader)
        return {attribute: default if value is None else value}

    return ColumnRule(rule, lambda job: read_later(job, command, cache(reader)))


def _request_in_words(command: str, job: Job) -> Attributes:
    """`request_memory = lots` is an expression, but one that no machine would ever meet."""
    word = job.text(command)
    if _ATTRIBUTE_NAME.fullmatch(word) and word.lower() not in _AMOUNTS and f"my.{word.lower()}" not in job.macros:
        fix = f"Write a number, or $({word}) if this is a macro."
        raise job.blame(command, word, UserError(f"cannot understand {excerpt(word)}", fix=fix))
    return {}


def _machine_expression(command: str, default: object) -> Rule:
    attribute = COMMANDS[command].attribute

    def rule(job: Job) -> Attributes:
        value = job.read(command, values.condition)
        if isinstance(value, Expr):
            for name, cause, fix in slips_in(job.text(command)):
                if f"my.{name.lower()}" not in job.macros and not job.findings.is_advertised(name):
                    job.findings.refuse(job.place(command), cause, fix)
        return {attribute: default if value is None else value}

    return rule


def _arguments(job: Job) -> Attributes:
    if shell := job.text("shell"):
        return {"Arguments": join_arguments(["-c", shell])}
    return {"Arguments": job.read("arguments", values.arguments) or ""}


def _later_arguments(job: Job) -> list[str] | None:
    return None if "shell" in job.macros else read_later(job, "arguments", values.arguments)


def _environment(job: Job) -> Attributes:
    copied = job.read("getenv", lambda text: values.chosen_variables(text, job.environ)) or {}
    if THIS_SYSTEM == WINDOWS:
        named = re.findall(r"[^\s,;]+", values.unquoted(job.text("getenv")).upper())
        copied = {
            name: value for name, value in copied.items() if name in named or not _OF_THIS_WINDOWS.fullmatch(name)
        }
    for name, value in list(copied.items()):
        if not values.is_text(name + value) or not name or "=" in name:
            job.findings.warn(job.place("getenv"), f"the variable {excerpt(name)} cannot be written in a job; left out")
            del copied[name]
    return {"Environment": join_environment(copied | (job.read("environment", values.environment) or {}))}


def _status(job: Job) -> Attributes:
    if job.read("hold", values.boolean):
        return {"JobStatus": _HELD, "HoldReason": "submitted on hold", "HoldReasonCode": _SUBMITTED_ON_HOLD}
    return {"JobStatus": _IDLE, "HoldReason": None, "HoldReasonCode": None}


def _custom_attribute(macro: Macro) -> Rule:
    name, key = macro.name[len("my.") :], macro.name.lower()
    if not _ATTRIBUTE_NAME.fullmatch(name):
        raise macro.place.error(f"{excerpt(name)} cannot name an attribute", "Use letters, digits and underscores.")
    if name.lower() in _RESERVED_ATTRIBUTES:
        raise macro.place.error(f"the attribute {name} cannot be set directly", _RESERVED_ATTRIBUTES[name.lower()])
    name = next((own for own in _OTHER_ATTRIBUTES if own.lower() == name.lower()), name)

    def rule(job: Job) -> Attributes:
        value = job.read(key, values.expression)
        if key == "my.singularityimage" and value:
            cause = "`+SingularityImage` is not supported"
            job.findings.refuse(macro.place, cause, "Write `container_image = docker://NAME`, or name an OCI archive.")
        return {name: parse("undefined") if value is None else value}

    if key == "my.singularityimage":
        return rule
    return ColumnRule(rule, lambda job: read_later(job, key, values.expression))


_OTHER_ATTRIBUTES = ("ImageSize", "HoldReason", "HoldReasonCode", "RetryRequestMemory", "NumJobCompletions")
"""Those that the rules set without a command, and that a custom attribute replaces whatever its letter case."""
_RULES: list[Rule] = [
    lambda job: {"Iwd": file_rules.initial_folder(job)},
    file_rules.manner,
    file_rules.urls,
    file_rules.inputs,
    stream_rules.stream("output", "Out"),
    stream_rules.stream("error", "Err"),
    stream_rules.user_log,
    file_rules.outputs,
    ColumnRule(_arguments, _later_arguments),
    _environment,
    _plain("request_cpus", lambda text: values.count(text) or None, 1),
    policy_rules.memory,
    _plain("request_gpus", values.count),
    software_rules.environment,
    software_rules.image,
    mpi_rules.narrowing(standard_rules.narrowing(_machine_expression("requirements", True))),
    _machine_expression("rank", 0.0),
    _plain("priority", values.integer, 0),
    _plain("batch_name", values.unquoted),
    _plain("kill_sig", values.signal_name),
    _plain("job_max_vacate_time", values.count),
    checkpoint_rules.checkpoints,
    _plain("expected_run_time", lambda text: checkpoint_rules.seconds(text) or None),
    policy_rules.retries,
    *(_plain(name, values.test) for name in ("on_exit_hold", "leave_in_queue")),
    *(_plain(f"periodic_{verb}", values.test) for verb in ("hold", "release", "remove", "vacate")),
    *(_plain(name, policy_rules.reason) for name in COMMANDS if name.endswith("_reason")),
    *(_plain(name, values.condition) for name in COMMANDS if name.endswith("_subcode")),
    _plain("allowed_execute_duration", policy_rules.duration),
    _plain("allowed_job_duration", policy_rules.duration),
    _plain("nice_user", values.boolean),
    _plain("concurrency_limits", lambda text: policy_rules.concurrency_limits(text) or None),
    lambda job: {"JobNotification": job.read("notification", policy_rules.notification)},
    _status,
]
