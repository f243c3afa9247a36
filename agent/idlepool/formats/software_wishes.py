"""From a job's `software` and `packages` to what must be resolved."""

import re
from pathlib import Path

from idlepool.errors import UserError
from idlepool.formats.macros.lines import MAX_FILE_BYTES, NOWHERE, Line
from idlepool.formats.software import Wants, Warn
from idlepool.formats.software_conda import conda_name, read_environment
from idlepool.formats.software_inline import read_inline
from idlepool.formats.software_requirements import (
    RequirementsReader,
    read_requirements,
    read_text,
    with_two_equals_signs,
    with_variables,
)

_R, _PYTHON = "Rscript", "python3"
_CONDA_PACKAGES = {_R: "r-base", _PYTHON: "python"}
_ENTRY = re.compile(
    r"""(?: \[[^\]]*\] | "[^"]*" | '[^']*'
          | ;[^,]*                        # a marker
          | [,\s]*[=<>!~@]+\s*            # goes on with the package before it
          | \s+(?=[\d;\[])
          | [^,\s]
        )+""",
    re.VERBOSE,
)
_CRAN_NAME = re.compile(r"[A-Za-z][A-Za-z0-9.]*(?![\w.:-])")
_LOGIN = re.compile(
    r"""https?:// (?: [^/\s]*[^/\s}]@
                    | [^/\s]+/t/(?!\$\{)[^/\s]+/\S*::                          # a conda channel's token
                    | \S*[?&][\w-]*(token|key|sig|signature|password)=(?!\$\{)
                  )""",
    re.VERBOSE | re.IGNORECASE,
)
_OTHER_FORMS = {
    ".toml": "Write a requirements.txt from it with `uv export` or `pip freeze`.",
    ".lock": "Write a requirements.txt or an environment.yml from it.",
    ".sif": "For an image, write `container_image`.",
    ".r": "Name R's packages in `packages`.",
}


def wants_of(file: str, packages: str, interpreter: str, folder: Path, warn: Warn) -> Wants:
    """`interpreter` is the one that the job's program needs, if any. The environment is made to hold it."""
    wants = read_software_file(Path(file), warn) if file else Wants()
    if packages:
        wants |= read_packages(packages, interpreter, folder, warn)
    needed = _CONDA_PACKAGES.get(interpreter, interpreter)
    names = [conda_name(each, NOWHERE) for each in wants.conda]
    if not wants.conda and needed in ("", "python"):
        return wants  # With no conda packages, it gets Python anyway.
    return wants | Wants(conda=(needed,)) if needed and needed not in names else wants


def read_software_file(path: Path, warn: Warn) -> Wants:
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMS:
        cause = f"{path.name} is no environment.yml, requirements.txt or Python script"
        raise UserError(cause, fix=_OTHER_FORMS[suffix])
    if {".yml", ".yaml"} & {each.lower() for each in path.suffixes}:
        return read_environment(path, warn)
    if suffix == ".py" or (not suffix and read_text(path).startswith("#!")):
        with path.open("rb") as script:
            # Only the block must be UTF-8: a script may declare another encoding for the rest.
            found = read_inline(script.read(MAX_FILE_BYTES).decode(errors="replace"), path, warn)
        if found is None:
            raise UserError(f"{path} has no `# /// script` block", fix="Add one, or name the packages in `packages`.")
        return found
    return read_requirements(path, warn)


def read_packages(text: str, interpreter: str, folder: Path, warn: Warn) -> Wants:
    """A list parted by commas or spaces."""
    if _LOGIN.search(text):
        cause = "an address here holds a login, which would go to the pool with the job's ad"
        raise UserError(cause, fix="Write ${VARIABLE} in its place, or use a `software` file, which stays here.")
    entries = [entry.strip() for entry in _ENTRY.findall(text)]
    entries = [entry[1:-1] if entry[0] == entry[-1] in "'\"" else entry for entry in entries]
    origin = f"packages = {text}"
    if interpreter == _R:
        return Wants(conda=tuple(_on_conda_forge(with_variables(each, NOWHERE)) for each in entries), origin=origin)
    reader = RequirementsReader(warn)
    for entry in entries:
        if entry.startswith("-"):
            raise UserError(f"{entry} is an option", fix="Put it in a requirements.txt, and name that as `software`.")
        reader.read_line(Line(with_two_equals_signs(entry), NOWHERE), folder)
    return reader.wants(origin)


def _on_conda_forge(entry: str) -> str:
    """There, CRAN's `Rcpp` is `r-rcpp`. No name on CRAN has a hyphen, so one that has is conda's already."""
    name = conda_name(entry, NOWHERE)
    if name != "python" and (found := _CRAN_NAME.match(entry)):
        return f"r-{'base' if name == 'r' else name}{entry[found.end() :]}"
    return entry
