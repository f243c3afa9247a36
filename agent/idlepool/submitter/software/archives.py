"""Looking inside conda packages and wheels, without unpacking them."""

import json
import posixpath
import re
import tarfile
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import zstandard

_BLOCK_BYTES = 4096
_METADATA = re.compile(r"(?:.*/)?site-packages/[^/]+\.(?:dist-info/METADATA|egg-info(?:/PKG-INFO)?)")
_NOTED = re.compile(r"etc/conda/activate\.d/[^/]+|.*/ensurepip/_bundled/pip-[^/]+\.whl")
_POST_LINK = re.compile(r"Scripts/\.[^/]+-post-link\.bat|bin/\.[^/]+-post-link\.sh")
_VARIABLES = re.compile(r"etc/conda/env_vars\.d/[^/]+")


@dataclass
class Footprint:
    """The most that files take on a disk."""

    unpacked_bytes: int = 0
    bytecode_bytes: int = 0
    _folders: set[PurePosixPath] = field(default_factory=set)

    def count(self, name: str, size: int) -> None:
        new_folders = set(PurePosixPath(name).parents) - self._folders
        self._folders |= new_folders
        # The extra kibibyte is the file's lines in the installer's records.
        self.unpacked_bytes += in_blocks(size) + 1024 + len(new_folders) * _BLOCK_BYTES
        if name.endswith(".py"):
            self.bytecode_bytes += in_blocks(3 * size + 512) + _BLOCK_BYTES


@dataclass
class Contents:
    """What matters of some conda packages' files."""

    footprint: Footprint = field(default_factory=Footprint)
    distributions: list[bytes] = field(default_factory=list)
    """The metadata of each Python distribution, by which pip knows that it is installed."""
    variable_files: dict[str, bytes] = field(default_factory=dict)
    post_link_scripts: list[tuple[str, str, str, str]] = field(default_factory=list)
    """Those for any system, each with its package's name, version and build number."""
    _noted: set[str] = field(default_factory=set)

    def add(self, package: Path) -> None:
        footprint, scripts, index = Footprint(), [], {}
        for archive, member in members(package):
            footprint.count(member.name, member.size)
            if _NOTED.fullmatch(member.name):
                self._noted.add(member.name)
            elif _POST_LINK.fullmatch(member.name):
                scripts.append(member.name)
            elif member.name == "info/index.json":
                index = json.loads(read(archive, member))
            elif member.isfile() and _METADATA.fullmatch(member.name):
                self.distributions.append(read(archive, member))
            elif member.isfile() and _VARIABLES.fullmatch(member.name):
                self.variable_files[member.name] = read(archive, member)
        self.post_link_scripts += (
            (script, index["name"], index["version"], str(index.get("build_number", 0))) for script in scripts
        )
        self.footprint.unpacked_bytes += footprint.unpacked_bytes
        self.footprint.bytecode_bytes += footprint.bytecode_bytes

    def post_links_ending_in(self, ending: str) -> list[tuple[str, str, str, str]]:
        return [each for each in self.post_link_scripts if each[0].endswith(ending)]

    def ending_in(self, ending: str) -> list[str]:
        """Among the activation scripts, and the wheel of pip that Python carries."""
        return sorted(name for name in self._noted if name.endswith(ending))


def in_blocks(size: int) -> int:
    return -(-size // _BLOCK_BYTES) * _BLOCK_BYTES


def members(package: Path) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
    """Of a conda package in either format."""
    with package.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    if not is_zip:
        with tarfile.open(package, "r:bz2") as archive:
            yield from ((archive, member) for member in archive)
        return
    with zipfile.ZipFile(package) as outer:
        for name in outer.namelist():
            if name.endswith(".tar.zst"):
                stream = zstandard.ZstdDecompressor(max_window_size=1 << 31).stream_reader(outer.open(name))
                with stream, tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16) as archive:
                    yield from ((archive, member) for member in archive)


def read(archive: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    file = archive.extractfile(member)
    return file.read() if file else b""


def loaded_by(program: str, files: Mapping[str, bytes]) -> list[str]:
    """The program, then its libraries. A binary holds the names of those that it loads."""
    needed = [program]
    for name in needed:
        content = files[name].lower()
        needed += (
            other
            for other in sorted(files)
            if other not in needed and posixpath.basename(other).lower().encode() + b"\0" in content
        )
    return needed


def wheel_footprint(wheel: Path) -> Footprint:
    footprint = Footprint()
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            footprint.count(member.filename, member.file_size)
            if member.filename.endswith(".dist-info/entry_points.txt"):
                footprint.unpacked_bytes += archive.read(member).count(b"=") << 17  # Windows gets a launcher for each.
    return footprint
