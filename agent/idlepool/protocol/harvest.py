"""Which of the things that a job left in scratch are its outputs, and what to say of the rest."""

import errno
import posixpath
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from idlepool.protocol.files import MAX_FILES_PER_JOB, MAX_NAMES_BYTES, is_text, size_of_names
from idlepool.protocol.output_routes import OutputRoutes
from idlepool.text import printable

_MOST_NAMED = 8
_LONGEST_NAME = 100


class UnfitOutput(Exception):
    def __init__(self, reason: str, subcode: int) -> None:
        super().__init__(reason)
        self.subcode = subcode


class Found(NamedTuple):
    kind: Literal["file", "folder", "link", "pipe or socket"]
    is_new: bool
    """Or changed."""

    @property
    def can_travel(self) -> bool:
        return self.kind in ("file", "folder")


class Harvest(NamedTuple):
    names: list[str]
    left_behind: str


def harvest(found: Mapping[str, Found], routes: OutputRoutes) -> Harvest:
    if routes.wanted is None:
        asked = [name for name, each in found.items() if each.is_new and not _is_by_product(name)]
    else:
        asked = _named(routes.wanted, found, "transfer_output_files", links_count=False)
    names: list[str] = []
    left: dict[str, str] = {}
    for name in asked:
        if routes.route(name) is None:
            if hidden := _hidden_part(name):
                left[hidden] = "hidden"
        elif not found[name].can_travel:
            left[name] = f"a {found[name].kind}"
        else:
            names.append(name)
    return Harvest(_fit_to_travel(names, "transfer_output_files"), _in_words(left))


def saved_work(found: Mapping[str, Found], wanted: list[str] | None) -> list[str]:
    """What a checkpoint holds. Hidden files are among it, for it never reaches the submit folder."""
    command = "transfer_checkpoint_files"
    new = [name for name, each in found.items() if each.is_new]
    asked = new if wanted is None else _named(wanted, found, command, links_count=True)
    return _fit_to_travel(asked, command)


def is_among(name: str, wanted: list[str] | None) -> bool:
    """Whether it is one of `wanted`, or in one. None is everything."""
    return wanted is None or any(
        each == "." or f"{name}/".startswith(f"{each}/") for each in map(posixpath.normpath, wanted)
    )


def _named(wanted: Iterable[str], found: Mapping[str, Found], command: str, *, links_count: bool) -> list[str]:
    return list(dict.fromkeys(name for each in wanted for name in _within(each, found, command, links_count)))


def _fit_to_travel(names: list[str], command: str) -> list[str]:
    for name in names:
        if not is_text(name):
            raise UnfitOutput(f"the name of the output file {name!a} is not UTF-8", errno.EILSEQ)
    # A folder needs an entry of its own only if nothing in it will make it.
    parents = {posixpath.dirname(name) for name in names}
    names = [name for name in names if name not in parents]
    if len(names) > MAX_FILES_PER_JOB:
        raise UnfitOutput(
            f"the job left {len(names):,} output files, and the limit is {MAX_FILES_PER_JOB:,}: "
            f"pack them into an archive, or name fewer in {command}",
            errno.EMFILE,
        )
    if size_of_names(names) > MAX_NAMES_BYTES:
        cause = f"the names of the job's output files come to over {MAX_NAMES_BYTES >> 20} MiB"
        raise UnfitOutput(f"{cause}: pack them into an archive, or name fewer in {command}", errno.ENAMETOOLONG)
    return names


def _is_by_product(name: str) -> bool:
    return name.startswith(".idlepool-") or "__pycache__" in name.split("/")


def _hidden_part(name: str) -> str:
    parts = name.split("/")
    return next(("/".join(parts[: index + 1]) for index, part in enumerate(parts) if part.startswith(".")), "")


def _within(wanted: str, found: Mapping[str, Found], command: str, links_count: bool) -> Iterator[str]:
    name = posixpath.normpath(wanted)
    if name == ".":
        yield from found
        return
    if name not in found or not (links_count or found[name].can_travel):
        remark = "" if links_count else " (links do not count)"
        raise UnfitOutput(f"{command} names {wanted}, but the job left no such file or folder{remark}", errno.ENOENT)
    yield name
    if found[name].kind == "folder":
        yield from (each for each in found if each.startswith(f"{name}/"))


def _in_words(left: Mapping[str, str]) -> str:
    named = [f"{printable(name[:_LONGEST_NAME])} ({why})" for name, why in list(left.items())[:_MOST_NAMED]]
    more = f" and {len(left) - _MOST_NAMED:,} more" if len(left) > _MOST_NAMED else ""
    fix = ". A hidden file comes back if transfer_output_files names it" if "hidden" in left.values() else ""
    return ", ".join(named) + more + fix
