"""Layers and descriptions in the submitter's cache, by digest, with notes on what was learnt of them."""

import hashlib
import io
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, TypeVar

import msgspec

from idlepool.durable import write_file
from idlepool.submitter.images.documents import MAX_DOCUMENT_BYTES, damaged
from idlepool.submitter.software.cache import Cache

_T = TypeVar("_T")


class Blobs:
    def __init__(self, cache: Cache) -> None:
        self.cache = cache

    def path(self, digest: str) -> Path:
        return self.cache.path(digest.removeprefix("sha256:"))

    def has(self, digest: str) -> bool:
        return self.cache.use(digest.removeprefix("sha256:"))

    def document(self, digest: str) -> bytes:
        if self.path(digest).stat().st_size > MAX_DOCUMENT_BYTES:
            raise damaged("its description is too long")
        return self.path(digest).read_bytes()

    def add(self, stream: IO[bytes], expected: str = "") -> str:
        """Returns the digest."""
        with self.cache.workshop() as folder:
            with (folder / "draft").open("wb") as file:
                shutil.copyfileobj(stream, file)
            return self.adopt(folder / "draft", expected)

    def adopt(self, draft: Path, expected: str) -> str:
        digest = f"sha256:{self.cache.adopt(draft)}"
        if expected and digest != expected:
            raise damaged(f"{expected[:19]} does not match its digest")
        return digest

    def recall(self, about: str, kind: type[_T]) -> _T | None:
        with suppress(OSError, msgspec.DecodeError):
            os.utime(self._note(about))
            return msgspec.json.decode(self._note(about).read_bytes(), type=kind)
        return None

    def remember(self, about: str, note: object) -> None:
        write_file(self._note(about), msgspec.json.encode(note))

    def _note(self, about: str) -> Path:
        return self.cache.resolutions / hashlib.sha256(os.fsencode(about)).hexdigest()


class _Tapped(io.RawIOBase):
    def __init__(self, stream: IO[bytes], tap: Callable[[bytes], object]) -> None:
        self._stream, self._tap = stream, tap

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        self._tap(piece := self._stream.read(len(buffer)))
        buffer[: len(piece)] = piece
        return len(piece)


def tapped(stream: IO[bytes], tap: Callable[[bytes], object]) -> io.BufferedReader:
    """The same bytes, of which `tap` sees each piece."""
    raw: io.RawIOBase = _Tapped(stream, tap)
    return io.BufferedReader(raw, 1 << 16)


def counted(stream: IO[bytes], advance: Callable[[int], None]) -> io.BufferedReader:
    return tapped(stream, lambda piece: advance(len(piece)))
