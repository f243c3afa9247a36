"""Gets each job of a submit the software that it asks for, on every platform where that can be had."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from idlepool.classad import ClassAd, parse
from idlepool.errors import UserError
from idlepool.formats.programs import interpreter_of
from idlepool.formats.software import Wants, Warn
from idlepool.formats.submit import Cluster
from idlepool.home import Home
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.software import Environment, Software
from idlepool.submitter import inputs
from idlepool.submitter.software.agreement import Found, agree, remarks
from idlepool.submitter.software.pool_platforms import (
    Choices,
    choices_for,
    name_of,
    names_that_choose,
    one_of_each_kind,
    requirement_for,
)
from idlepool.submitter.software.resolving import Platform, resolve_again
from idlepool.submitter.software.versions import versions_in
from idlepool.text import printable


class _ImageWish(NamedTuple):
    origin: str
    """A file's full path, or a name in a registry."""


_OF_AN_IMAGE = ("ContainerImage", "DockerImage")
_Wish = Wants | _ImageWish
_Outcome = Software | str
"""Or why there is none."""


def check_images(cluster: Cluster) -> None:
    """As far as their names tell, with no registry asked."""
    for reference, folder in {(inputs.image_named_by(job), str(job["Iwd"])) for job in cluster.jobs()}:
        if reference:
            _image_wish(reference, Path(folder))


