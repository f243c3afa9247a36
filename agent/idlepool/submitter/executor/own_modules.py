"""The caller's own modules, which travel as files: those in neither the standard library nor site-packages."""

import os
import sys
import zipfile
from collections.abc import Iterable, Iterator
from importlib.machinery import all_suffixes
from importlib.util import find_spec
from pathlib import Path

from idlepool.submitter.api.exceptions import SubmitError
from idlepool.submitter.executor.imports import Import, imports_of_file
from idlepool.submitter.executor.packages import Packages

_MOST_BYTES = 100 << 20
_NEVER_SENT = frozenset(("__main__", "idlepool"))


class OwnModules:
    """Grows as calls need more. A package travels whole, with its data files."""

    def __init__(self, packages: Packages) -> None:
        self._packages = packages
        self._met: set[Import] = set()
        self._files: dict[str, dict[str, Path]] = {}
        """For each top-level module, its files by their names in the archive."""

    def add(self, needs: Iterable[Import], user: str) -> None:
        """Raises MissingPackageError if they are sure to lead to a package that the jobs lack."""
        met, waiting = set(), [(need, user) for need in needs if need not in self._met]
        while waiting:
            need, user = waiting.pop()
            top = need.module.partition(".")[0]
            if need in met or need in self._met:
                continue
            met.add(need)
            if top in _NEVER_SENT or not (places := _places_of(top)) or _is_standard(top, places[0]):
                continue
            if any(map(_is_installed, places)):
                if need.is_certain:
                    self._packages.require(top, user)
                continue
            if top not in self._files:
                self.include(top)
            parent, stem = need.module.rpartition(".")[0], need.module.replace(".", "/")
            further = [Import(parent, True)] if parent else []
            for name, package in ((f"{stem}.py", parent), (f"{stem}/__init__.py", need.module)):
                if path := self._files[top].get(name):
                    further += imports_of_file(path, package)
            waiting += [(Import(module, is_certain and need.is_certain), need.module) for module, is_certain in further]
        self._met |= met

    def add_named(self, module: str) -> None:
        """Any part of its package may be imported, with all that this imports in turn."""
        self.include(top := module.partition(".")[0])
        parts = (
            name.removesuffix(".py").removesuffix("/__init__") for name in self._files[top] if name.endswith(".py")
        )
        self.add([Import(module, True), *(Import(part.replace("/", "."), False) for part in parts)], "modules=[...]")

    def include(self, top: str) -> None:
        """Wherever it is, and whatever it imports."""
        if not (places := _places_of(top)):
            raise ModuleNotFoundError(f"there is no module {top!r} to send", name=top)
        files, size = {}, 0
        for name, path in (each for place in reversed(places) for each in _files_of(top, place)):
            files[name] = path
            if (size := size + path.stat().st_size) > _MOST_BYTES:
                fix = "Move its data out of the package, and name that in transfer_input_files."
                raise SubmitError(f"your package {top} ({places[0]}) is larger than {_MOST_BYTES >> 20} MiB. {fix}")
        self._files[top] = files

    def write(self, archive_path: Path) -> None:
        """The same files give the same bytes, which the pool then has already."""
        with zipfile.ZipFile(archive_path, "w") as archive:
            for _, files in sorted(self._files.copy().items()):
                for name, path in sorted(files.items()):
                    if path.exists():
                        archive.writestr(zipfile.ZipInfo(name), path.read_bytes())


def _is_installed(place: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(place.parts))


def _is_standard(top: str, place: Path) -> bool:
    """The caller's own `statistics.py` hides the standard one, and must do so in the job too."""
    is_own = (place.suffix == ".py" or place.is_dir()) and place.parent != Path(os.__file__).absolute().parent
    return top in sys.stdlib_module_names and (not is_own or _is_installed(place))


def _places_of(top: str) -> list[Path]:
    """A module's file, or a package's folders."""
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return []
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return [Path(place).absolute() for place in places if place and os.path.exists(place)]


def _files_of(top: str, place: Path) -> Iterator[tuple[str, Path]]:
    if place.is_file():
        yield top + "".join(place.suffixes), place
        return
    # Any folder passes for a namespace package, so of one of those only the code goes.
    endings = ("",) if (place / "__init__.py").exists() else tuple(all_suffixes())
    for folder, folders, names in os.walk(place):
        folders[:] = [name for name in folders if name != "__pycache__" and not name.startswith(".")]
        for path in (Path(folder, name) for name in names if name.endswith(endings) and not name.startswith(".")):
            if path.is_file():
                yield f"{top}/{path.relative_to(place).as_posix()}", path
