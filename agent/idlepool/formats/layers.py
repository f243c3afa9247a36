"""A container image's layer, read as a stream: https://github.com/opencontainers/image-spec/blob/main/layer.md"""

import gzip
import io
import tarfile
import zlib
from collections.abc import Iterator
from typing import IO, Any, cast

import zstandard

MAX_ENTRIES = 2_000_000
"""In all the layers of one image."""
DAMAGE = (tarfile.TarError, gzip.BadGzipFile, zlib.error, zstandard.ZstdError, EOFError, ValueError, RecursionError)
"""What reading raises for bytes that are not what they should be."""
_BLOCK_KIB = 4
_LONGEST_HEADER_BYTES = 1 << 20
_HEADERS = tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK
_ZSTD_FRAME, _ZSTD_SKIPPED_FRAME = b"\x28\xb5\x2f\xfd", b"\x2a\x4d\x18"


class _Entry(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """The hook that `tarfile` leaves for subclasses. It reads an extended header whole, whatever its size."""
        if self.size < 0 or (self.type in _HEADERS and self.size > _LONGEST_HEADER_BYTES):
            raise tarfile.ReadError("a header of impossible size")
        return super()._proc_member(archive)  # type: ignore[misc]


def decompressed(file: io.BufferedReader) -> io.BufferedReader:
    """By its content, since `docker save` names no types."""
    start = file.peek(4)[:4]
    if start.startswith(b"\x1f\x8b"):
        return io.BufferedReader(cast(io.RawIOBase, gzip.GzipFile(fileobj=file)))
    if start == _ZSTD_FRAME or start[1:] == _ZSTD_SKIPPED_FRAME:
        frames = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
        return io.BufferedReader(cast(io.RawIOBase, frames))
    return file


def entries(stream: io.BufferedReader) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Each with its content if it is a plain file, which can be read until the next is asked for."""
    if not stream.peek(1):
        return
    with tarfile.open(fileobj=stream, mode="r|", tarinfo=_Entry) as archive:
        while entry := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # It would keep them all.
            if entry.size < 0:
                raise tarfile.ReadError("a file of impossible size")
            yield entry, archive.extractfile(entry) if entry.isreg() else None


def kib_of(entry: tarfile.TarInfo) -> int:
    """The most that it takes on a usual disk, with its place in its folder."""
    return (entry.size // (_BLOCK_KIB << 10) + 1) * _BLOCK_KIB + 1
