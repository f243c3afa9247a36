"""What passes between a submit and the process that resolves for one platform."""

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from idlepool.formats.software import Wants
from idlepool.protocol.software import Environment
from idlepool.submitter.software.platforms import Platform
from idlepool.submitter.software.settings import Settings

_NOT_SOURCE = re.compile(r"\..*|__pycache__|.*\.egg-info")
"""setuptools writes the last anew for each platform that is resolved."""


class Request(Struct, frozen=True):
    wants: Wants
    platform: Platform
    settings: Settings
    cache: str


class Advance(Struct, frozen=True, tag=True):
    expected_bytes: int = 0
    arrived_bytes: int = 0


class Answer(Struct, frozen=True, tag=True):
    environment: Environment | None = None
    failure: str = ""
    is_passing: bool = False
    local_sources: tuple[str, ...] = ()
    """The user's own projects and files that went into it."""
    local_state: str = ""
    """Their `state_of`."""
    own_wheels: dict[str, str] = {}
    """For each of them that is a project, the SHA-256 of its wheel."""
    state_of_the_rest: str = ""

    def with_states(self) -> "Answer":
        rest = [source for source in self.local_sources if source not in self.own_wheels]
        return replace(self, local_state=state_of(self.local_sources), state_of_the_rest=state_of(rest))


class Errand(Struct, frozen=True):
    request: Request
    earlier: Answer | None
    """Still good if its projects give the same wheels, as when all that changed in them is jobs' outputs."""


def state_of(paths: Iterable[str]) -> str:
    """Changes when a file at or below one of these does."""
    digest = hashlib.sha256()
    for top in paths:
        files = [top] if os.path.isfile(top) else []
        for folder, folders, names in os.walk(top):
            folders[:] = sorted(name for name in folders if not _NOT_SOURCE.fullmatch(name))
            files += (os.path.join(folder, name) for name in sorted(names))
        for file in files:
            with suppress(OSError):
                details = os.stat(file)
                digest.update(ascii((file, details.st_size, details.st_mtime_ns)).encode())
    return digest.hexdigest()
