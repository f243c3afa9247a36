"""An environment for Windows, linked here into one archive, and a small Python that unpacks it there.

micromamba cannot do the linking on the workstation. It asks for its folder's final name, which an AppContainer
refuses: https://github.com/microsoft/STL/issues/6286
"""

import asyncio
import hashlib
import io
import json
import posixpath
import re
import shutil
import sys
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import rattler

from idlepool.durable import write_file
from idlepool.protocol.files import FileEntry
from idlepool.submitter.software import archives, windows_unpacker
from idlepool.submitter.software.cache import Cache
from idlepool.submitter.software.conda import Conda
from idlepool.submitter.software.reasons import Unresolved
from idlepool.submitter.software.recipe import WINDOWS_ARCHIVE, WINDOWS_UNPACKER
from idlepool.submitter.software.windows_unpacker import NAMES_THE_PREFIX, STAND_IN

_FORMAT = 1
"""Raise it when the same packages give another archive."""
_PYTHON = "python.exe"
_DLL = re.compile(r"(?:Library/bin/)?[^/]+\.dll")
_MODULE = re.compile(r"Lib/((?:(?:collections|encodings|importlib|pathlib|re|urllib|zipfile)/.+|[^/]+)\.py)")
_RECORDED = ("name", "version", "build", "build_number", "subdir", "depends")


def windows_installer(
    conda: Conda, records: Sequence[rattler.RepoDataRecord], subdir: str, cache: Cache
) -> list[FileEntry]:
    """The program first."""
    script = Path(windows_unpacker.__file__).read_text("utf-8").encode()
    archive = _archive(records, conda.fetch(records), subdir, cache)
    return [*_small_python(conda, cache), cache.add(WINDOWS_UNPACKER, script), archive]


def _small_python(conda: Conda, cache: Cache) -> list[FileEntry]:
    """Not the environment's own, which may be of any age, or absent."""
    try:
        packages = conda.tool("python 3.11.*")  # The version that the unpacking is tested with.
    except Unresolved as failure:
        if failure.is_passing:
            raise
        packages = conda.tool("python >=3.11")
    binaries, modules = {}, {}
    for package in packages:
        for archive, member in archives.members(cache.path(package.sha256)):
            if member.name == _PYTHON or _DLL.fullmatch(member.name):
                binaries[posixpath.basename(member.name)] = archives.read(archive, member)
            elif module := _MODULE.fullmatch(member.name):
                modules[module[1]] = archives.read(archive, member)
    if _PYTHON not in binaries:
        raise Unresolved(f"the package python holds no {_PYTHON}")
    with zipfile.ZipFile(library := io.BytesIO(), "w") as zipped:
        for name in sorted(modules):
            zipped.writestr(_member(name), modules[name])
    return [
        *(cache.add(f"bin/{name}", binaries[name], executable=True) for name in archives.loaded_by(_PYTHON, binaries)),
        cache.add("bin/library.zip", library.getvalue()),
        cache.add("bin/python._pth", b"library.zip\n"),  # It then heeds no variable and no registry key.
    ]


def _archive(
    records: Sequence[rattler.RepoDataRecord], packages: Sequence[FileEntry], subdir: str, cache: Cache
) -> FileEntry:
    identity = repr((_FORMAT, subdir, [package.sha256 for package in packages]))
    note = cache.resolutions / hashlib.sha256(identity.encode()).hexdigest()
    with suppress(FileNotFoundError):
        if (sha256 := note.read_text("ascii")) and cache.use(sha256):
            return cache.entry(sha256, WINDOWS_ARCHIVE)
    with cache.workshop() as workshop:
        folder = _with_long_paths(workshop)
        try:
            local = []
            for record, package in zip(records, packages, strict=True):
                file = shutil.copyfile(cache.path(package.sha256), workshop / package.name)
                local.append(rattler.RepoDataRecord(record, package.name, file.as_uri(), workshop.as_uri()))
            linking = rattler.install(
                local,
                workshop / "linked",
                cache_dir=workshop / "unpacked",
                platform=rattler.Subdir(subdir),
                execute_link_scripts=False,
                show_progress=False,
                alternative_target_prefix=STAND_IN,
            )
            asyncio.run(linking)
            _pack(folder / "linked", folder / "draft")
            sha256 = cache.adopt(workshop / "draft")
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    write_file(note, sha256.encode())
    return cache.entry(sha256, WINDOWS_ARCHIVE)


def _with_long_paths(folder: Path) -> Path:
    return Path(f"\\\\?\\{folder}") if sys.platform == "win32" and folder.drive.endswith(":") else folder


def _pack(top: Path, draft: Path) -> None:
    """A link to a file of the environment becomes a copy. Any other would bring along the submitter's own files."""
    real_top = top.resolve()
    paths = {path.relative_to(top).as_posix(): path for path in top.rglob("*")}
    with zipfile.ZipFile(draft, "w") as archive:
        for name, path in sorted(paths.items()):
            if path.is_symlink() and not (path.is_file() and path.resolve().is_relative_to(real_top)):
                continue
            if path.is_dir():
                archive.writestr(_member(f"{name}/"), b"")
                continue
            content = path.read_bytes()
            if re.fullmatch(r"conda-meta/[^/]+\.json", name):  # The rest of it names folders of this machine.
                record = json.loads(content)
                files = sorted(file.replace("\\", "/") for file in record["files"])
                content = json.dumps({key: record.get(key) for key in _RECORDED} | {"files": files}).encode()
            member = _member(name)
            member.comment = NAMES_THE_PREFIX if STAND_IN.encode() in content else b""
            archive.writestr(member, content, compresslevel=1)


def _member(name: str) -> zipfile.ZipInfo:
    """With no trace of when or where it was made."""
    member = zipfile.ZipInfo(name)
    member.create_system, member.compress_type = 0, zipfile.ZIP_DEFLATED
    return member
