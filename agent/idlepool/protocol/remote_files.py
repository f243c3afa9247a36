"""What a workstation asks about a job's submit folder, and what the job's shadow answers."""

from typing import Annotated

from msgspec import Meta, Struct

from idlepool.protocol.files import MAX_FILES_PER_JOB, FileEntry, is_contained, is_text
from idlepool.protocol.ids import AttemptId

POLL_SECONDS = 20.0
_LONGEST_NAME = 2048


def may_be_served(name: str) -> bool:
    is_hidden = any(part.startswith(".") for part in name.split("/"))
    return len(name) <= _LONGEST_NAME and is_contained(name) and is_text(name) and not is_hidden


class Question(Struct, frozen=True):
    attempt: AttemptId
    name: Annotated[str, Meta(max_length=_LONGEST_NAME)]
    """Empty for the submit folder itself."""
    is_listing: bool = False
    room_kib: int = 0
    """A larger file is described, but not sent."""


class Answer(Struct, frozen=True, omit_defaults=True):
    entries: Annotated[tuple[FileEntry, ...], Meta(max_length=MAX_FILES_PER_JOB)] = ()
    """The one that was asked for, if it is there, with its content in the store. For a listing, bare names."""
    is_unreadable: bool = False


class Reply(Struct, frozen=True):
    question: Question
    answer: Answer
