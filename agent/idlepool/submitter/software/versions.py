"""What an environment was resolved to, as one line for the job's ad."""

import re
from collections.abc import Mapping

from idlepool.formats.software_conda import is_system_library
from idlepool.protocol.software import Environment

_PACKAGE = re.compile(r"(.+)-([^-]+)-[^-]+\.(?:conda|tar\.bz2)|([^-]+)-([^-]+)-.*\.whl")


def versions_in(by_platform: Mapping[str, Environment]) -> str:
    """What all platforms share, then what each has besides. conda's are `name=1.0`, and PyPI's `name==1.0`."""
    pins = {platform: _pins(environment) for platform, environment in by_platform.items()}
    shared = set.intersection(*pins.values())
    lists = [" ".join(sorted(shared))]
    lists += (f"{platform}: {' '.join(sorted(own - shared))}" for platform, own in pins.items() if own - shared)
    return "; ".join(filter(None, lists))


def _pins(environment: Environment) -> set[str]:
    packages = filter(None, (_PACKAGE.fullmatch(part.name.rpartition("/")[2]) for part in environment.parts))
    return {
        f"{each[1]}={each[2]}" if each[1] else f"{each[3].replace('_', '-')}=={each[4]}"
        for each in packages
        if not (each[1] and is_system_library(each[1]))
    }
