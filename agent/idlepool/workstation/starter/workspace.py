"""An attempt's folder: laying out its inputs, and finding its outputs afterwards."""

import errno
import os
import posixpath
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from idlepool.formats.file_names import unstorable
from idlepool.formats.systems import THIS_SYSTEM, WINDOWS
from idlepool.protocol.files import MAX_FILES_PER_JOB, FileEntry, Inputs, Outputs, is_text

_LONGEST_FOLDER_PATH = 2048


class UnfitInput(Exception):
    pass


class UnfitOutput(Exception):
    def __init__(self, reason: str, subcode: int) -> None:
        super().__init__(reason)
        self.subcode = subcode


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
        self._staged: dict[str, tuple[int, int, int]] = {}

    def stage(self, inputs: Inputs, fetch: Callable[[FileEntry, IO[bytes]], None]) -> None:
        entries = list(filter(None, (*inputs.files, inputs.executable)))
        if flaw := unstorable((entry.name for entry in entries), THIS_SYSTEM):
            raise UnfitInput(flaw)
        self.scratch.mkdir(parents=True, exist_ok=True)
        if inputs.stdin:
            with self.stdin.open("wb") as file:
                fetch(inputs.stdin, file)
        for entry in entries:
            path = self._files / entry.name
            (path if entry.is_folder else path.parent).mkdir(parents=True, exist_ok=True)
            if entry.is_folder:
                continue
            with path.open("wb") as file:
                fetch(entry, file)
            path.chmod(0o755 if entry.executable or entry is inputs.executable else 0o644)
            # Dated a little in the past, so that even the quickest rewrite of an input shows as a change.
            written = path.stat().st_mtime_ns - 10**9
            os.utime(path, ns=(written, written))
            self._staged[entry.name] = _fingerprint(path.stat())

    def meddling_with(self, name: str) -> str:
        """What has become of a staged file since, as antivirus software may do. Empty if it is as it was."""
        path = self._files / name
        try:
            with path.open("rb"):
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

    def outputs(self, wanted: list[str] | None) -> tuple[FileEntry, ...]:
        """Those named, or else every new or changed file that is not hidden. Call it once no job process is left."""
        found = dict(self._contents())
        self.disk_kib = sum(map(_bytes_on_disk, found.values())) // 1024
        if wanted is None:
            names = [name for name, details in found.items() if self._is_new(name, details)]
        else:
            names = list(dict.fromkeys(name for each in wanted for name in _within(each, found)))
        if len(names) > MAX_FILES_PER_JOB:
            raise UnfitOutput(
                f"the job left {len(names):,} output files, and the limit is {MAX_FILES_PER_JOB:,}: "
                "pack them into an archive, or name fewer in transfer_output_files",
                errno.EMFILE,
            )
        for name in names:
            if not is_text(name):
                raise UnfitOutput(f"the name of the output file {name!a} is not UTF-8", errno.EILSEQ)
        return tuple(
            FileEntry(name, is_folder=True)
            if stat.S_ISDIR(found[name].st_mode)
            else FileEntry.of(self._files / name, name, self._hashed)
            for name in names
        )

    def located(self, outputs: Outputs) -> Iterator[tuple[Path, FileEntry]]:
        for entry in outputs.stored():
            stream = self.stdout if entry is outputs.stdout else self.stderr if entry is outputs.stderr else None
            yield stream or self._files / entry.name, entry

    def _is_new(self, name: str, details: os.stat_result) -> bool:
        if not stat.S_ISREG(details.st_mode) or name.startswith(".") or "__pycache__" in name.split("/"):
            return False
        return self._staged.get(name) != _fingerprint(details)

    def _contents(self) -> Iterator[tuple[str, os.stat_result]]:
        """Files and folders alone: links, junctions, pipes and sockets are never followed or opened."""
        unvisited = [""] if _is_plain(self._files.lstat()) else []
        while unvisited:
            prefix = unvisited.pop()
            if len(os.fsencode(prefix)) > _LONGEST_FOLDER_PATH:
                raise UnfitOutput("the job left folders nested too deeply to bring back", errno.ENAMETOOLONG)
            for name in sorted(os.listdir(self._files / prefix)):
                details = (self._files / prefix / name).lstat()
                if _is_plain(details):
                    if stat.S_ISDIR(details.st_mode):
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


def _within(wanted: str, found: dict[str, os.stat_result]) -> list[str]:
    name = posixpath.normpath(wanted)
    if name == ".":
        return list(found)
    if name not in found:
        raise UnfitOutput(
            f"transfer_output_files names {wanted}, but the job left no such file or folder (links do not count)",
            errno.ENOENT,
        )
    if not stat.S_ISDIR(found[name].st_mode):
        return [name]
    return [name, *(each for each in found if each.startswith(f"{name}/"))]
