"""Brings the platforms to one version of the interpreter, of each package that the user named, and of each wheel.

A solver takes the newest that its platform has. So those that are ahead are asked again for nothing newer than the
oldest answer, until all meet. The first version at which they do is the newest that they share.

What conda adds by itself is left alone: most of it is C libraries, which are built for each platform in its own time.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from idlepool.formats.macros.lines import NOWHERE
from idlepool.formats.software import Wants
from idlepool.formats.software_conda import conda_name
from idlepool.protocol.software import Environment
from idlepool.submitter.software.platforms import Platform
from idlepool.submitter.software.pool_platforms import name_of
from idlepool.submitter.software.versions import Package, packages_in

Found = dict[Platform, Environment]
Resolve = Callable[[dict[Platform, Wants]], Found]
"""Leaves out the platforms that fail."""

_PYTHON = Package("python", is_conda=True)
_INTERPRETERS = (_PYTHON, Package("r-base", is_conda=True))
_ROUNDS_FOR_ONE, _ROUNDS_IN_ALL = 4, 16


@dataclass(frozen=True)
class _Choice:
    wants: Wants
    environment: Environment
    versions: dict[Package, str]


_Choices = dict[Platform, _Choice]


def agree(wants: Wants, found: Found, resolve: Resolve) -> Found:
    """Each package in turn, the interpreter first. One that cannot be agreed on keeps its newest on each platform."""
    choices = {platform: _Choice(wants, each, packages_in(each)) for platform, each in found.items()}
    agreed: list[Package] = []
    rounds = 0
    wheels = {package for choice in choices.values() for package in choice.versions if not package.is_conda}
    for package in dict.fromkeys([*_named(wants, found), *sorted(wheels)]):
        trial, last_round = choices, min(rounds + _ROUNDS_FOR_ONE, _ROUNDS_IN_ALL)
        while (lowered := _lowered(trial, [*agreed, package])) and rounds < last_round:
            rounds += 1
            if len(again := resolve(lowered)) < len(lowered):
                break
            trial = trial | {at: _Choice(lowered[at], each, packages_in(each)) for at, each in again.items()}
        if not lowered:
            choices = trial
            agreed.append(package)
    return {platform: choice.environment for platform, choice in choices.items()}


def remarks(wants: Wants, newest: Found, agreed: Found) -> list[str]:
    """On the named packages that still differ, and on those that are older than a platform could have had."""
    before, after = ({at: packages_in(each) for at, each in found.items()} for found in (newest, agreed))
    differing = held_back = ""
    for package in _named(wants, agreed):
        versions, could_be = _versions_of(package, after), _versions_of(package, before)
        if len(set(versions.values())) > 1:
            differing += f"\n  {package.name}: " + ", ".join(
                f"{each} on {name_of(at)}" for at, each in versions.items()
            )
        elif versions and could_be and package not in _INTERPRETERS:
            chosen, best = min(versions.values()), max(could_be.values(), key=_in_order)
            if _in_order(chosen).release[:2] < _in_order(best).release[:2]:
                where = ", ".join(name_of(at) for at, each in could_be.items() if each == best)
                held_back += f"\n  {package.name} {chosen}, though {where} could have {best}"
    said = []
    if differing:
        fix = "To keep the jobs to one system, add a requirement on OpSys."
        said.append(f"no version was found that all platforms share, so jobs differ in:{differing}\n{fix}")
    if held_back:
        fix = "Ask for the newer version to run only where it can be had."
        said.append(f"so that all platforms have the same version, the jobs get:{held_back}\n{fix}")
    return said


def _named(wants: Wants, found: Found) -> list[Package]:
    names = {canonicalize_name(conda_name(each, NOWHERE)) for each in wants.conda}
    names |= {canonicalize_name(name[0]) for line in wants.pypi if (name := re.match(r"[\w.-]+", line))}
    present = {package for environment in found.values() for package in packages_in(environment)}
    return [
        *_INTERPRETERS,
        *sorted(each for each in present - set(_INTERPRETERS) if canonicalize_name(each.name) in names),
    ]


def _versions_of(package: Package, held: Mapping[Platform, Mapping[Package, str]]) -> dict[Platform, str]:
    """Less any label of one build, as in `2.1+cpu`."""
    return {platform: own[package].partition("+")[0] for platform, own in held.items() if package in own}


def _lowered(choices: _Choices, packages: list[Package]) -> dict[Platform, Wants]:
    """What to ask for on each platform that is ahead."""
    held = {platform: choice.versions for platform, choice in choices.items()}
    lowered: dict[Platform, Wants] = {}
    for package in packages:
        versions = _versions_of(package, held)
        oldest = min(versions.values(), key=_in_order, default="")
        for platform in (platform for platform, version in versions.items() if version != oldest):
            lowered[platform] = lowered.get(platform, choices[platform].wants) | _at_most(package, oldest)
    return lowered


def _at_most(package: Package, version: str) -> Wants:
    if package == _PYTHON:
        return Wants(python=f"<={version}")
    bound = (f"{package.name}<={version}",)
    return Wants(conda=bound) if package.is_conda else Wants(constraints=bound)


def _in_order(version: str) -> Version:
    try:
        return Version(version.replace("_", "."))
    except InvalidVersion:  # conda allows more, such as `9f`.
        return Version(".".join(re.findall(r"[0-9]+", version)) or "0")
