"""Universes: where and how a job runs."""

from idlepool.errors import UserError
from idlepool.formats.macros.lines import excerpt
from idlepool.formats.submit import values
from idlepool.formats.submit.commands import COMMANDS
from idlepool.formats.submit.job import Job

_NUMBERS = {
    "standard": 1, "pvm": 4, "vanilla": 5, "scheduler": 7, "mpi": 8, "grid": 9, "globus": 9, "java": 10,
    "parallel": 11, "local": 12, "vm": 13,
}  # fmt: skip
_CONTAINERS = ("docker", "container")
STANDARD = _NUMBERS["standard"]
AT_HOME = (_NUMBERS["scheduler"], _NUMBERS["local"])
"""Their jobs run on the machine that they were submitted from, so nothing travels."""


def universe_of(job: Job) -> int:
    name = values.unquoted(job.text("universe")).lower() or "vanilla"
    if name not in _NUMBERS:
        name = next((known for known, number in _NUMBERS.items() if name == str(number)), name)
    image = next((command for command in ("container_image", "docker_image") if job.text(command)), None)
    # Such a job's executable lives in its image, so there is nothing more to check.
    if name in _CONTAINERS or image:
        cause = f"{image} is not supported" if name not in _CONTAINERS else f"there is no {name} universe here"
        place = job.place("universe" if name in _CONTAINERS else str(image))
        raise place.error(f"{cause}: idlepool runs no container images", COMMANDS["container_image"].instead)
    if name not in _NUMBERS:
        fix = values.did_you_mean(name, list(_NUMBERS)) or "Write `universe = vanilla`."
        raise job.blame("universe", name, UserError(f"{excerpt(name)} is not a universe", fix=fix))
    if name not in ("vanilla", "standard") and _NUMBERS[name] not in AT_HOME:
        job.findings.refuse(job.place("universe"), f"the {name} universe is not supported", "Use `universe = vanilla`.")
    return _NUMBERS[name]
