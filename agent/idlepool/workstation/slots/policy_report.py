"""A policy as people and scripts read it: what it comes to, and what it would say in a given situation."""

import json
import math
from pathlib import Path

from idlepool.classad import UNDEFINED, ClassAd, ClassAdSyntaxError
from idlepool.errors import UserError
from idlepool.formats.macros import read_file_text
from idlepool.workstation.slots import policy_names as names
from idlepool.workstation.slots.policy import Policy


def settings(policy: Policy) -> dict[str, object]:
    """Everything in force, with macros expanded."""
    shown = (*names.KNOBS, *names.VARIANTS, *policy.advertised)
    return {
        **{name: int(number) if number.is_integer() else number for name, number in policy.numbers.items()},
        **policy.options,
        "MinimumSandbox": policy.minimum_sandbox.value,
        "UseInputTripwire": policy.tripwire,
        "WatchTerminals": policy.watch_terminals,
        **{name: str(policy.expressions[name]) for name in shown if name in policy.expressions},
    }


def summary(policy: Policy) -> dict[str, object]:
    return {
        "settings": settings(policy),
        "dedicated": policy.dedicated,
        "sources": [str(path) for path in policy.sources],
        "warnings": list(policy.warnings),
    }


def what_if(policy: Policy, machine_file: Path, job_file: Path | None, now: float) -> dict[str, object]:
    """Each knob's ClassAd value. Attributes that the files leave out are undefined."""
    machine = _read_ad(machine_file, policy.attributes)
    job = _read_ad(job_file, None) if job_file else None
    return {knob: _plain(policy.value(knob, machine, job, now)) for knob in names.KNOBS}


def _read_ad(path: Path, parent: ClassAd | None) -> ClassAd:
    """One ad, or a list of one as `status --json` and `q --json` print it."""
    try:
        data = json.loads(read_file_text(path))
        return ClassAd.from_json(data[0] if isinstance(data, list) and len(data) == 1 else data, parent)
    except json.JSONDecodeError as fault:
        raise UserError(f"this is not JSON: {fault.msg}", file=path, line=fault.lineno) from None
    except ClassAdSyntaxError as fault:
        raise UserError(str(fault), file=path) from None
    except (RecursionError, ValueError):
        raise UserError("the JSON is nested too deeply, or has a number that is too long", file=path) from None


def _plain(value: object) -> object:
    if isinstance(value, int | float) and math.isfinite(value):
        return value
    return "undefined" if value is UNDEFINED else "error"
