"""Which grants a trial shows to hold. The agent never changes the permissions of the owner's folders."""

import os
import secrets
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

assert sys.platform == "win32"

from idlepool.home import Home
from idlepool.protocol.grants import Grants
from idlepool.workstation.sandbox.interface import Level, SandboxFailure
from idlepool.workstation.windows.sandbox import advice, probing

_ONLY_AT_FULL = "only the full sandbox can give a job the network or folders"
_TRIAL_LASTS_SECONDS = 300
_CANNOT_LIST = 3
_PROBE = f"""@echo off
if not exist "%~1\\*" exit {_CANNOT_LIST}
echo written> "%~2"
exit 0
"""


class Granting:
    def __init__(self, level: Level, root: Path) -> None:
        self._level, self._root = level, root
        self._trials: dict[Grants, tuple[float, str | None]] = {}

    def enforceable(self, grants: Grants) -> tuple[Grants, str]:
        if self._level is not Level.FULL:
            return Grants(), f"Nothing is granted: {_ONLY_AT_FULL}." if any(grants) else ""
        refusals = []

        def holds(what: str, one: Grants, objection: str | None = None) -> bool:
            if objection := objection or self._tried(one):
                refusals.append(f"{what} is not granted: {objection}.")
            return not objection

        network = grants.network and holds("The network", Grants(network=True))
        readable = [each for each in grants.readable if holds(each, Grants(readable=(each,)), self._against(each))]
        writable = [
            each for each in grants.writable if holds(each, Grants(writable=(each,)), self._against(each, writes=True))
        ]
        return Grants(network, tuple(readable), tuple(writable)), " ".join(refusals)

    def check_at_launch(self, grants: Grants) -> None:
        """A folder may have changed since it was advertised."""
        if any(grants) and self._level is not Level.FULL:
            raise SandboxFailure(_ONLY_AT_FULL)
        for folder in (*grants.readable, *grants.writable):
            if objection := self._against(folder, writes=folder in grants.writable):
                raise SandboxFailure(f"{folder} cannot be granted: {objection}")

    def _against(self, folder: str, *, writes: bool = False) -> str | None:
        if folder.startswith(("\\\\", "//")):
            return "it is on another machine, where a job has no account"
        if not Path(folder).is_absolute() or ".." in Path(folder).parts or not os.path.isdir(folder):
            return "it is not the full path of a folder that exists"
        if _overlaps(folder, (self._root, Home.current().config, Home.current().state)):
            return "it would show jobs idlepool's own files. Grant a folder beside them instead"
        if writes and _overlaps(folder, map(Path, (sys.prefix, sys.base_prefix, __file__, os.environ["SYSTEMROOT"]))):
            return "it would let jobs change Windows or the idlepool program"
        return None

    def _tried(self, one: Grants) -> str | None:
        if one not in self._trials or time.monotonic() - self._trials[one][0] > _TRIAL_LASTS_SECONDS:
            self._trials[one] = time.monotonic(), trial(self._level, self._root, one)
        return self._trials[one][1]


def trial(level: Level, root: Path, one: Grants) -> str | None:
    """Why this single grant does not hold, or None if it does."""
    try:
        if one.network:
            probing.self_test(level, root, one)
            return None
        (folder,) = *one.readable, *one.writable
        mark = Path(folder, f"idlepool-trial-{secrets.token_hex(8)}")
        try:
            code = probing.exit_code(level, root, _PROBE, ["./probe.bat", folder, str(mark)], one)
            wrote = os.path.exists(mark)
        finally:
            with suppress(OSError):
                mark.unlink()
    except (SandboxFailure, OSError) as failure:
        return str(failure)
    if wrote and not one.writable:
        return "a test job could also write there"
    if code != 0 or (one.writable and not wrote):
        return advice.how_to_open(folder, writable=bool(one.writable))
    return None


def _overlaps(folder: str, others: Iterable[Path]) -> bool:
    real = Path(folder).resolve()
    return any(real.is_relative_to(other) or other.is_relative_to(real) for other in map(Path.resolve, others))
