"""Where a job's results may go. It is recorded at submit, and nothing that the pool says later can widen it."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from operator import attrgetter
from pathlib import PurePath
from typing import NamedTuple

from msgspec import Struct

from idlepool.classad import ClassAd
from idlepool.formats.file_names import folded, unstorable
from idlepool.formats.submit.file_lists import is_no_file, is_url, split_file_list
from idlepool.formats.systems import MACOS, THIS_SYSTEM
from idlepool.protocol.checkpoints import STANDARD_UNIVERSE
from idlepool.protocol.files import stream_name
from idlepool.protocol.ids import JobId
from idlepool.protocol.output_routes import OutputRoutes
from idlepool.protocol.remote_files import named_paths

_ASKING = attrgetter("folder", "wanted", "remaps", "keeps_paths")


class Place(NamedTuple):
    named: str
    """A path that the submitter gave, so links in it are theirs."""
    below: tuple[str, ...] = ()
    """The part that the workstation chose, in which no link is followed."""

    @property
    def path(self) -> str:
        return os.path.join(self.named, *self.below)

    def beside(self, job: JobId) -> "Place":
        """For a file that may not replace what is here, so that neither is lost."""
        if self.below:
            return self._replace(below=(*self.below[:-1], f"{self.below[-1]}.from-job-{job}"))
        return self._replace(named=f"{self.named}.from-job-{job}")


class Destination(Struct, frozen=True, omit_defaults=True, gc=False):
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
    stdin: str | None = None
    """If the job has it only as a stream, and so cannot have changed it."""
    workflow: tuple[str, ...] = ()
    """For a DAG's own job: its files, its nodes' submit files and its scripts."""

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
            stdin=None if is_served else _only_a_stream(job),
            spared=(str(job["Cmd"]), submit_file),
        )

    def place(self, name: str, job: JobId) -> Place | None:
        """Where the file called `name` in scratch belongs, or None if the job was not to write it."""
        place = self._asked_for(name)
        # Not even looked up: on Windows such a name may lead to a device, another drive or a server.
        if place and unstorable(["/".join(place.below)], THIS_SYSTEM):
            return place
        if place is None:
            return None
        kept = filter(None, (*self.spared, self.log, self.stdout, self.stderr, self.stdin if place.below else None))
        path = os.path.realpath(place.path)
        return place.beside(job) if any(_leads_to(each, path) for each in kept) else place

    def named_outputs(self) -> Iterator[str]:
        for name in (*(self.wanted or ()), *self.remaps):
            if (place := self._asked_for(posixpath.normpath(name))) and not place.below:
                yield os.path.normpath(place.named)

    def _asked_for(self, name: str) -> Place | None:
        route = OutputRoutes(self.wanted, self.remaps, self.keeps_paths).route(name)
        if route is None or is_url(route.named):
            return None
        if is_no_file(route.named):
            return Place(os.devnull)
        return Place(os.path.join(self.folder, route.named) if route.named else self.folder, route.below)


def claimed_by(destinations: Sequence[Destination]) -> list[str]:
    """The paths that a submit names, but for its inputs: a job may change those, or make them for the next."""
    paths: list[str | None] = []
    for field in ("log", "stdout", "stderr"):
        paths += map(attrgetter(field), destinations)
    for field in ("spared", "workflow"):
        paths += chain(*dict.fromkeys(map(attrgetter(field), destinations)))
    last = None
    for each in destinations:
        if (each.wanted or each.remaps) and (asked := _ASKING(each)) != last:
            paths += each.named_outputs()
            last = asked
    return [path for path in dict.fromkeys(paths) if path and "\0" not in path]


def _only_a_stream(job: ClassAd) -> str | None:
    if not (stdin := stream_name(job, "In")):
        return None
    inputs = (os.path.join(str(job["Iwd"]), each) for each in split_file_list(str(job.get("TransferInput", ""))))
    return None if any(PurePath(stdin).is_relative_to(os.path.normpath(each)) for each in inputs) else stdin


def _leads_to(named: str, real: str) -> bool:
    """Resolving a path is slow, and changes its last part only if that is a link, or a short name on Windows."""
    is_alike = folded(os.path.basename(named), MACOS) == folded(os.path.basename(real), MACOS)
    return (is_alike or os.name == "nt" or os.path.islink(named)) and is_same_file(real, os.path.realpath(named))


def is_same_file(one: str, other: str) -> bool:
    """For real paths. The disk is asked too, since on Linux a share or a USB stick may ignore letter case."""
    if folded(one, THIS_SYSTEM) == folded(other, THIS_SYSTEM):
        return True
    with suppress(OSError):
        return folded(one, MACOS) == folded(other, MACOS) and os.path.samefile(one, other)
    return False
