"""conda's environment.yml."""

import os
import re
from pathlib import Path

import yaml

from idlepool.errors import UserError
from idlepool.formats.macros.lines import Line, Place
from idlepool.formats.software import Wants, Warn
from idlepool.formats.software_requirements import MAX_PACKAGES, RequirementsReader, read_text, with_variables
from idlepool.text import excerpt

_FORGE = "conda-forge"
_ANACONDAS_OWN = re.compile(r"defaults|(.*/)?pkgs/(main|r|msys2|free)/?")
_KEYS = ("name", "prefix", "channels", "dependencies", "variables")
_SPECIFICATION = re.compile(r"(?:\S+::)?(\w[\w.-]*)(?:\s*[=<>!~\[]\s*\S.*|\s+[\d*].*)?")
_EXPORTED = re.compile(r"([\w.-]+)==?(\d[\w.!+]*)(=\w[\w.+]*)?")
_OF_ONE_SYSTEM = re.compile(
    r"_.*|ld_impl_.*|(m2w64|msys2|xorg)-.*|vs20\d\d_runtime|vc\d*(_runtime)?|vcomp\d+|ucrt|pywin32|pywinpty|winpty"
    r"|lib(gcc|gomp|stdcxx|gfortran|cxx|nsl|uuid|xcrypt|ffi|zlib|sqlite|expat|lzma|mpdec|winpthread|edit|iconv|xcb).*"
    r"|(lib)?(open|c)?blas|liblapack|mkl.*|(intel|llvm)-openmp|tbb|numpy-base|python_abi|appnope|wincertstore"
    r"|ncurses|readline|tk|xz|zlib|zstd|bzip2|expat|openssl|sqlite|tzdata|ca-certificates|pthread-stubs"
)
"""What an export lists only because the packages that were asked for needed it on the exporter's system."""


def read_environment(path: Path, warn: Warn) -> Wants:
    return _Reader(path, warn).read()


def is_system_library(name: str) -> bool:
    return _OF_ONE_SYSTEM.fullmatch(name) is not None


def conda_name(specification: str, place: Place) -> str:
    if not (found := _SPECIFICATION.fullmatch(specification)):
        fix = "Write one in each entry, as `numpy` or `numpy>=2.1`."
        raise place.error(f"{excerpt(specification)} is not a conda package and its version", fix)
    return found[1].lower()


