"""The script that Snakemake's generic cluster executor hands to a submit command, and what its job needs."""

import json
import os
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from idlepool.errors import UserError
from idlepool.formats import python_installs

_PROPERTIES = re.compile(r"(?m)^# properties = (\{.*\})\s*$")
_SUBMITTERS_CACHE = re.compile(r" --runtime-source-cache-path (?:'[^']*'|\S+)")
_READ_BY_THE_JOB = ("cd", "--snakefile", "--configfiles")
_DEFAULT_MEMORY_MIB = 1024


class JobScript(NamedTuple):
    text: str
    """As a workstation can run it."""
    name: str
    requests: dict[str, int]
    """Submit commands, and their values."""
    readable: list[str]
    writable: list[str]


def read_job_script(text: str, file: Path, folder: str, umask: int) -> JobScript:
    """`folder` is the workflow's working folder."""
    properties = _properties(text, file)
    if ".jobfinished" in text:
        cause = "without a status command, Snakemake would wait for ever on a job that is stopped"
        raise UserError(cause, fix="Add --cluster-generic-status-cmd 'idlepool snakemake status'.")
    programs = python_installs.programs_in(text)
    written = map(os.path.dirname, _full_paths(properties, "output", "log"))
    writable = python_installs.beyond_the_system([folder, *written])
    read = (path if os.path.isdir(path) else os.path.dirname(path) for path in _paths_read(text, properties))
    readable = python_installs.beyond_the_system([*python_installs.folders_for(programs), *read], writable)

    # A job has neither your variables nor your cache folder, and you must be able to change what it writes.
    first_line, _, rest = _SUBMITTERS_CACHE.sub("", text).partition("\n")
    path = "".join(f"{shlex.quote(os.path.dirname(program))}:" for program in programs[:1])
    text = f'{first_line}\numask {umask:03o}\nexport PATH={path}"$PATH"\n{rest}'
    name = re.sub(r"\W", "_", str(properties.get("rule") or properties.get("groupid") or "job"))[:100]
    return JobScript(text, name, _requests(properties), readable, writable)


def _properties(text: str, file: Path) -> dict[str, Any]:
    if text.startswith("#!") and (line := _PROPERTIES.search(text)):
        with suppress(ValueError, RecursionError):
            return dict(json.loads(line[1]))
    fix = "Give this command to Snakemake, as its --cluster-generic-submit-cmd."
    raise UserError("this is not a job script of Snakemake's, with a `# properties` line", file=file, fix=fix)


def _requests(properties: dict[str, Any]) -> dict[str, int]:
    resources = given if isinstance(given := properties.get("resources"), dict) else {}
    amounts = {
        "request_cpus": (properties.get("threads"), 1),
        "request_memory": (resources.get("mem_mb", _DEFAULT_MEMORY_MIB), 1),
        "request_disk": (resources.get("disk_mb"), 1024),
        "allowed_execute_duration": (resources.get("runtime"), 60),
    }
    return {command: value * unit for command, (value, unit) in amounts.items() if type(value) is int and value > 0}


def _full_paths(properties: dict[str, Any], *keys: str) -> list[str]:
    lists = (paths for key in keys if isinstance(paths := properties.get(key), list))
    return [path for paths in lists for path in paths if isinstance(path, str) and path.startswith("/")]


def _paths_read(text: str, properties: dict[str, Any]) -> list[str]:
    paths, is_read = _full_paths(properties, "input"), False
    with suppress(ValueError):
        for word in shlex.split(text, comments=True):
            if is_read and word.startswith("/"):
                paths.append(word)
            else:
                is_read = word in _READ_BY_THE_JOB
    return paths
