"""pip's requirements files: https://pip.pypa.io/en/stable/reference/requirements-file-format/"""

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.request import url2pathname

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from idlepool.formats.macros.lines import MAX_FILE_BYTES, Line, Place, split_lines, text_of
from idlepool.formats.software import Wants, Warn
from idlepool.text import excerpt

MAX_PACKAGES = 2_000
_MAX_DEPTH = 20
_LONGEST_ENTRY = 4_000
"""In characters, without its hashes."""
_CONTROL = re.compile(r"[\x00-\x08\n-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_COMMENT = re.compile(r"(^|\s)#.*")
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_OPTION = re.compile(r"""(--[\w-]+|-\w)(?:\s*=\s*|\s*)("[^"]*"|'[^']*'|(?!-).+?(?=(?<!\s)\s++-|$))?\s*""")
_HASH = re.compile(r"sha(256|384|512):[0-9a-fA-F]{64,128}")
_PYTHON = re.compile(r"python\s*(?:([=<>!~].*)|\s(\d.*))?", re.IGNORECASE)
_ONE_EQUALS_SIGN = re.compile(r"(?<![=<>!~])=\s*(\d[\w.]*?)(?:\.?\*)?$")
_LONG_FORMS = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-i": "--index-url",
    "-f": "--find-links",
    "-e": "--editable",
}
_PLACES = ("--index-url", "--extra-index-url", "--find-links")
_SWITCHES = ("--no-index", "--pre")
_MET_ANYWAY = ("--prefer-binary", "--require-hashes", "--use-feature")
_NO_EFFECT = {"--trusted-host": "certificates are always checked", "--no-binary": "a wheel is taken where there is one"}
_ADDRESS = re.compile(r"[\w+]+://\S+(\s+;.*)?$")
_PATH = re.compile(r"[./\\~]|[A-Za-z]:[/\\]|file:|[\w.-]+[/\\]|[\w.+-]+\.(whl|zip|tar\.gz)\b")


def read_requirements(path: Path, warn: Warn) -> Wants:
    reader = RequirementsReader(warn)
    reader.read_file(path)
    wants = reader.wants(str(path))
    if not (wants.pypi or wants.python):
        warn(str(Place(str(path)).error("the file names no packages")))
    return wants


def read_text(path: Path, place: Place | None = None) -> str:
    """UTF-8, or the UTF-16 that PowerShell's `>` writes. `place` is the line that named the file."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as failure:
        raise (place or Place()).error(f"cannot read {path}: {failure.strerror}") from None
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and len(content) <= MAX_FILE_BYTES:
        content = content.decode("utf-16", "replace").encode()
    return text_of(content, path)


def python_specifier(text: str, place: Place) -> str:
    """`3.12` and conda's `=3.12` mean any 3.12. So does `==3.12`, since nobody means 3.12.0 by it."""
    if found := re.fullmatch(r"=?\s*(\d+(?:\.\d+)*)(?:\.?\*)?|==\s*(\d+(?:\.\d+)?)", text.strip(), re.ASCII):
        return f"=={found[1] or found[2]}.*"
    try:
        return str(SpecifierSet(text))
    except InvalidSpecifier:
        raise place.error(f"{excerpt(text)} is not a range of Python versions", "Write it as >=3.11.") from None


def with_variables(text: str, place: Place) -> str:
    """Each `${NAME}` replaced by its value here."""
    return _VARIABLE.sub(lambda name: _value_of(name[1], place), text)


def with_two_equals_signs(text: str) -> str:
    """conda's `numpy=2.1` as pip writes it."""
    return _ONE_EQUALS_SIGN.sub(r"==\1.*", text)


