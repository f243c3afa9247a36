"""What a job in an image starts, and with which variables. The rules are those of HTCondor's two universes."""

from collections.abc import Mapping, Sequence

from idlepool.classad import ClassAd
from idlepool.protocol.software import Image

_USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_WRITABLE_PLACES = ("HOME", "TMPDIR", "TMP", "TEMP")  # Wherever the image says these are is read-only.


def image_command(image: Image, job: ClassAd, argv: Sequence[str]) -> list[str]:
    """`argv` is the job's own, with "" first if it names no executable. Raises ValueError if nothing is left to run.

    The sandbox looks for a bare name in PATH.
    """
    program, *arguments = argv
    if not program:
        if command := [*image.entrypoint, *(arguments or image.command)]:
            return command
        raise ValueError("the job names no executable, and its image has neither an ENTRYPOINT nor a CMD")
    # Docker hands the executable to the entrypoint. Apptainer, which runs most container jobs, starts it directly.
    overrides = job.evaluate("DockerOverrideEntrypoint")
    if not isinstance(overrides, bool):
        overrides = job.evaluate("WantDocker") is not True
    return [*(() if overrides else image.entrypoint), *argv]


def image_variables(image: Image, own: Mapping[str, str]) -> dict[str, str]:
    """For `Launch.environment`: the job's own over the image's."""
    return {
        "PATH": _USUAL_PATH,
        **{name: text for name, text in image.variables if name not in _WRITABLE_PLACES},
        **own,
    }
