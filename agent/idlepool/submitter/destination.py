"""Where a job's results may go. It is recorded at submit, and nothing that the pool says later can widen it."""

import os
from typing import NamedTuple

from msgspec import Struct

from idlepool.classad import ClassAd
from idlepool.formats.file_names import folded, unstorable
from idlepool.formats.submit.file_lists import is_no_file, is_url
from idlepool.formats.systems import THIS_SYSTEM
from idlepool.protocol.checkpoints import STANDARD_UNIVERSE
from idlepool.protocol.files import stream_name
from idlepool.protocol.ids import JobId
from idlepool.protocol.output_routes import OutputRoutes
from idlepool.protocol.remote_files import named_paths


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
    keeps_paths: bool = False
    is_served: bool = False
    """Whether the job may read its folder as it runs, and remove files from it."""
    named: tuple[str, ...] = ()
    """What else it may read."""

    @classmethod
    def of(cls, job: ClassAd, submit_file: str) -> "Destination":
        routes, is_served = OutputRoutes.of(job), job.get("JobUniverse") == STANDARD_UNIVERSE
        return cls(
            folder=str(job["Iwd"]),
            stdout=stream_name(job, "Out"),
            stderr=stream_name(job, "Err"),
            log=stream_name(job, "UserLog"),
            wanted=routes.wanted,
            remaps=dict(routes.remaps),
            keeps_paths=routes.keeps_paths,
            is_served=is_served,
            named=named_paths(job) if is_served else (),
            spared=(str(job["Cmd"]), submit_file),
        )

    def place(self, name: str, job: JobId) -> Place | None:
        """Where the file called `name` in scratch belongs, or None if the job was not to write it."""
        place = self._asked_for(name)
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

    def _asked_for(self, name: str) -> Place | None:
        route = OutputRoutes(self.wanted, self.remaps, self.keeps_paths).route(name)
        if route is None or is_url(route.named):
            return None
        if is_no_file(route.named):
            return Place(os.devnull)
        return Place(os.path.join(self.folder, route.named) if route.named else self.folder, route.below)


def _identity(path: str) -> str:
    return folded(os.path.realpath(path), THIS_SYSTEM)
