"""A job's saved work as compressed files: packing it beside scratch, and laying it out over the inputs."""

import errno
import os
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import IO, NamedTuple, cast

import msgspec
from msgspec.structs import replace

from idlepool.protocol.decoding import decode
from idlepool.protocol.files import MAX_FILES_PER_JOB, FileEntry, Outputs
from idlepool.protocol.harvest import UnfitOutput
from idlepool.workstation.sandbox import wipe
from idlepool.workstation.starter.layout import LAYOUT_NAME, LONGEST_LAYOUT_BYTES, Layout, apply_stamps, links_to_make
from idlepool.workstation.starter.workspace import Workspace

_PIECE_BYTES = 1 << 18
_QUICK_LEVEL = 1


class Damaged(Exception):
    pass


class Snapshot(NamedTuple):
    folder: Path
    contents: Outputs

    def located(self) -> Iterator[tuple[Path, FileEntry]]:
        return ((self.folder / entry.sha256, entry) for entry in self.contents.stored())


def pack(workspace: Workspace, names: list[str], layout: Layout, folder: Path, pace: Callable[[int], None]) -> Snapshot:
    """Call it once no job process is left."""
    import zstandard  # Late: an idle agent is spared its memory.

    compressor, numbers = zstandard.ZstdCompressor(level=_QUICK_LEVEL), count()

    def packed(path: Path, name: str) -> FileEntry:
        if path.is_dir():
            return FileEntry(name, is_folder=True)
        details = path.stat()
        entry = FileEntry(name)
        if details.st_size:
            partial = folder / str(next(numbers))
            with path.open("rb") as file, compressor.stream_writer(partial.open("wb")) as copy:
                while piece := file.read(_PIECE_BYTES):
                    pace(len(piece))
                    copy.write(piece)
            entry = FileEntry.of(partial, name)
            partial.replace(folder / entry.sha256)
        return replace(entry, executable=bool(details.st_mode & 0o100))

    folder.mkdir()
    stdout, stderr = (packed(path, path.name) if path.exists() else None for path in _streams(workspace))
    files = [packed(workspace.path_of(name), name) for name in names]
    if layout != Layout():
        size = (path := folder / LAYOUT_NAME).write_bytes(msgspec.json.encode(layout))
        if size > LONGEST_LAYOUT_BYTES or len(files) >= MAX_FILES_PER_JOB:
            raise UnfitOutput("the job left too many files and links: pack them into an archive", errno.EMFILE)
        files.append(packed(path, LAYOUT_NAME))
    return Snapshot(folder, Outputs(stdout, stderr, tuple(files)))


def lay_out(workspace: Workspace, contents: Outputs, fetch: Callable[[FileEntry, IO[bytes]], None], room: int) -> None:
    """Raises Damaged, also for more than `room` bytes. The files differ from what was staged, so they are outputs."""
    files = {entry.name: entry for entry in contents.files}
    layout = _read_layout(workspace, files.pop(LAYOUT_NAME), fetch) if LAYOUT_NAME in files else Layout()
    links = links_to_make(workspace, layout, files)
    for name in sorted(workspace.data_inputs().intersection(layout.deleted)):
        _clear(workspace.path_of(name))
    places = [*zip(_streams(workspace), (contents.stdout, contents.stderr), strict=True)]
    places += [(workspace.path_of(name), entry) for name, entry in files.items()]
    for path, entry in places:
        if entry is None:
            continue
        _make_way(path, entry)
        if not entry.is_folder:
            room = _unpack(entry, path, fetch, room)
    # Links come last, and none lies below another, so nothing is ever written through one.
    for name in links:
        _make_way(workspace.path_of(name), FileEntry(name))
        _clear(workspace.path_of(name))
    apply_stamps(workspace, layout, files)
    for name, target in links.items():
        folder = (link := workspace.path_of(name)).parent.stat()
        link.symlink_to(os.fsdecode(target))
        os.utime(link.parent, ns=(folder.st_atime_ns, folder.st_mtime_ns))


def _read_layout(workspace: Workspace, entry: FileEntry, fetch: Callable[[FileEntry, IO[bytes]], None]) -> Layout:
    _unpack(entry, path := workspace.folder / LAYOUT_NAME, fetch, LONGEST_LAYOUT_BYTES)
    try:
        with path.open("rb") as file:
            return decode(file.read(LONGEST_LAYOUT_BYTES), Layout)
    except msgspec.DecodeError:
        raise Damaged("its list of links, times and deleted inputs is damaged") from None


def _clear(path: Path) -> None:
    if path.is_dir():
        wipe(path)
    else:
        path.unlink(missing_ok=True)


def _streams(workspace: Workspace) -> tuple[Path, Path]:
    return workspace.stdout, workspace.stderr


def _make_way(path: Path, entry: FileEntry) -> None:
    """The job may have put a folder where an input file was, or a file where a folder was."""
    folder = path if entry.is_folder else path.parent
    for above in (folder, *folder.parents)[: entry.name.count("/") + entry.is_folder]:
        if above.is_file():
            above.unlink()
    folder.mkdir(parents=True, exist_ok=True)
    if not entry.is_folder and path.is_dir():
        wipe(path)


def _unpack(entry: FileEntry, path: Path, fetch: Callable[[FileEntry, IO[bytes]], None], room: int) -> int:
    """Returns the room that is left."""
    import zstandard

    with path.open("wb") as file:
        sink = _SparseSink(file, room)
        try:
            with zstandard.ZstdDecompressor().stream_writer(cast(IO[bytes], sink), closefd=False) as unpacking:
                fetch(entry, cast(IO[bytes], unpacking))
        except zstandard.ZstdError:
            raise Damaged(f"its copy of {entry.name} is damaged") from None
        file.truncate()
    path.chmod(0o755 if entry.executable else 0o644)
    return sink.room


class _SparseSink:
    """Leaves holes for runs of zeros, so that a sparse file takes no more of the job's disk than it did."""

    def __init__(self, file: IO[bytes], room: int) -> None:
        self._file, self.room = file, room

    def write(self, piece: bytes) -> int:
        if piece == bytes(len(piece)):
            self._file.seek(len(piece), os.SEEK_CUR)
            return len(piece)
        self.room -= len(piece)
        if self.room < 0:
            raise Damaged("it is far larger than the job's disk")
        return self._file.write(piece)
