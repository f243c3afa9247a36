"""Universes: where and how a job runs."""

from idlepool.errors import UserError
from idlepool.formats.submit import values
from idlepool.formats.submit.job import Job
from idlepool.text import excerpt

_NUMBERS = {
    "standard": 1, "pvm": 4, "vanilla": 5, "scheduler": 7, "mpi": 8, "grid": 9, "globus": 9, "java": 10,
    "parallel": 11, "local": 12, "vm": 13,
}  # fmt: skip
_CONTAINERS = ("docker", "container")
STANDARD = _NUMBERS["standard"]
PARALLEL = _NUMBERS["parallel"]
AT_HOME = (_NUMBERS["scheduler"], _NUMBERS["local"])
"""Their jobs run on the machine that they were submitted from, so nothing travels."""


def universe_of(job: Job) -> int:
    name = values.unquoted(job.text("universe")).lower() or "vanilla"
    if name not in _NUMBERS:
        name = next((known for known, number in _NUMBERS.items() if name == str(number)), name)
    if name in _CONTAINERS:
        if not job.text("docker_image") and not job.text(f"{name}_image"):
            raise job.place("universe").error(f"the {name} universe needs an image", f"Add `{name}_image = ...`.")
        name = "vanilla"
    if name not in _NUMBERS:
        fix = values.did_you_mean(name, list(_NUMBERS)) or "Write `universe = vanilla`."
        raise job.blame("universe", name, UserError(f"{excerpt(name)} is not a universe", fix=fix))
    if name not in ("vanilla", "standard", "parallel") and _NUMBERS[name] not in AT_HOME:
        job.findings.refuse(job.place("universe"), f"the {name} universe is not supported", "Use `universe = vanilla`.")
    if name != "vanilla" and (image := image_command(job)):
        fix = "Bring its programs with `software` or `packages`." if name == "parallel" else "Remove one line."
        job.findings.refuse(job.place(image), f"a job of the {name} universe cannot have a {image}", fix)
    return _NUMBERS[name]


def image_command(job: Job) -> str:
    """The command that names the job's image, if it has one."""
    named = [command for command in ("container_image", "docker_image") if values.unquoted(job.text(command))]
    if len(named) > 1:
        raise job.place("docker_image").error("the job has both a container_image and a docker_image", "Keep one.")
    return "".join(named)
