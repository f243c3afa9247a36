"""Which folders could be safe to grant on a Mac. `trials` then tries them."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from idlepool.home import Home
from idlepool.protocol.grants import Grants

# A job that could write to one of these could have its code run outside the sandbox.
_CODE = ("/Applications", "/Library", "/System/Library", "/bin", "/sbin", "/usr", "/opt/homebrew", "/private/etc")
# A background program that touches one of these sets off a privacy prompt, or reads the owner's secrets.
_GUARDED_AT_HOME = ("Desktop", "Documents", "Downloads", "Library")


def objection_to(folder: str, grants: Grants, scratch_root: Path) -> str | None:
    """Why jobs must not have this folder, as the rest of a sentence about it."""
    if not os.path.isabs(folder) or ".." in Path(folder).parts:
        return "is not a full path"
    home = Home.current()
    if _overlaps(folder, (scratch_root.parent, home.config, home.state)):
        return "would show jobs idlepool's own files: grant a folder beside them instead"
    if _overlaps(folder, (os.path.expanduser(f"~/{each}") for each in _GUARDED_AT_HOME)):
        return "is kept private by macOS: grant a folder in /Users/Shared instead"
    if _overlaps(folder, ("/dev", "/System/Volumes", "/private/var/run")):
        return "belongs to the running system"
    if folder in grants.writable and _overlaps(folder, (*_CODE, sys.prefix, sys.base_prefix, __file__)):
        return "would let jobs change this machine's programs"
    above = [_plain(each) for each in (*Path(folder).parents, Path(folder).resolve().parent)]
    if outer := next((each for each in grants.writable if _plain(each) in above), None):
        return f"is inside the writable {outer}, where a job could replace it with a link"
    return None if os.path.isdir(folder) else "is not a folder that exists"


def _plain(path: str | Path) -> Path:
    """A Mac's disk usually ignores case."""
    return Path(os.path.realpath(path).casefold())


def _overlaps(folder: str, others: Iterable[str | Path]) -> bool:
    one = _plain(folder)
    return any(one.is_relative_to(other) or other.is_relative_to(one) for other in map(_plain, others))
