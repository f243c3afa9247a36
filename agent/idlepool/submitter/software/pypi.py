"""Choosing wheels for a platform and a Python, around what conda has already installed."""

import re
import tomllib
import zipfile
from collections.abc import Iterator, Sequence
from email.parser import BytesHeaderParser
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging import tags
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from idlepool.formats.systems import LINUX, MACOS
from idlepool.protocol.files import FileEntry
from idlepool.submitter.software.downloads import Download, Downloader, local_path
from idlepool.submitter.software.messages import Request
from idlepool.submitter.software.platforms import OLDEST_MACOS, Platform
from idlepool.submitter.software.reasons import Unresolved
from idlepool.submitter.software.source_builds import NeedsCompiler, SourceBuilder
from idlepool.submitter.software.uv_runs import Uv

_HASH = re.compile(r"\s+--hash[=\s]+(\w+:\w+)")
_OLD_MANYLINUX = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}

Locked = dict[str, Any]
"""One package of a pylock.toml (PEP 751)."""


class PyPI:
    def __init__(self, request: Request, downloader: Downloader, folder: Path) -> None:
        self._request, self._downloader, self._folder = request, downloader, folder
        self._uv = Uv(request, downloader.cache)
        self._builder = SourceBuilder(self._uv, downloader)
        self.local_sources = set(self._uv.local_folders)
        self.own_wheels: dict[str, str] = {}
        self._allowed_hashes: dict[str, set[str]] = {}
        for line in request.wants.pypi:
            if (hashes := _HASH.findall(line)) and (name := re.match(r"[\w.-]+", line)):
                self._allowed_hashes.setdefault(canonicalize_name(name[0]), set()).update(map(str.lower, hashes))

    def wheels(self, python: str, installed: Sequence[bytes]) -> list[FileEntry]:
        """`python` is a full version. `installed` has the metadata of what must stay as it is."""
        stand_ins = dict(filter(None, (_stand_in(metadata, self._folder) for metadata in installed)))
        ranks = {tag: rank for rank, tag in reversed(list(enumerate(_tags(self._request.platform, python))))}
        compiled: list[str] = []
        while True:
            locked = [each for each in self._lock(python, stand_ins, compiled) if each["name"] not in stand_ins]
            ready = {each["name"]: self._best_wheel(each, ranks) for each in locked}
            try:
                built = [self._build(each) for each in locked if not ready[each["name"]]]
            except NeedsCompiler as failure:
                if failure.package in compiled:
                    raise _no_wheel(compiled, python) from None
                compiled.append(failure.package)  # An earlier release may have a wheel.
                continue
            fetched = self._fetch({name: wheel for name, wheel in ready.items() if wheel})
            return sorted([*built, *fetched], key=lambda wheel: wheel.name)

    def builds_the_same(self, own_wheels: dict[str, str]) -> bool:
        """A wheel holds its project's needs too, so the same wheels resolve alike."""
        try:
            return all(self._builder.from_folder("", Path(at)).sha256 == each for at, each in own_wheels.items())
        except (Unresolved, NeedsCompiler):
            return False

    def _lock(self, python: str, stand_ins: dict[str, Path], compiled: list[str]) -> list[Locked]:
        wants = self._request.wants
        files = {
            "requirements.txt": [*self._uv.other_options, *wants.pypi],
            "constraints.txt": [*wants.constraints, *(f"{name} @ {at.as_uri()}" for name, at in stand_ins.items())],
        }
        for name, lines in files.items():
            (self._folder / name).write_text("".join(_HASH.sub("", line) + "\n" for line in lines), encoding="utf-8")
        lock = self._folder / "pylock.toml"
        lock.unlink(missing_ok=True)
        try:
            self._uv.run(
                *("pip", "compile", "requirements.txt", "--constraints", "constraints.txt", "--output-file", lock.name),
                *("--python-version", python, "--python-platform", self._request.platform.uv_target),
                *(f"--only-binary={name}" for name in compiled),
                folder=self._folder,
            )
        except Unresolved as failure:
            if failure.is_passing:
                raise
            if compiled:
                raise _no_wheel(compiled, python) from None
            named = [name for name in stand_ins if re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", str(failure))]
            kept = ", ".join(f"{name} {stand_ins[name].name.split('-')[1]}" for name in named)
            hint = f"\nconda installs {kept}. For another version, ask for it among the conda packages" if kept else ""
            raise Unresolved(f"{failure}{hint}") from None
        packages: list[Locked] = tomllib.loads(lock.read_text(encoding="utf-8")).get("packages", [])
        return packages

    def _best_wheel(self, package: Locked, ranks: dict[tags.Tag, int]) -> Download | None:
        files = [*package.get("wheels", ()), *filter(None, [package.get("archive")])]
        fitting = []
        for wheel in map(self._download, files):
            known = parse_wheel_filename(wheel.name)[3] & ranks.keys() if wheel.name.endswith(".whl") else ()
            if known:
                is_refused = not self._is_allowed(package["name"], wheel.hashes.get("sha256"))
                fitting.append(((is_refused, min(map(ranks.__getitem__, known)), wheel.name), wheel))
        return min(fitting, key=lambda each: each[0])[1] if fitting else None

    def _build(self, package: Locked) -> FileEntry:
        name = package["name"]
        if directory := package.get("directory"):
            project = (self._folder / directory["path"]).resolve()
            self.local_sources.add(str(project))
            wheel = self._builder.from_folder(name, project)
            self.own_wheels[str(project)] = wheel.sha256
            return wheel
        if repository := package.get("vcs"):
            return self._builder.from_git(name, repository)
        file = package.get("sdist") or package.get("archive")
        if not file or (source := self._download(file)).name.endswith(".whl"):
            raise NeedsCompiler(name)
        return self._builder.from_archive(name, self._fetch({name: source})[0], file.get("subdirectory", ""))

    def _download(self, file: dict[str, Any]) -> Download:
        url = file.get("url") or (self._folder / file["path"]).resolve().as_uri()
        name = file.get("name") or unquote(urlsplit(url).path.rpartition("/")[2])
        return Download(name, url, file.get("hashes", {}), file.get("size", 0))

    def _fetch(self, downloads: dict[str, Download]) -> list[FileEntry]:
        self.local_sources.update(str(path) for each in downloads.values() if (path := local_path(each.url)))
        files = self._downloader.fetch(list(downloads.values()))
        for name, file in zip(downloads, files, strict=True):
            if not self._is_allowed(name, file.sha256):
                raise Unresolved(
                    f"{file.name} has none of the hashes given for {name}: its own is sha256:{file.sha256}"
                )
        return files

    def _is_allowed(self, name: str, sha256: str | None) -> bool:
        return name not in self._allowed_hashes or f"sha256:{sha256}" in self._allowed_hashes[name]


def _no_wheel(compiled: list[str], python: str) -> Unresolved:
    return Unresolved(
        f"{', '.join(compiled)} has no wheel for this platform and Python {python.rpartition('.')[0]}, and is not pure "
        "Python. Choose a version that has one, or take it from conda-forge with an environment.yml"
    )


def _stand_in(metadata: bytes, folder: Path) -> tuple[str, Path] | None:
    """An empty wheel that holds uv to conda's version, which no index need have. conda has seen to its needs."""
    headers = BytesHeaderParser().parsebytes(metadata)
    try:
        name, version = canonicalize_name(str(headers["Name"]), validate=True), Version(str(headers["Version"]))
    except (InvalidVersion, ValueError):
        return None
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    lines += (f"Provides-Extra: {extra}" for extra in headers.get_all("Provides-Extra", ()))
    lines += (f"Requires-Dist: {need}" for need in headers.get_all("Requires-Dist", ()) if "extra ==" in str(need))
    stem = f"{name.replace('-', '_')}-{version}"
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(lines) + "\n")
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "".join(f"{file},,\n" for file in wheel.namelist()))
    return name, path


def _tags(platform: Platform, python: str) -> Iterator[tags.Tag]:
    """The best first."""
    processor = platform.wheel_processor
    if platform.system == LINUX:
        kinds = [
            kind
            for minor in range(platform.glibc_minor, 4, -1)
            for kind in (f"manylinux_2_{minor}", _OLD_MANYLINUX.get(minor), *["linux"] * (minor == 5))
        ]
        platforms = [f"{kind}_{processor}" for kind in kinds if kind]
    elif platform.system == MACOS:
        platforms = list(tags.mac_platforms(OLDEST_MACOS, processor))
    else:
        platforms = [f"win_{processor}"]
    version = Version(python).release[:2]
    interpreter = f"cp{version[0]}{version[1]}"
    yield from tags.cpython_tags(version, [interpreter if version >= (3, 8) else f"{interpreter}m"], platforms)
    yield from tags.compatible_tags(version, interpreter, platforms)
