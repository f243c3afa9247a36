"""A job's saved work, and the conventions by which a relinked program saves it."""

from msgspec import Struct

from idlepool.protocol.files import Outputs

STANDARD_UNIVERSE = 1
STANDARD_EXIT_CODE = 85
IMAGE_NAME = ".idlepool-image"
FAULT_NAME = ".idlepool-fault"
FORMAT = 1
"""Of what a generation's files hold. A workstation declines a job whose checkpoint is of a later one."""


class Generation(Struct, frozen=True):
    """One checkpoint, kept whole or not at all. Each entry's hash and size are those of its compressed content."""

    number: int
    """Counted over all of the job's runs."""
    contents: Outputs
    seconds_run: float
    """By the run that made it, up to that moment."""
    format: int = 1
