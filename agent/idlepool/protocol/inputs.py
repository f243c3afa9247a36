"""All that travels to a workstation with a job."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta, Struct

from idlepool.protocol.files import MAX_FILES_PER_JOB, FileEntry, in_store
from idlepool.protocol.software import Software

_MAX_PLATFORMS = 16

SoftwareSet = Annotated[tuple[Software, ...], Meta(max_length=_MAX_PLATFORMS)]


class Inputs(Struct, frozen=True, omit_defaults=True):
    executable: FileEntry | None = None
    """None when the job runs a program that the workstation already has."""
    stdin: FileEntry | None = None
    files: Annotated[tuple[FileEntry, ...], Meta(max_length=MAX_FILES_PER_JOB)] = ()
    software: SoftwareSet = ()
    """One for each platform. An offer has only its machine's."""

    def staged(self) -> Iterator[FileEntry]:
        """Those of the stored files that are laid out for each run."""
        return in_store(self.executable, self.stdin, *self.files)

    def stored(self) -> Iterator[FileEntry]:
        yield from self.staged()
        for each in self.software:
            yield from in_store(*each.parts)
