"""The rules for what becomes of a job: when it is tried again, held or removed, and who hears of it."""

import re

from idlepool.classad import ClassAd, Expr, parse
from idlepool.errors import UserError
from idlepool.formats.submit import values
from idlepool.formats.submit.file_rules import Attributes
from idlepool.formats.submit.job import Job
from idlepool.text import excerpt

DEFAULT_MEMORY_MIB = 128
_DEFAULT_RETRIES = 2
_MOST_MEMORY_STEPS = 100
_NOTIFICATIONS = ("NEVER", "ALWAYS", "COMPLETE", "ERROR")
"""In the order of their numbers in JobNotification."""
_LIMIT = re.compile(r"[a-z_]\w*(?:\.\w+)?(?::(?=[0-9.]*[1-9])[0-9]{0,9}\.?[0-9]{1,9})?", re.ASCII)


def retries(job: Job) -> Attributes:
    most = job.read("max_retries", values.natural)
    success = job.read("success_exit_code", values.integer)
    until = job.read("retry_until", _futility)
    leaves = job.read("on_exit_remove", values.test)
    if most is None and (success is not None or until is not None):
        most = _DEFAULT_RETRIES
    if most is not None:
        reasons = ["NumJobCompletions > JobMaxRetries", f"ExitCode =?= {success or 0}"]
        leaves = parse(" || ".join(reasons + [f"({each})" for each in (leaves, until) if each is not None]))
    return {
        "JobMaxRetries": most,
        "JobSuccessExitCode": success,
        "NumJobCompletions": None if most is None else 0,
        "OnExitRemove": leaves,
    }


def _futility(text: str) -> object:
    """A bare number is the exit code after which another try is of no use."""
    value = values.condition(text)
    return f"ExitCode =?= {value}" if isinstance(value, int) else values.test(text)


def memory(job: Job) -> Attributes:
    asked = job.read("request_memory", _memory_size)
    first = asked or DEFAULT_MEMORY_MIB
    if job.text("retry_request_memory"):
        further = job.read("retry_request_memory", lambda text: _listed_sizes(text, first))
        for other in ("retry_request_memory_increase", "retry_request_memory_max"):
            if job.text(other):
                job.findings.warn(job.place(other), f"`{other}` has no effect beside retry_request_memory")
    else:
        further = _rising_sizes(job, first)
    return {"RequestMemory": first, "RequestMemoryIsDefault": None if asked else True, "RetryRequestMemory": further}


def _memory_size(text: str) -> Expr | int | None:
    return values.size(text, values.MIB) or None


def _larger(size: Expr | int | None, last: Expr | int) -> int:
    """A size in MiB to follow `last`, which an expression knows as RequestMemory."""
    value = size.evaluate(ClassAd({"RequestMemory": last}), None) if isinstance(size, Expr) else size
    if isinstance(value, bool) or not isinstance(value, int | float) or not value < 2**53:
        raise UserError("cannot work out the size", fix="Write one such as 4GB, or RequestMemory * 2.")
    if isinstance(last, int) and value < last + 1:
        fix = "Each size must be larger than the one before; a bare number is in MiB."
        raise UserError(f"{value:,.0f} MiB is no more than the {last:,} MiB before it", fix=fix)
    return int(value)


def _listed_sizes(text: str, last: Expr | int) -> list[int]:
    sizes = []
    for part in re.split(r",(?![^(]*\))", values.unquoted(text), maxsplit=_MOST_MEMORY_STEPS):
        last = _larger(_memory_size(part.strip()), last)
        sizes.append(last)
    return sizes


def _rising_sizes(job: Job, first: Expr | int) -> list[int] | None:
    most = job.read("retry_request_memory_max", lambda text: _larger(_memory_size(text), first))

    def steps(text: str) -> list[int]:
        if most is None:
            raise UserError("nothing says where to stop", fix="Add `retry_request_memory_max = SIZE`.")
        if not isinstance(first, int):
            raise UserError("request_memory is an expression", fix="List the sizes in retry_request_memory.")
        step, sizes = _memory_size(text), [first]
        while sizes[-1] < most:
            if len(sizes) > _MOST_MEMORY_STEPS:
                cause = f"it takes more than {_MOST_MEMORY_STEPS} tries to reach {most:,} MiB"
                raise UserError(cause, fix="Take larger steps; a bare number is in MiB.")
            sizes.append(min(most, _larger(sizes[-1] + step if isinstance(step, int) else step, sizes[-1])))
        return sizes[1:]

    return job.read("retry_request_memory_increase", steps) or ([most] if most else None)


def notification(text: str) -> int:
    return _NOTIFICATIONS.index(values.choice(text, _NOTIFICATIONS, no="NEVER"))


def concurrency_limits(text: str) -> str:
    limits = re.findall(r"[^\s,]+", re.sub(r" ?: ?", ":", values.unquoted(text).lower()))
    for limit in limits:
        if not _LIMIT.fullmatch(limit):
            fix = "Write names, each with an optional count, as in `matlab, database:2`."
            raise UserError(f"{excerpt(limit)} is not a limit", fix=fix)
    return ",".join(sorted(limits))


def duration(text: str) -> Expr | int | None:
    try:
        return values.count(text)
    except UserError as mistake:
        raise UserError(mistake.cause, fix="Write it in seconds, as in 7200 or 2 * 3600.") from None


def reason(text: str) -> Expr | str:
    """A sentence in double quotes, or an expression that makes one."""
    value = values.expression(text)
    if isinstance(value, int):
        raise UserError(f"{excerpt(text)} is not text", fix="Text needs double quotes.")
    return value
