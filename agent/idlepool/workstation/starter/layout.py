"""What a checkpoint says of scratch beside its files' contents: links, deleted inputs, times and permissions."""

import errno
import os
import stat
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from idlepool.formats.file_names import folded, unstorable
from idlepool.formats.systems import THIS_SYSTEM, WINDOWS
from idlepool.protocol.files import is_contained
from idlepool.protocol.harvest import Found, is_among, saved_work
from idlepool.workstation.starter.workspace import Workspace

LAYOUT_NAME = ".idlepool-layout"
LONGEST_LAYOUT_BYTES = 16 << 20


class Stamp(NamedTuple):
    modified_ns: int
    mode: int | None
    """None from Windows, which has no such thing."""


class Layout(Struct, frozen=True):
    links: dict[str, bytes] = {}
    deleted: list[str] = []
    stamps: dict[str, Stamp] = {}

    def __post_init__(self) -> None:
        for name, target in self.links.items():
            if not is_contained(name) or not target or b"\0" in target or _is_below_any(name, self.links):
                raise ValueError(f"no job can have made the link {name!r}")


def survey(workspace: Workspace, wanted: list[str] | None) -> tuple[list[str], Layout]:
    """The files and folders that a checkpoint holds, and the rest. Call it once no job process is left."""
    found = workspace.survey()
    kept = {name: each for name, each in found.items() if name != LAYOUT_NAME and _can_be_kept(workspace, name, each)}
    names = saved_work(kept, wanted)
    links = {name: os.fsencode(os.readlink(workspace.path_of(name))) for name in names if kept[name].kind == "link"}
    deleted = [name for name in sorted(workspace.data_inputs() - found.keys()) if is_among(name, wanted)]
    files = [name for name in names if name not in links]
    # Inputs keep their times too, or `make` would find them newer than all that it had made from them.
    inputs = [name for name, each in kept.items() if not each.is_new] if names else []
    stamps = {name: _stamp_of(workspace, name) for name in sorted({*files, *inputs, *_folders_above(names)})}
    return files, Layout(links, deleted, stamps)


def apply_stamps(workspace: Workspace, layout: Layout, files: Collection[str]) -> None:
    """Call it before any link is made. The agent must still be able to read a file, and to empty a folder."""
    laid_out = {*files, *_folders_above([*files, *layout.links]), *workspace.data_inputs(), workspace.program} - {""}
    for name in layout.stamps.keys() & laid_out:
        path, (modified_ns, mode) = workspace.path_of(name), layout.stamps[name]
        with suppress(FileNotFoundError, NotADirectoryError, OverflowError), workspace.leaving_unchanged(name):
            if mode is not None and THIS_SYSTEM != WINDOWS:
                needed = stat.S_IRWXU if path.is_dir() else stat.S_IRUSR
                path.chmod(mode & 0o777 | needed | (stat.S_IXUSR if name == workspace.program else 0))
            os.utime(path, ns=(modified_ns, modified_ns))


def links_to_make(workspace: Workspace, layout: Layout, files: Iterable[str]) -> dict[str, bytes]:
    """Raises OSError if this system cannot have them, as when two names differ only in case."""
    if layout.links and (THIS_SYSTEM == WINDOWS or unstorable([*files, *layout.links], THIS_SYSTEM)):
        raise OSError(errno.ENOTSUP, "the links in the job's checkpoint cannot be made here")
    return {name: target for name, target in layout.links.items() if not _is_opened_by_agent(workspace, name)}


def _stamp_of(workspace: Workspace, name: str) -> Stamp:
    details = workspace.path_of(name).lstat()
    return Stamp(details.st_mtime_ns, None if THIS_SYSTEM == WINDOWS else stat.S_IMODE(details.st_mode))


def _can_be_kept(workspace: Workspace, name: str, found: Found) -> bool:
    is_link = found.kind == "link" and THIS_SYSTEM != WINDOWS
    return found.can_travel or (is_link and not _is_opened_by_agent(workspace, name))


def _is_opened_by_agent(workspace: Workspace, name: str) -> bool:
    first = folded(name.partition("/")[0], THIS_SYSTEM)
    return first == folded(workspace.program, THIS_SYSTEM) or first.startswith(".idlepool-")


def _is_below_any(name: str, others: Mapping[str, bytes]) -> bool:
    return any(folder in others for folder in _folders_above([name]))


def _folders_above(names: Iterable[str]) -> set[str]:
    return {name[:at] for name in names for at, character in enumerate(name) if character == "/"}
