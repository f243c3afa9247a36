"""An attempt's folder: laying out its inputs, and finding its outputs afterwards."""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from idlepool.protocol.files import MAX_FILES_PER_JOB, FileEntry, Inputs, Outputs, is_text

_LONGEST_FOLDER_PATH = 2048


class UnfitOutput(Exception):
    def __init__(self, reason: str, subcode: int) -> None:
        super().__init__(reason)
        self.subcode = subcode


class Workspace:
    def __init__(self, folder: Path, hashed: Callable[[int], None] = lambda size: None) -> None:
        self._hashed = hashed
        self.folder = folder
        self.scratch = folder / "work"
        self.stdin = folder / "stdin"
        self.stdout = folder / "stdout"
        self.stderr = folder / "stderr"
        self.result_file = folder / "result.json"
        self.disk_kib = 0
        self._staged: dict[str, tuple[int, int, int]] = {}

    def stage(self, inputs: Inputs, fetch: Callable[[FileEntry, IO[bytes]], None]) -> None:
        self.scratch.mkdir(parents=True, exist_ok=True)
        if inputs.stdin:
            with self.stdin.open("wb") as file:
                fetch(inputs.stdin, file)
        for entry in filter(None, (*inputs.files, inputs.executable)):
            path = self.scratch / entry.name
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
        self.disk_kib = sum(details.st_blocks for details in found.values()) // 2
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
            else FileEntry.of(self.scratch / name, name, self._hashed)
            for name in names
        )

    def located(self, outputs: Outputs) -> Iterator[tuple[Path, FileEntry]]:
        for entry in outputs.stored():
            stream = self.stdout if entry is outputs.stdout else self.stderr if entry is outputs.stderr else None
            yield stream or self.scratch / entry.name, entry

    def _is_new(self, name: str, details: os.stat_result) -> bool:
        if not stat.S_ISREG(details.st_mode) or name.startswith(".") or "__pycache__" in name.split("/"):
            return False
        return self._staged.get(name) != _fingerprint(details)

    def _contents(self) -> Iterator[tuple[str, os.stat_result]]:
        """Files and folders alone: links, pipes and sockets are never followed or opened."""
        unvisited = [""]
        while unvisited:
            prefix = unvisited.pop()
            if len(os.fsencode(prefix)) > _LONGEST_FOLDER_PATH:
                raise UnfitOutput("the job left folders nested too deeply to bring back", errno.ENAMETOOLONG)
            for entry in sorted(os.scandir(self.scratch / prefix), key=lambda entry: entry.name):
                details = entry.stat(follow_symlinks=False)
                if stat.S_ISDIR(details.st_mode):
                    unvisited.append(f"{prefix}{entry.name}/")
                if stat.S_ISDIR(details.st_mode) or stat.S_ISREG(details.st_mode):
                    yield prefix + entry.name, details


def _fingerprint(details: os.stat_result) -> tuple[int, int, int]:
    return details.st_ino, details.st_size, details.st_mtime_ns


def _within(wanted: str, found: dict[str, os.stat_result]) -> list[str]:
    name = os.path.normpath(wanted)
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
