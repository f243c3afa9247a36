"""What a checkpoint says of scratch beside its files: the links that the job made, and the inputs that it deleted."""

import errno
import os
from collections.abc import Iterable, Mapping

from msgspec import Struct

from idlepool.formats.file_names import folded, unstorable
from idlepool.formats.systems import THIS_SYSTEM, WINDOWS
from idlepool.protocol.files import is_contained
from idlepool.workstation.starter.harvest import Found, is_among, saved_work
from idlepool.workstation.starter.workspace import Workspace

LAYOUT_NAME = ".idlepool-layout"
LONGEST_LAYOUT_BYTES = 16 << 20


class Layout(Struct, frozen=True):
    links: dict[str, bytes] = {}
    deleted: list[str] = []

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
    return [name for name in names if name not in links], Layout(links, deleted)


def links_to_make(workspace: Workspace, layout: Layout, files: Iterable[str]) -> dict[str, bytes]:
    """Raises OSError if this system cannot have them, as when two names differ only in case."""
    if layout.links and (THIS_SYSTEM == WINDOWS or unstorable([*files, *layout.links], THIS_SYSTEM)):
        raise OSError(errno.ENOTSUP, "the links in the job's checkpoint cannot be made here")
    return {name: target for name, target in layout.links.items() if not _is_opened_by_agent(workspace, name)}


def _can_be_kept(workspace: Workspace, name: str, found: Found) -> bool:
    is_link = found.kind == "link" and THIS_SYSTEM != WINDOWS
    return found.can_travel or (is_link and not _is_opened_by_agent(workspace, name))


def _is_opened_by_agent(workspace: Workspace, name: str) -> bool:
    first = folded(name.partition("/")[0], THIS_SYSTEM)
    return first == folded(workspace.program, THIS_SYSTEM) or first.startswith(".idlepool-")


def _is_below_any(name: str, others: Mapping[str, bytes]) -> bool:
    return any(name[:at] in others for at, character in enumerate(name) if character == "/")
