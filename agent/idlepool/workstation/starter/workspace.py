"""An attempt's folder: laying out its inputs, and finding its outputs afterwards."""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import DEFAULT_BUFFER_SIZE
from pathlib import Path, PurePosixPath
from typing import IO

from idlepool.formats.file_names import unstorable
from idlepool.formats.systems import THIS_SYSTEM, WINDOWS
from idlepool.protocol.files import FileEntry, Outputs
from idlepool.protocol.harvest import Found, UnfitOutput
from idlepool.protocol.inputs import Inputs

_LONGEST_FOLDER_PATH = 2048


class UnfitInput(Exception):
    pass


class Workspace:
    def __init__(self, folder: Path, hashed: Callable[[int], None] = lambda size: None) -> None:
        self._hashed = hashed
        self.folder = folder
        self.scratch = folder / "work"
        self._files = _taken_literally(self.scratch)
        self.stdin = folder / "stdin"
        self.stdout = folder / "stdout"
        self.stderr = folder / "stderr"
        self.result_file = folder / "result.json"
        self.disk_kib = 0
        self.program = ""
        self._staged: dict[str, tuple[int, int, int]] = {}
        self._staged_folders: set[str] = set()

    def stage(self, inputs: Inputs, fetch: Callable[[FileEntry, IO[bytes]], None]) -> None:
        entries = list(filter(None, (*inputs.files, inputs.executable)))
        if flaw := unstorable((entry.name for entry in entries), THIS_SYSTEM):
            raise UnfitInput(flaw)
        self.program = inputs.executable.name if inputs.executable else ""
        self.folder.mkdir(parents=True, exist_ok=True)
        self.scratch.mkdir(exist_ok=True)
        if inputs.stdin:
            with self.stdin.open("wb") as file:
                fetch(inputs.stdin, file)
        for entry in entries:
            path = self._files / entry.name
            folder = entry.name if entry.is_folder else entry.name.rpartition("/")[0]
            if folder and folder not in self._staged_folders:
                (self._files / folder).mkdir(parents=True, exist_ok=True)
                self._staged_folders.update((folder, *map(str, PurePosixPath(folder).parents)))
            if entry.is_folder:
                continue
            with open(path, "wb", buffering=DEFAULT_BUFFER_SIZE) as file:  # Given a size, it asks the system less.
                fetch(entry, file)
            path.chmod(0o755 if entry.executable or entry is inputs.executable else 0o644)
            # Dated a little in the past, so that even the quickest rewrite of an input shows as a change.
            written = path.stat().st_mtime_ns - 10**9
            os.utime(path, ns=(written, written))
            self._staged[entry.name] = _fingerprint(path.stat())

    def data_inputs(self) -> set[str]:
        """The files and folders that were staged, but for the program, without which no job starts again."""
        return (self._staged.keys() | self._staged_folders) - {".", self.program}

    @contextmanager
    def leaving_unchanged(self, name: str) -> Iterator[None]:
        """An input that is as it was staged still counts as that, though its time is set meanwhile."""
        path = self._files / name
        was_intact = self._staged.get(name) == _fingerprint(path.stat())
        yield
        if was_intact:
            self._staged[name] = _fingerprint(path.stat())

    def meddling_with(self, name: str) -> str:
        """What has become of a staged file since, as antivirus software may do. Empty if it is as it was."""
        path = self._files / name
        try:
            with open(path, "rb", buffering=0):
                is_intact = self._staged[name] == _fingerprint(path.stat())
        except FileNotFoundError:
            return "deleted"
        except OSError:
            return "locked"
        return "changed" if not is_intact else "" if os.access(path, os.X_OK) else "locked"

    def cut_streams(self, size: int) -> None:
        for stream in (self.stdout, self.stderr):
            if stream.exists() and stream.stat().st_size > size:
                os.truncate(stream, size)

    def streams(self, *, stdout: bool, stderr: bool) -> Outputs:
        return Outputs(
            FileEntry.of(self.stdout, "stdout", self._hashed) if stdout else None,
            FileEntry.of(self.stderr, "stderr", self._hashed) if stderr else None,
        )

    def survey(self) -> dict[str, Found]:
        """Call it once no job process is left."""
        contents = dict(self._contents())
        self.disk_kib = sum(map(_bytes_on_disk, contents.values())) // 1024
        return {name: self._found(name, details) for name, details in contents.items()}

    def path_of(self, name: str) -> Path:
        return self._files / name

    def entry_for(self, name: str) -> FileEntry:
        path = self._files / name
        return FileEntry(name, is_folder=True) if path.is_dir() else FileEntry.of(path, name, self._hashed)

    def located(self, outputs: Outputs) -> Iterator[tuple[Path, FileEntry]]:
        for entry in outputs.stored():
            stream = self.stdout if entry is outputs.stdout else self.stderr if entry is outputs.stderr else None
            yield stream or self._files / entry.name, entry

    def _found(self, name: str, details: os.stat_result) -> Found:
        if not _is_plain(details):
            is_special = stat.S_ISFIFO(details.st_mode) or stat.S_ISSOCK(details.st_mode)
            return Found("pipe or socket" if is_special else "link", is_new=True)
        if stat.S_ISDIR(details.st_mode):
            return Found("folder", name not in self._staged_folders)
        return Found("file", self._staged.get(name) != _fingerprint(details))

    def _contents(self) -> Iterator[tuple[str, os.stat_result]]:
        """Links, junctions, pipes and sockets are listed, but never followed or opened."""
        unvisited = [""] if _is_plain(self._files.lstat()) else []
        while unvisited:
            prefix = unvisited.pop()
            if len(os.fsencode(prefix)) > _LONGEST_FOLDER_PATH:
                raise UnfitOutput("the job left folders nested too deeply to bring back", errno.ENAMETOOLONG)
            folder = os.fspath(self._files / prefix)
            for name in sorted(os.listdir(folder)):
                details = os.lstat(folder + os.sep + name)
                if _is_plain(details) and stat.S_ISDIR(details.st_mode):
                    unvisited.append(f"{prefix}{name}/")
                yield prefix + name, details


def _is_plain(details: os.stat_result) -> bool:
    is_reparse_point = getattr(details, "st_file_attributes", 0) & stat.FILE_ATTRIBUTE_REPARSE_POINT
    return not is_reparse_point and (stat.S_ISDIR(details.st_mode) or stat.S_ISREG(details.st_mode))


def _taken_literally(folder: Path) -> Path:
    """Below such a path Windows sets no limit on length, and reads `nul` or `name.` as the file that a job made."""
    path = os.path.abspath(folder)
    return Path(f"\\\\?\\{path}") if THIS_SYSTEM == WINDOWS and not path.startswith("\\\\") else folder


def _bytes_on_disk(details: os.stat_result) -> int:
    blocks: int | None = getattr(details, "st_blocks", None)
    return details.st_size if blocks is None else blocks * 512


def _fingerprint(details: os.stat_result) -> tuple[int, int, int]:
    return details.st_ino, details.st_size, details.st_mtime_ns
