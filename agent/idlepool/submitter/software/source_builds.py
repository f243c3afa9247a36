"""Making a wheel, here on the submitter, of a package that has none. Only pure Python serves other machines."""

import os
import re
import shutil
import subprocess
import tarfile
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import msgspec

from idlepool.durable import write_file
from idlepool.protocol.files import FileEntry
from idlepool.submitter.software.downloads import Downloader
from idlepool.submitter.software.messages import state_of
from idlepool.submitter.software.reasons import Unresolved, from_tool
from idlepool.submitter.software.uv_runs import MAX_SECONDS, NO_WINDOW, Uv

_BUILD_FILE = re.compile(r"[^/]+/(setup\.py|pyproject\.toml)")
_COMPILES = re.compile(rb"\b(ext_modules|cythonize|rust_extensions)\b|build-backend\W+(mesonpy|maturin|scikit_build)")


class NeedsCompiler(Exception):
    def __init__(self, package: str) -> None:
        self.package = package


class SourceBuilder:
    def __init__(self, uv: Uv, downloader: Downloader) -> None:
        self._uv, self._downloader, self._cache = uv, downloader, downloader.cache

    def from_folder(self, package: str, project: Path) -> FileEntry:
        """Built once for all platforms, and again when a file of the project has changed, or on the next day."""
        with self._cache.turn("projects", lambda: None):
            note = self._cache.resolutions / f"{state_of([str(project)])}.{int(time.time() // 86400)}"
            with suppress(FileNotFoundError, msgspec.DecodeError):
                wheel = msgspec.json.decode(note.read_bytes(), type=FileEntry)
                if self._cache.use(wheel.sha256):
                    return wheel
            # By way of a source distribution, so that no stale build/ folder gets in, and none is left in the project.
            wheel = self._build(package, project)
            write_file(note, msgspec.json.encode(wheel))
            return wheel

    def from_archive(self, package: str, archive: FileEntry, subdirectory: str) -> FileEntry:
        source = self._cache.path(archive.sha256)
        if any(map(_COMPILES.search, _build_files(source))):  # Finding out by trying can take an hour.
            raise NeedsCompiler(package)
        with self._cache.workshop() as folder:
            named = Path(shutil.copyfile(source, folder / archive.name))
            if not subdirectory:
                return self._build(package, named, "--wheel")
            shutil.unpack_archive(named, folder / "all", filter=None if zipfile.is_zipfile(named) else "data")
            return self._build(package, next((folder / "all").iterdir()) / subdirectory, "--wheel")

    def from_git(self, package: str, repository: dict[str, str]) -> FileEntry:
        url = repository["url"]
        with self._cache.workshop() as folder:
            for arguments in (
                ("clone", "--no-checkout", "--", self._downloader.with_login(url), "."),
                ("checkout", repository["commit-id"], "--"),
                ("submodule", "update", "--init", "--recursive"),
            ):
                ended = subprocess.run(
                    ["git", *arguments],
                    cwd=folder,
                    env=os.environ | {"GIT_TERMINAL_PROMPT": "0"},
                    capture_output=True,
                    encoding="utf-8",
                    errors="replace",
                    timeout=MAX_SECONDS,
                    creationflags=NO_WINDOW,
                )
                if ended.returncode:
                    raise from_tool(ended.stderr, f"cannot fetch {package}: ", is_passing=True)
            return self._build(package, folder / repository.get("subdirectory", ""), "--wheel")

    def _build(self, package: str, source: Path, *options: str) -> FileEntry:
        with self._cache.workshop() as folder:
            try:
                self._uv.run("build", *options, "--out-dir", folder, source, folder=folder)
            except Unresolved as failure:
                raise Unresolved(
                    f"{package} has no wheel, and building one on this computer failed: {failure}",
                    is_passing=failure.is_passing,
                ) from None
            wheel = next(folder.glob("*-none-any.whl"), None)
            if not wheel:
                raise NeedsCompiler(package)
            return self._cache.entry(self._cache.adopt(wheel), wheel.name)


def _build_files(source: Path) -> list[bytes]:
    if zipfile.is_zipfile(source):
        with zipfile.ZipFile(source) as zipped:
            return [zipped.read(name) for name in zipped.namelist() if _BUILD_FILE.fullmatch(name)]
    with tarfile.open(source) as archive:
        files = (archive.extractfile(each) for each in archive if each.isfile() and _BUILD_FILE.fullmatch(each.name))
        return [file.read() for file in files if file]
