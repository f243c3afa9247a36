"""Finding and hashing the files that travel with a job."""

import os
import posixpath
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from idlepool.classad import ClassAd
from idlepool.errors import UserError
from idlepool.formats.submit import Cluster
from idlepool.formats.submit.file_lists import is_url, split_file_list
from idlepool.protocol.files import MAX_FILES_PER_JOB, FileEntry, is_contained, is_text, stream_name
from idlepool.protocol.https import Refused
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.pool_client import PoolClient

READS = frozenset({"cmd", "transferexecutable", "iwd", "in", "transferinput", "preserverelativepaths"})
"""The attributes that decide a job's inputs."""
SOFTWARE = ("SoftwareFile", "SoftwarePackages", "ContainerImage", "DockerImage")
"""The attributes by which a job asks for software."""
_SURELY_KEPT_SECONDS = 1
"""Far less than the store keeps a file that it was asked about, even when it is short of room."""

Progress = Callable[[str, int, str], AbstractContextManager[Callable[[int], None]]]
"""Given a label, a total and a unit, it gives what is told of each advance. `cli.progress.bar` is one."""


def unshown(label: str, total: int, unit: str) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda amount: None)


def asks_for_software(cluster: Cluster) -> bool:
    return any(name in each for each in (cluster.ad, cluster.varying()) for name in SOFTWARE)


def brings_environment(job: ClassAd) -> bool:
    return "SoftwareFile" in job or "SoftwarePackages" in job


def image_named_by(job: ClassAd) -> str:
    return str(job.get("ContainerImage") or job.get("DockerImage") or "")


def listed(job: ClassAd) -> Iterator[tuple[Path, str]]:
    """Each file and folder of `transfer_input_files`, and its name in scratch. URLs are left to the workstation."""
    names: set[str] = set()
    for written in split_file_list(str(job.get("TransferInput", ""))):
        if is_url(written):
            continue
        top = Path(str(job["Iwd"])) / written
        arrives_as = "" if written.endswith("/") and top.is_dir() else top.name
        keeps_path = job.get("PreserveRelativePaths") is True and not os.path.isabs(written)
        if keeps_path and is_contained(posixpath.normpath(written)):
            arrives_as = posixpath.normpath(written)
        for path, name in _tree(top, arrives_as, ()):
            names.add(name)
            if len(names) > MAX_FILES_PER_JOB:
                cause = f"a job may have at most {MAX_FILES_PER_JOB:,} input files"
                raise UserError(cause, file=top, fix="Pack them into an archive.")
            yield path, name


def _tree(path: Path, name: str, ancestors: tuple[str, ...]) -> Iterator[tuple[Path, str]]:
    if not is_text(name):
        raise UserError("this input's name is not UTF-8", file=ascii(str(path)), fix="Rename it.")
    if name:
        yield path, name
    if not os.path.isdir(path):
        return
    real = os.path.realpath(path)
    if real in ancestors:
        raise UserError("this link leads back to a folder that holds it", file=path, fix="Remove it.")
    for child in sorted(path.iterdir()):
        yield from _tree(child, f"{name}/{child.name}".lstrip("/"), (*ancestors, real))


class InputFinder:
    """Reads each file once, however many jobs name it."""

    def __init__(self, progress: Progress = unshown) -> None:
        self._progress = progress
        self.sources: dict[str, tuple[Path, FileEntry]] = {}
        self._hashed: dict[str, FileEntry] = {}

    def inputs_of(self, job: ClassAd) -> Inputs:
        files = {
            name: FileEntry(name, is_folder=True) if path.is_dir() else self._file(path, name)
            for path, name in listed(job)
        }
        program, stdin = Path(str(job["Cmd"])), stream_name(job, "In")
        return Inputs(
            executable=self._file(program, program.name) if job.get("TransferExecutable", True) else None,
            stdin=self._file(Path(stdin), "stdin") if stdin else None,
            files=tuple(files.values()),
        )

    def upload(self, client: PoolClient) -> None:
        """Sends what the store lacks, until it has everything at once: after a very long upload it may not."""
        filled = [sha256 for sha256, (_, entry) in self.sources.items() if entry.size]
        sizes = [self.sources[sha256][1].size for sha256 in filled]
        began = time.time()
        while missing := [self.sources[sha256] for sha256 in (client.missing_files(filled, sizes) if filled else ())]:
            with self._progress("Uploading inputs", sum(entry.size for _, entry in missing), "B") as advance:
                for path, entry in missing:
                    try:
                        client.upload(path, entry, advance=advance)
                    except Refused as refusal:
                        refusal.file = path
                        raise
            if 0 <= time.time() - began < _SURELY_KEPT_SECONDS:
                return

    def _file(self, path: Path, name: str) -> FileEntry:
        real = os.path.realpath(path)  # Jobs in folders of their own each have their own way to a shared file.
        if real not in self._hashed:
            if not path.is_file():
                raise UserError("this input is neither a file nor a folder", file=path, fix="Remove it.")
            with self._progress(f"Reading {path.name}", path.stat().st_size, "B") as advance:
                entry = self._hashed[real] = FileEntry.of(path, path.name, advance)
            self.sources[entry.sha256] = path, entry
        hashed = self._hashed[real]
        return FileEntry(name, hashed.sha256, hashed.size, hashed.executable)
