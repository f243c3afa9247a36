"""The software that a job brings: an environment to build, or a container image to unpack.

The submitter chooses the tools and sends them along. A workstation only runs the steps, confined like the job itself.
"""

import hashlib
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from idlepool.protocol.files import FileEntry

MAX_PARTS = 5_000
PREFIX = "{prefix}"
"""In a step or a variable: the folder that is being built, as jobs will see it."""
PARTS = "{parts}"
"""In a step or a variable: the step's working folder, which holds the parts and is wiped after the build."""

Command = Annotated[tuple[str, ...], Meta(min_length=1)]


class _Software(Struct, frozen=True, tag=True, omit_defaults=True, dict=True):
    system: str
    """As a machine's OpSys."""
    processor: str
    """As a machine's Arch."""
    parts: Annotated[tuple[FileEntry, ...], Meta(max_length=MAX_PARTS)]
    disk_kib: Annotated[int, Meta(ge=0)]
    """The most that it takes while it is built, parts included."""

    @property
    def key(self) -> str:
        """The same for the same software, whoever resolved it and whenever."""
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()


class Environment(_Software, frozen=True):
    steps: Annotated[tuple[Command, ...], Meta(max_length=100)]
    """Run in turn, and each must succeed. A program is `./name` among the parts, or a full path."""
    activation: Command
    """Prints the variables of the activated environment, as NAME=value, each ended by a NUL or else a line's end."""
    variables: tuple[tuple[str, str], ...] = ()
    """For the steps and the activation."""


class Image(_Software, frozen=True):
    """Its parts are its layers, lowest first: tar archives that are plain, or compressed with gzip or zstd."""

    entrypoint: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()


Software = Environment | Image