class RequirementsReader:
    def __init__(self, warn: Warn) -> None:
        self._warn = warn
        self._packages: list[str] = []
        self._constraints: list[str] = []
        self._options: list[str] = []
        self._python: list[str] = []
        self._open: list[Path] = []
        self._done: set[tuple[Path, bool]] = set()

    def wants(self, origin: str) -> Wants:
        return Wants(origin=origin) | Wants(
            pypi=tuple(self._packages),
            python=",".join(self._python),
            pip_options=tuple(self._options),
            constraints=tuple(self._constraints),
        )

    def read_file(self, path: Path, place: Place | None = None, *, constrains: bool = False) -> None:
        real = Path(os.path.realpath(path))
        if place and real in self._open:
            raise place.error(f"{path} includes itself", "Remove this line.")
        if place and len(self._open) > _MAX_DEPTH:
            raise place.error(f"files include each other more than {_MAX_DEPTH} deep", "Name them all in the first.")
        if (real, constrains) not in self._done:
            self._done.add((real, constrains))
            self._open.append(real)
            for line in _logical(split_lines(read_text(path, place), str(path))):
                self.read_line(line, path.parent, constrains=constrains)
            self._open.pop()

    def read_line(self, line: Line, folder: Path, *, constrains: bool = False) -> None:
        """Relative paths start from `folder`."""
        text, place = with_variables(line.text.strip(), line.place), line.place
        wanted, *options = re.split(r"(?<!\s)\s++(?=--)", text, maxsplit=1)
        if _CONTROL.search(text):  # Quoted as it was written, since a variable may hold a secret.
            raise place.error(f"{excerpt(line.text)} holds a line break or another unseen character", "Remove it.")
        if len(wanted) > _LONGEST_ENTRY:
            raise place.error(f"{excerpt(line.text)} is longer than {_LONGEST_ENTRY:,} characters")
        if text.startswith("-"):
            for name, value in _options(text, place):
                self._obey(name, value, place, folder)
        elif python := _PYTHON.fullmatch(text):
            self._python += filter(None, [python_specifier(python[1] or python[2] or "", place)])
        else:
            words = [_requirement(wanted, place, folder), *_hashes("".join(options), place)]
            (self._constraints if constrains else self._packages).append(" ".join(words))
        if len(self._packages) + len(self._constraints) > MAX_PACKAGES:
            raise place.error(f"an environment may name at most {MAX_PACKAGES:,} packages")

    def _obey(self, name: str, value: str, place: Place, folder: Path) -> None:
        if name in (*_PLACES, "--requirement", "--constraint", "--editable", "--only-binary") and not value:
            raise place.error(f"{name} is followed by nothing", "Add the file or address.")
        if name in ("--requirement", "--constraint"):
            if "://" in value:
                raise place.error(f"{name} names an address", "Save that file beside this one, and name the copy.")
            self.read_file(folder / value.replace("\\", "/"), place, constrains=name == "--constraint")
        elif name in _PLACES:
            self._options.append(f"{name} {value if '://' in value else _existing(folder, value, place)}")
        elif name in _SWITCHES:
            self._options.append(name)
        elif name == "--only-binary":
            self._options.append(f"{name} {value}")
        elif name in _NO_EFFECT:
            self._warn(str(place.error(f"{name} has no effect: {_NO_EFFECT[name]}")))
        elif name == "--editable":  # The job gets the project as it is now.
            self._packages.append(_requirement(value if re.search(r"[.:/]", value) else f"./{value}", place, folder))
        elif name == "--hash":
            raise place.error("this --hash belongs to no package", "End the line above with a backslash.")
        elif name not in _MET_ANYWAY:
            raise place.error(f"{excerpt(name)} is not an option of a requirements file", "Remove it.")


def _logical(lines: Iterable[Line]) -> Iterator[Line]:
    pieces: list[Line] = []
    for line in (*lines, Line("", Place())):
        text = _COMMENT.sub("", line.text).rstrip()
        pieces.append(Line(text.removesuffix("\\"), line.place))
        if not text.endswith("\\"):
            if whole := "".join(piece.text for piece in pieces).strip():
                yield Line(whole, pieces[0].place)
            pieces = []


def _value_of(variable: str, place: Place) -> str:
    if variable not in os.environ:
        raise place.error(f"the variable {variable} is not set", "Set it before you submit.")
    return os.environ[variable]


def _options(text: str, place: Place) -> Iterator[tuple[str, str]]:
    while text:
        if not (option := _OPTION.match(text)):
            raise place.error(f"cannot understand {excerpt(text)}", "Write one package on each line, with no dash.")
        yield _LONG_FORMS.get(option[1], option[1]), (option[2] or "").strip("\"'")
        text = text[option.end() :]


def _hashes(text: str, place: Place) -> Iterator[str]:
    for name, value in _options(text, place):
        if name != "--hash":
            raise place.error(f"{excerpt(name)} cannot follow a package", "Put it on a line of its own, or remove it.")
        if not _HASH.fullmatch(value):
            raise place.error(f"{excerpt(value)} is not a hash", "Write --hash=sha256: and 64 hexadecimal digits.")
        yield f"--hash={value}"


def _existing(folder: Path, name: str, place: Place) -> Path:
    if "\0" in name:
        raise place.error(f"there is no file or folder {excerpt(name)}")
    path = Path(os.path.abspath(folder / os.path.expanduser(name.replace("\\", "/"))))
    if not os.path.exists(path):
        raise place.error(f"there is no file or folder {path}")
    return path


def _requirement(text: str, place: Place, folder: Path) -> str:
    if _ADDRESS.match(text) and not text.startswith("file:"):
        return text
    if _PATH.match(text):
        name, rest = re.findall(r"(.*?)((?:\[.*\])?(?:\s*;.*)?)$", text)[0]
        name = _path_in(name) if name.startswith("file:") else name
        return _existing(folder, name, place).as_uri() + re.sub(r"\s*;", " ;", rest, count=1)
    try:
        wanted = Requirement(text)
    except InvalidRequirement:
        raise place.error(f"{excerpt(text)} is not a package and its version", _likely_fix(text)) from None
    if wanted.name.endswith((".txt", ".yml", ".yaml")):
        raise place.error(f"{excerpt(text)} is a file, not a package", "Name it with -r, or as the job's `software`.")
    if wanted.url and wanted.url.startswith("file:") and not os.path.exists(_path_in(wanted.url)):
        cause = f"{wanted.name} is to come from a folder that is not here, as `pip freeze` says of conda's packages"
        raise place.error(cause, "Write the file with `pip list --format=freeze`.")
    return str(wanted)


def _path_in(url: str) -> str:
    return url2pathname(re.sub(r"^file:(//)?|#.*", "", url))


def _likely_fix(text: str) -> str:
    if text == "@EXPLICIT" or re.fullmatch(r"[\w.-]+=[\w.]+=\w+", text):
        return "This is conda's list: write an environment.yml with `conda env export --from-history`."
    if _ONE_EQUALS_SIGN.search(text):
        return "Write == before a version."
    if re.fullmatch(r"Package\s+Version.*", text):
        return "This is the table of `pip list`: write the file with `pip freeze`."
    return "Write one on each line, as `numpy` or `numpy>=2.1`."
