"""What a workstation asks about a job's submit folder, and what the job's shadow answers."""

from pathlib import PureWindowsPath
from typing import Annotated

from msgspec import Meta, Struct

from idlepool.classad import ClassAd
from idlepool.formats.submit.file_lists import is_no_file, is_url, split_file_list
from idlepool.protocol.files import MAX_FILES_PER_JOB, FileEntry, is_contained, is_text
from idlepool.protocol.ids import AttemptId

POLL_SECONDS = 20.0
NAMED_FOLDER = ".idlepool-named"
"""Stands for what the submit file names: `3` in it is the fourth of `named_paths`."""
_LONGEST_NAME = 2048


def named_paths(job: ClassAd) -> tuple[str, ...]:
    """The job's inputs that may lie outside its folder, as written."""
    written = [str(job.get("In", "")), *split_file_list(str(job.get("TransferInput", "")))]
    local = (path for path in written if path and not is_url(path) and not is_no_file(path))
    return tuple(path for path in local if PureWindowsPath(path).root or ".." in path.split("/"))


def is_named(name: str) -> bool:
    return name.partition("/")[0] == NAMED_FOLDER


def as_written(name: str, job: ClassAd) -> str:
    """A name in `NAMED_FOLDER` as the job's user knows it. Any other is unchanged."""
    number, _, below = name.removeprefix(f"{NAMED_FOLDER}/").partition("/")
    written = {str(at): path for at, path in enumerate(named_paths(job))}.get(number) if is_named(name) else None
    if written is None:
        return name
    return f"{written.rstrip('/')}/{below}" if below else written


def may_be_served(name: str) -> bool:
    is_hidden = any(part.startswith(".") for part in name.removeprefix(f"{NAMED_FOLDER}/").split("/"))
    return len(name) <= _LONGEST_NAME and is_contained(name) and is_text(name) and not is_hidden


class Question(Struct, frozen=True):
    attempt: AttemptId
    name: Annotated[str, Meta(max_length=_LONGEST_NAME)]
    """Empty for the submit folder itself."""
    is_listing: bool = False
    room_kib: int = 0
    """A larger file is described, but not sent."""
    is_look: bool = False
    """The file is not read, so its entry has a size and no hash."""


class Answer(Struct, frozen=True, omit_defaults=True):
    entries: Annotated[tuple[FileEntry, ...], Meta(max_length=MAX_FILES_PER_JOB)] = ()
    """The one that was asked for, if it is there, with its content in the store. For a listing, bare names."""
    is_unreadable: bool = False


class Reply(Struct, frozen=True):
    question: Question
    answer: Answer
