"""Finds who made each bundled file, and gathers their licences. A file of unknown origin fails the build."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from installer.contents import DASHBOARD
from installer.project import ROOT, BuildError

_LICENCE_NAME = re.compile(r"licen[cs]e|copying|notice|sbom|cyclonedx", re.IGNORECASE)
_PREFACE = """idlepool includes the software below. The licences of each are in the folder of its name.

pynput, pystray and python-xlib, where included, are under the GNU LGPL. They are shipped as unchanged
source files, in the folders pynput, pystray and Xlib, and you may replace them with other versions.

"""


@dataclass(frozen=True)
class Origins:
    """Where the bundled Python lives, and the files that were taken."""

    prefix: Path
    standard_library: Path
    packages: Path
    files: frozenset[Path]


@dataclass(frozen=True)
class _Component:
    name: str
    version: str
    texts: list[Path]
    files: set[Path]


def gather(origins: Origins, folder: Path) -> None:
    ours = [ROOT / name for name in ("agent", "policy", "examples", "installer", "build/bundle")]
    unclaimed = {file for file in origins.files if not any(map(file.is_relative_to, ours))}
    components = list(_dashboard_libraries(origins))
    for find in _python_packages, _conda_packages, _python_itself, _debian_packages:
        for component in find(origins, frozenset(unclaimed)):
            if component.files & unclaimed or component.name == "pyinstaller":  # Its loader starts each program.
                unclaimed -= component.files
                components.append(component)
    if unclaimed:
        raise BuildError(
            f"No licence is known for {min(unclaimed)}. Build with a Python from Debian, Ubuntu or conda-forge."
        )
    listed = sorted((each for each in components if each.name != "idlepool"), key=lambda each: each.name.lower())
    for component in listed:
        (folder / component.name).mkdir(parents=True, exist_ok=True)
        for number, text in enumerate(component.texts):
            copy = folder / component.name / text.name
            shutil.copyfile(text, copy.with_name(f"{number}-{text.name}") if copy.exists() else copy)
    index = "".join(f"{component.name} {component.version}".strip() + "\n" for component in listed)
    (folder / "README.txt").write_text(_PREFACE + index, encoding="utf-8")


def _dashboard_libraries(origins: Origins) -> Iterator[_Component]:
    for folder in (ROOT / "agent" / DASHBOARD / "vendor").glob("*/"):
        if files := {file for file in origins.files if file.is_relative_to(folder)}:
            yield _Component(folder.name, "", [folder / "LICENSE"], files)


def _python_packages(origins: Origins, wanted: frozenset[Path]) -> Iterator[_Component]:
    for package in metadata.distributions(path=[str(origins.packages)]):
        files = {origins.packages / file for file in package.files or ()}
        texts = sorted(file for file in files if _is_licence(file))
        # Some packages state their licence only in their metadata.
        yield _Component(package.name, package.version, texts or [f for f in files if f.name == "METADATA"], files)


def _is_licence(file: Path) -> bool:
    return bool(_LICENCE_NAME.search(file.name)) and file.suffix not in (".py", ".pyc") and file.is_file()


def _conda_packages(origins: Origins, wanted: frozenset[Path]) -> Iterator[_Component]:
    for record in sorted((origins.prefix / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text(encoding="utf-8"))
        files = {origins.prefix / file for file in package["files"]}
        texts = [text for text in Path(package["extracted_package_dir"], "info/licenses").rglob("*") if text.is_file()]
        texts = texts or [file for file in files if _is_licence(file)]
        if texts or package["license"] == "blessing":  # SQLite is in the public domain.
            yield _Component(package["name"], f"{package['version']} ({package['license']})", sorted(texts), files)


def _python_itself(origins: Origins, wanted: frozenset[Path]) -> Iterator[_Component]:
    if (covers_its_libraries := origins.prefix / "LICENSE.txt").exists():  # As python.org builds it for Windows.
        files = {file for file in wanted if file.is_relative_to(origins.prefix)}
        yield _Component("python", "", [covers_its_libraries, *origins.prefix.glob("tcl/*/license.terms")], files)
    elif (text := origins.standard_library / "LICENSE.txt").exists():
        files = {f for f in wanted if f.is_relative_to(origins.standard_library) or f.name.startswith("libpython")}
        yield _Component("python", "", [text], files)


def _debian_packages(origins: Origins, wanted: frozenset[Path]) -> Iterator[_Component]:
    if not wanted or not shutil.which("dpkg-query"):
        return
    # dpkg may know a file under /lib or under /usr/lib, which are one folder.
    spellings = {name: file for file in wanted for name in _spellings(file)}
    owners = subprocess.run(["dpkg-query", "--search", *spellings], capture_output=True, text=True).stdout
    owned: dict[str, set[Path]] = {}
    for package, path in re.findall(r"^([^\s:,]+)\S*: (/.*)$", owners, re.MULTILINE):
        if path in spellings:
            owned.setdefault(package, set()).add(spellings[path])
    for package, files in owned.items():
        terms = Path("/usr/share/doc", package, "copyright")
        if terms.exists():
            cited = set(re.findall(r"/usr/share/common-licenses/[\w.-]*\w", terms.read_text(encoding="utf-8")))
            yield _Component(package, "", [terms, *filter(Path.exists, map(Path, sorted(cited)))], files)


def _spellings(file: Path) -> set[str]:
    return {str(file), str(file.resolve()), str(file.resolve()).removeprefix("/usr")}
