"""What an environment was resolved to."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from packaging.utils import canonicalize_name

from idlepool.formats.software_conda import is_system_library
from idlepool.protocol.software import Environment

_FILE = re.compile(r"(.+)-([^-]+)-[^-]+\.(?:conda|tar\.bz2)|([^-]+)-([^-]+)-.*\.whl")


class Package(NamedTuple):
    name: str
    is_conda: bool


def packages_in(environment: Environment) -> dict[Package, str]:
    """The version of each."""
    files = filter(None, (_FILE.fullmatch(part.name.rpartition("/")[2]) for part in environment.parts))
    return {Package(each[1] or canonicalize_name(each[3]), bool(each[1])): each[2] or each[4] for each in files}


def versions_in(by_platform: Mapping[str, Environment]) -> str:
    """One line: what all platforms share, then what each has besides. conda's are `name=1.0`, PyPI's `name==1.0`."""
    pins = {platform: _pins(environment) for platform, environment in by_platform.items()}
    shared = set.intersection(*pins.values())
    lists = [" ".join(sorted(shared))]
    lists += (f"{platform}: {' '.join(sorted(own - shared))}" for platform, own in pins.items() if own - shared)
    return "; ".join(filter(None, lists))


def _pins(environment: Environment) -> set[str]:
    return {
        f"{name}{'=' if is_conda else '=='}{version}"
        for (name, is_conda), version in packages_in(environment).items()
        if not (is_conda and is_system_library(name))
    }