class SoftwareFinder:
    """Resolves each distinct wish once for each platform, however many jobs share it."""

    def __init__(
        self, home: Home, machines: Sequence[ClassAd], files: inputs.InputFinder, bar: inputs.Progress, warn: Warn
    ) -> None:
        self._home, self._files, self._bar, self._warn = home, files, bar, warn
        self._machines = {
            ability: one_of_each_kind(machine for machine in machines if machine.get(ability) is True)
            for ability in ("HasSoftware", "HasContainer")
        }
        self._wants: dict[tuple[str, str, str], Wants] = {}
        self._outcomes: dict[_Wish, dict[Platform, _Outcome]] = {}
        self._sources: dict[str, Path] = {}
        self._provided: dict[tuple[_Wish, str], tuple[Software, ...]] = {}
        self._digests: dict[tuple[_Wish, str], str] = {}
        self._warned: set[str] = set()

    def provide(self, *clusters: Cluster) -> None:
        """Keeps their jobs to the platforms that have their software, and notes the versions in their ads."""
        for cluster in clusters:
            cluster.derive(_reads(cluster), self._survey)
        for wish, outcomes in self._outcomes.items():
            if isinstance(wish, Wants):
                outcomes |= self._agreed(wish, _environments(outcomes))
        for cluster in clusters:
            cluster.derive(_reads(cluster), self._attributes)

    def inputs_of(self, job: ClassAd) -> Inputs:
        """Its files, and the software that it was provided with."""
        wish = self._wish_of(job)
        software = () if wish is None else self._provided[wish, str(job["Requirements"])]
        return msgspec.structs.replace(self._files.inputs_of(job), software=software)

    def _survey(self, job: ClassAd) -> dict[str, object]:
        """Changes nothing in the job: the versions are settled once every job's platforms are known."""
        if (wish := self._wish_of(job)) is not None:
            self._best(wish, self._choices(job, wish))
        return {}

    def _choices(self, job: ClassAd, wish: _Wish) -> list[Choices]:
        choices = choices_for(job, self._machines["HasSoftware" if isinstance(wish, Wants) else "HasContainer"])
        if isinstance(wish, _ImageWish):  # It brings its own C library.
            choices = [(Platform(each[0].system, each[0].processor),) for each in choices]
        if not choices:
            cause = "the job's requirements rule out every platform that its software could be had for"
            raise UserError(cause, file=wish.origin, fix="Look at what they say of OpSys and Arch.")
        return choices

    def _attributes(self, job: ClassAd) -> dict[str, object]:
        if (wish := self._wish_of(job)) is None:
            return {}
        found = self._best(wish, self._choices(job, wish))
        for software in found.values():
            for part in software.parts:
                if not part.is_folder:
                    self._files.sources[part.sha256] = self._sources[part.sha256], part
        requirements = parse(f"{job['Requirements']} && ({requirement_for(found)})")
        self._provided[wish, str(requirements)] = tuple(found.values())
        if isinstance(wish, _ImageWish):
            digests = dict.fromkeys(self._digests[wish, platform.processor] for platform in found)
            return {"Requirements": requirements, "ImageDigest": " ".join(digests)}
        built = {name_of(platform): each for platform, each in _environments(found).items()}
        return {"Requirements": requirements, "SoftwareVersions": versions_in(built)}

    def _wish_of(self, job: ClassAd) -> _Wish | None:
        if reference := inputs.image_named_by(job):
            return _image_wish(reference, Path(str(job["Iwd"])))
        if not inputs.brings_environment(job):
            return None
        file, packages, program = (str(job.get(name, "")) for name in ("SoftwareFile", "SoftwarePackages", "Cmd"))
        if (file, packages, program) not in self._wants:
            from idlepool.formats.software_wishes import wants_of

            # The submit file's reader has passed its warnings on.
            wants = wants_of(file, packages, interpreter_of(Path(program)), Path.cwd(), lambda _: None)
            self._wants[file, packages, program] = wants
        return self._wants[file, packages, program]

    def _best(self, wish: _Wish, choices: list[Choices]) -> dict[Platform, Software]:
        outcomes = self._outcomes.setdefault(wish, {})
        found: dict[Platform, Software] = {}
        failures: dict[str, str] = {}
        while choices:
            if untried := list(dict.fromkeys(each[0] for each in choices if each[0] not in outcomes)):
                outcomes |= self._resolve(wish, untried) if isinstance(wish, Wants) else self._pull(wish, untried)
            for platform, *others in choices:
                if not isinstance(outcome := outcomes[platform], str):
                    found[platform] = outcome
                elif not others or platform.glibc:
                    failures[name_of(platform) + (f" with glibc {platform.glibc}" if others else "")] = outcome
            choices = [each[1:] for each in choices if each[0] not in found and each[1:]]
        self._report(wish, failures, [name_of(platform) for platform in found])
        return found

    def _report(self, wish: _Wish, failures: dict[str, str], left: list[str]) -> None:
        by_cause: dict[str, list[str]] = {}
        for name, cause in failures.items():
            by_cause.setdefault(cause.strip(), []).append(name)
        told = "\n".join(f"  {', '.join(names)}: " + cause.replace("\n", "\n    ") for cause, names in by_cause.items())
        if not left:
            raise UserError(f"this can be had for no platform, so nothing is queued:\n{told}", file=wish.origin)
        warning = f"{wish.origin}: the jobs run only on {', '.join(left)}, since this cannot be had elsewhere:\n{told}"
        if failures and warning not in self._warned:
            self._warned.add(warning)
            self._warn(warning)

    def _resolve(self, wants: Wants, platforms: list[Platform]) -> dict[Platform, _Outcome]:
        from idlepool.submitter.software.resolving import resolve

        resolution = resolve(wants, platforms, self._home, self._bar)
        self._sources |= resolution.sources
        return {**resolution.failures, **resolution.found}

    def _agreed(self, wants: Wants, found: Found) -> Found:
        def resolve(narrowed: dict[Platform, Wants]) -> Found:
            resolution = resolve_again(wants, narrowed, self._home, self._bar)
            self._sources |= resolution.sources
            return resolution.found

        agreed = agree(wants, found, resolve)
        for remark in remarks(wants, found, agreed):
            self._warn(f"{wants.origin}: {remark}")
        return agreed

    def _pull(self, wish: _ImageWish, platforms: list[Platform]) -> dict[Platform, _Outcome]:
        from idlepool.submitter.images import image_of

        processors = [platform.processor for platform in platforms]
        try:
            images, sources, digests = image_of(wish.origin, Path.cwd(), self._home, self._bar, processors)
        except UserError as mistake:
            if not self._outcomes[wish]:
                raise
            return dict.fromkeys(platforms, mistake.cause)  # It was had for the processors of an earlier job.
        self._sources |= sources
        self._digests |= {(wish, processor): digest for processor, digest in digests.items()}
        built = {image.processor: image for image in images}
        return {each: built.get(each.processor, "the image is not built for this processor") for each in platforms}


def _reads(cluster: Cluster) -> set[str]:
    """What decides a job's software. A sweep's inputs do not, so its jobs are looked at as one."""
    has_image = any(name in each for each in (cluster.ad, *cluster.differences) for name in _OF_AN_IMAGE)
    names = {"cmd", "requirements", *map(str.lower, inputs.SOFTWARE), *names_that_choose(next(cluster.jobs()))}
    return names | {"iwd"} if has_image else names


def _environments(outcomes: Mapping[Platform, _Outcome]) -> Found:
    return {platform: each for platform, each in outcomes.items() if isinstance(each, Environment)}


def _image_wish(reference: str, initial_folder: Path) -> _ImageWish:
    """A file is looked for in the job's folder, like an input; or else where `submit` was run."""
    from idlepool.submitter.images.references import locate

    places, mistakes = [], []
    for folder in (initial_folder, Path.cwd()):
        try:
            places.append(locate(reference, folder))
        except UserError as mistake:
            mistake.file = f"the container image {printable(reference)}"
            mistakes.append(mistake)
    if not places:
        raise mistakes[0]
    files = [place for place in places if isinstance(place, Path)]
    return _ImageWish(os.path.realpath(files[0]) if files else reference)
