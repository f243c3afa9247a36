"""A backup's format: a zip file of the authority, the queue and the stored files, with a list of their hashes."""

import hashlib
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated

import msgspec

from idlepool.durable import sync_file
from idlepool.errors import UserError
from idlepool.protocol.files import Sha256

AUTHORITY, QUEUE, FILES = "authority.pem", "queue.sqlite", "files"
"""Named as in the manager's folder."""

_FORMAT = 1
_MANIFEST = "idlepool-backup.json"
_FIRST_MEMBER_AT = 30
"""In any zip file, where the first member's name starts."""
_PIECE_BYTES = 1 << 20
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, msgspec.DecodeError)
_Name = Annotated[str, msgspec.Meta(pattern=r"\A(authority\.pem|queue\.sqlite|files/[0-9a-f]{64})\Z")]


class _OfAnyRelease(msgspec.Struct):
    format: int


class Manifest(msgspec.Struct):
    format: int
    taken_at: Annotated[float, msgspec.Meta(ge=0, le=1e11)]
    contents: dict[_Name, Sha256]


class ArchiveWriter:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.contents: dict[str, str] = {}

    def add(self, name: str, path: Path) -> str:
        """Returns the hash of what was read."""
        member = zipfile.ZipInfo(name)
        member.external_attr = 0o100600 << 16
        # Stored files are mostly compressed already, and may be very large.
        member.compress_type = zipfile.ZIP_DEFLATED if name == QUEUE else zipfile.ZIP_STORED
        with path.open("rb") as source, self._archive.open(member, "w", force_zip64=True) as copy:
            self.contents[name] = _copied(source, copy)
        return self.contents[name]


@contextmanager
def writing(file: IO[bytes], taken_at: float) -> Iterator[ArchiveWriter]:
    with zipfile.ZipFile(file, "w") as archive:
        writer = ArchiveWriter(archive)
        yield writer
        archive.writestr(_MANIFEST, msgspec.json.encode(Manifest(_FORMAT, taken_at, writer.contents)))


def is_backup(path: Path) -> bool:
    """By its first bytes alone, so one that was cut short counts."""
    with path.open("rb") as file:
        start = file.read(_FIRST_MEMBER_AT + len(AUTHORITY))
    return start.startswith(b"PK\3\4") and start[_FIRST_MEMBER_AT:] == AUTHORITY.encode()


class ArchiveReader:
    def __init__(self, archive: zipfile.ZipFile, path: Path) -> None:
        self._archive, self._path = archive, path
        with _refusing_damage(path, "its list of contents"):
            if any(member.header_offset < 0 for member in archive.infolist()):
                raise ValueError  # zipfile would seek there, and that would look like a fault of the disk.
            listing = archive.read(_MANIFEST)
            if msgspec.json.decode(listing, type=_OfAnyRelease).format > _FORMAT:
                raise UserError("a newer idlepool wrote this backup", file=path, fix="Upgrade idlepool.")
            self.manifest = msgspec.json.decode(listing, type=Manifest)
            names = {AUTHORITY, QUEUE, *self.manifest.contents}
            self.size = sum(archive.getinfo(name).file_size for name in names)

    def extract(self, name: str, folder: Path) -> None:
        with _refusing_damage(self._path, name), self._archive.open(name) as source, (folder / name).open("xb") as copy:
            (folder / name).chmod(0o600)
            if _copied(source, copy) != self.manifest.contents[name]:
                raise ValueError
            copy.flush()
            sync_file(copy.fileno())


@contextmanager
def reading(path: Path) -> Iterator[ArchiveReader]:
    if not is_backup(path):
        raise UserError("this is not an idlepool backup", file=path, fix="Give a file that `idlepool backup` wrote.")
    with _refusing_damage(path, "its end"):
        archive = zipfile.ZipFile(path)
    with archive:
        yield ArchiveReader(archive, path)


@contextmanager
def _refusing_damage(path: Path, part: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE:
        cause = f"this backup is damaged: {part} is missing or is not as it was written"
        raise UserError(cause, file=path, fix="Copy it again, or use another.") from None


def _copied(source: IO[bytes], copy: IO[bytes]) -> str:
    digest = hashlib.sha256()
    while piece := source.read(_PIECE_BYTES):
        digest.update(piece)
        copy.write(piece)
    return digest.hexdigest()
