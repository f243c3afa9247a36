"""Where a job's results may go. It is recorded at submit, and nothing that the pool says later can widen it."""

import os
from typing import NamedTuple

from msgspec import Struct

from idlepool.classad import ClassAd
from idlepool.formats.file_names import folded, unstorable
from idlepool.formats.submit.file_lists import is_no_file, parse_remaps, split_file_list, with_slashes
from idlepool.formats.systems import THIS_SYSTEM
from idlepool.protocol.files import stream_name
from idlepool.protocol.ids import JobId


class Place(NamedTuple):
    named: str
    """A path that the submitter gave, so links in it are theirs."""
    below: tuple[str, ...] = ()
    """The part that the workstation chose, in which no link is followed."""

    @property
    def path(self) -> str:
        return os.path.join(self.named, *self.below)


class Destination(Struct, frozen=True, omit_defaults=True):
    folder: str
    stdout: str | None = None
    stderr: str | None = None
    log: str | None = None
    wanted: list[str] | None = None
    remaps: dict[str, str] = {}
    spared: tuple[str, ...] = ()

    @classmethod
    def of(cls, job: ClassAd, submit_file: str) -> "Destination":
        wanted = job.get("TransferOutput")
        return cls(
            folder=str(job["Iwd"]),
            stdout=stream_name(job, "Out"),
            stderr=stream_name(job, "Err"),
            log=stream_name(job, "UserLog"),
            wanted=None if wanted is None else split_file_list(str(wanted)),
            remaps=parse_remaps(str(job.get("TransferOutputRemaps", ""))),
            spared=(str(job["Cmd"]), submit_file),
        )

    def place(self, name: str, job: JobId) -> Place | None:
        """Where the file called `name` in scratch belongs, or None if the job was not to write it."""
        place = self._asked_for(tuple(name.split("/")))
        # Not even looked up: on Windows such a name may lead to a device, another drive or a server.
        if place and unstorable(["/".join(place.below)], THIS_SYSTEM):
            return place
        kept = filter(None, (*self.spared, self.log, self.stdout, self.stderr))
        if place is None or _identity(place.path) not in map(_identity, kept):
            return place
        # Neither may be lost, so the job's file goes beside the one that it would replace.
        if place.below:
            return place._replace(below=(*place.below[:-1], f"{place.below[-1]}.from-job-{job}"))
        return place._replace(named=f"{place.named}.from-job-{job}")

    def _asked_for(self, parts: tuple[str, ...]) -> Place | None:
        for listed in ["."] if self.wanted is None else self.wanted:
            lead = _parts(listed)
            if parts[: len(lead)] != lead:
                continue
            below = parts[len(lead) :]
            spills = listed.endswith("/") or not lead
            arrives_as = below if spills else parts[len(lead) - 1 :]
            if remapped := self._remapped(parts) or self._remapped(arrives_as):
                return remapped
            if not spills:
                return Place(os.path.join(self.folder, lead[-1]), below)
            # A hidden file in the submit folder, such as a shell's start-up file, must be asked for by name.
            if below and not below[0].startswith("."):
                return Place(self.folder, below)
        return None

    def _remapped(self, parts: tuple[str, ...]) -> Place | None:
        for old, new in self.remaps.items():
            lead, new = _parts(with_slashes(old)), with_slashes(new)
            if lead and parts[: len(lead)] == lead:
                if is_no_file(new):
                    return Place(os.devnull)
                target = os.path.join(self.folder, new + lead[-1] if new.endswith("/") else new)
                return Place(target, parts[len(lead) :])
        return None


def _identity(path: str) -> str:
    return folded(os.path.realpath(path), THIS_SYSTEM)


def _parts(name: str) -> tuple[str, ...]:
    return tuple(part for part in name.split("/") if part not in ("", "."))
