"""Files as they travel: a name, and content known by its SHA-256."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, json

from idlepool.classad import ClassAd

Sha256 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
EMPTY_SHA256 = hashlib.sha256().hexdigest()
MAX_FILES_PER_JOB = 50_000
MAX_NAMES_BYTES = 8 << 20
"""Of a job's inputs, or its outputs, so that the message that lists them is never too large to be read."""
SMALL_FILE_BYTES = 1 << 20
"""Up to this size a file never waits behind larger ones, and its upload starts afresh instead of asking where."""
KEPT_UNUSED_SECONDS = 86400
"""How long the store keeps a file that no job names: time to finish a submit, or to submit the same inputs again."""
_LEADS_ELSEWHERE = 0x20000000
"""The "name surrogate" bit of a reparse tag. Folders that OneDrive keeps have a tag without it."""
_PIECE_BYTES = 1 << 18


def is_contained(name: str) -> bool:
    """Whether `name`, with `/` between its parts, stays below the folder that it is joined to."""
    return "\0" not in name and all(part not in ("", ".", "..") for part in name.split("/"))


def is_link(details: os.stat_result) -> bool:
    """For the result of `lstat`. A junction on Windows looks like a plain folder but for its tag."""
    return stat.S_ISLNK(details.st_mode) or bool(getattr(details, "st_reparse_tag", 0) & _LEADS_ELSEWHERE)


def is_text(name: str) -> bool:
    """False for a name whose bytes are not UTF-8, which no message can carry."""
    return not any("\ud800" <= character <= "\udfff" for character in name)


def size_of_names(names: Iterable[str]) -> int:
    return len(json.encode(list(names)))


def stream_name(job: ClassAd, attribute: str) -> str | None:
    """The submitter's path for the job's In, Out or Err, if it has one."""
    return stream_path(str(job.get("Iwd", "")), job.evaluate(attribute))


def stream_path(folder: str, name: object) -> str | None:
    if not isinstance(name, str) or name in ("", "/dev/null"):
        return None
    return os.path.normpath(os.path.join(folder, name))


class FileEntry(Struct, frozen=True, omit_defaults=True):
    name: str
    sha256: Sha256 = EMPTY_SHA256
    size: Annotated[int, Meta(ge=0)] = 0
    executable: bool = False
    is_folder: bool = False

    def __post_init__(self) -> None:
        if not is_contained(self.name):
            raise ValueError(f"the file name {self.name!r} leads outside its folder")

    @classmethod
    def of(cls, path: Path, name: str, progress: Callable[[int], None] = lambda size: None) -> "FileEntry":
        digest = hashlib.sha256()
        with open(path, "rb", buffering=0) as file:
            while piece := file.read(_PIECE_BYTES):
                progress(len(piece))
                digest.update(piece)
            return cls(name, digest.hexdigest(), file.tell(), executable=bool(os.fstat(file.fileno()).st_mode & 0o100))


def in_store(*entries: FileEntry | None) -> Iterator[FileEntry]:
    """Empty files and folders need no place in the store."""
    return (entry for entry in entries if entry and entry.sha256 != EMPTY_SHA256)


class Outputs(Struct, frozen=True, omit_defaults=True):
    stdout: FileEntry | None = None
    stderr: FileEntry | None = None
    files: Annotated[tuple[FileEntry, ...], Meta(max_length=MAX_FILES_PER_JOB)] = ()
    removed: Annotated[tuple[FileEntry, ...], Meta(max_length=MAX_FILES_PER_JOB)] = ()
    """What a standard-universe job removed from its submit folder, or renamed, as it was when fetched."""

    def stored(self) -> Iterator[FileEntry]:
        return in_store(self.stdout, self.stderr, *self.files)