class _Reader:
    """Works on YAML's nodes, which know their lines and keep `3.10` as it was written."""

    def __init__(self, path: Path, warn: Warn) -> None:
        self._path, self._warn = path, warn
        self._pip = RequirementsReader(warn)

    def read(self) -> Wants:
        top = self._mapping(self._document(), "the file", "Begin with `dependencies:`, and list the packages below it.")
        for key, node in top.items():
            if key not in _KEYS:
                self._note(node, f"{excerpt(key)} has no effect", f"The keys are {', '.join(_KEYS)}.")
        packages = []
        if not (entries := self._list(top.get("dependencies"), "dependencies")):
            fix = "List the packages under `dependencies:`, each after a dash."
            raise UserError("the file names no packages", file=self._path, fix=fix)
        for entry in entries:
            if isinstance(entry, yaml.MappingNode):
                self._read_pip(entry)
            else:
                conda_name(specification := self._text(entry), self._place(entry))
                packages.append(specification)
        return self._pip.wants(str(self._path)) | Wants(
            conda=tuple(self._portable(packages, "prefix" in top, entries[0])),
            channels=tuple(self._channels(self._list(top.get("channels"), "channels"))),
            variables=self._variables(top.get("variables")),
        )

    def _document(self) -> yaml.Node | None:
        try:
            node: yaml.Node | None = yaml.compose(read_text(self._path).replace("\xa0", " "), yaml.SafeLoader)
        except yaml.MarkedYAMLError as failure:
            line = failure.problem_mark.line + 1 if failure.problem_mark else None
            fix = "Indent with spaces, not tabs, and alike for all entries of a list."
            raise UserError(f"this is not YAML: {failure.problem}", file=self._path, line=line, fix=fix) from None
        except (yaml.YAMLError, RecursionError, ValueError, OverflowError):  # The last two for numbers out of range.
            raise UserError("this is not YAML", file=self._path, fix="Save it as plain text in UTF-8.") from None
        return node

    def _read_pip(self, entry: yaml.Node) -> None:
        for key, node in self._mapping(entry, "an entry", "").items():
            if key != "pip":
                fix = "Write a version as `numpy=2.1`. Only `pip:` has entries of its own."
                raise self._place(entry).error(f"{excerpt(key + ':')} is not a package", fix)
            for line in self._list(node, "pip"):
                self._pip.read_line(Line(self._text(line), self._place(line)), self._path.parent)

    def _portable(self, packages: list[str], has_prefix: bool, first: yaml.Node) -> list[str]:
        """An export names one system's builds, and would resolve on no other."""
        pins = [pin for pin in map(_EXPORTED.fullmatch, packages) if pin]
        if len(pins) < len(packages) or not any(is_system_library(pin[1]) for pin in pins):
            return packages
        if not (has_prefix or all(pin[3] for pin in pins)):
            return packages
        kept = [f"{pin[1]}={pin[2]}" for pin in pins if not is_system_library(pin[1])]
        cause = (
            "this is an export from one machine, so its versions are kept, but its builds and "
            f"{len(pins) - len(kept)} system libraries are chosen anew for each platform"
        )
        self._note(first, cause, "`conda env export --from-history` writes a file that suits more of them.")
        return kept

    def _channels(self, nodes: list[yaml.Node]) -> list[str]:
        channels = []
        for node in nodes:
            name = with_variables(self._text(node), self._place(node))
            if _ANACONDAS_OWN.fullmatch(name):
                self._note(node, f"{_FORGE} is used in place of {excerpt(name)}, whose terms may ask for a licence")
                name = _FORGE
            elif name.startswith((".", "/", "~")):
                name = Path(os.path.abspath(self._path.parent / os.path.expanduser(name))).as_uri()
            channels.append(name)
        return [name for name in channels if name != "nodefaults"]

    def _variables(self, node: yaml.Node | None) -> tuple[tuple[str, str], ...]:
        named = self._mapping(node, "`variables`", "Write `NAME: value` on each line, with no dash.")
        for name, value in named.items():
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise self._place(value).error(f"{excerpt(name)} cannot name a variable")
        return tuple((name, self._text(value)) for name, value in named.items())

    def _mapping(self, node: yaml.Node | None, what: str, fix: str) -> dict[str, yaml.Node]:
        if node is None or node.value == "":
            return {}
        if not isinstance(node, yaml.MappingNode):
            raise self._place(node).error(f"{what} does not consist of `key: value` lines", fix)
        found: dict[str, yaml.Node] = {}
        for key, value in node.value:
            if self._text(key) in found:
                raise self._place(key).error(f"{excerpt(key.value)} stands twice", "Join the two.")
            found[self._text(key)] = value
        return found

    def _list(self, node: yaml.Node | None, key: str) -> list[yaml.Node]:
        if node is None or node.value == "":
            return []
        if not isinstance(node, yaml.SequenceNode):
            raise self._place(node).error(f"`{key}` is not a list", "Begin each entry with a dash and a space.")
        if len(node.value) > MAX_PACKAGES:
            raise self._place(node).error(f"`{key}` may have at most {MAX_PACKAGES:,} entries")
        return [entry for entry in node.value if entry.value != ""]

    def _text(self, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode) or not node.value.strip().isprintable():
            raise self._place(node).error("one line of plain text belongs here", "Put it in quotes.")
        return str(node.value).strip()

    def _place(self, node: yaml.Node) -> Place:
        return Place(str(self._path), node.start_mark.line + 1)

    def _note(self, node: yaml.Node, cause: str, fix: str = "") -> None:
        self._warn(str(self._place(node).error(cause, fix)))
