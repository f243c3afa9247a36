"""The steps that build an environment from its parts with no network, and the script that activates it."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from idlepool.formats.systems import WINDOWS
from idlepool.protocol.files import FileEntry
from idlepool.protocol.software import MAX_PARTS, PARTS, PREFIX, Command, Environment
from idlepool.submitter.software.archives import Contents, in_blocks, wheel_footprint
from idlepool.submitter.software.cache import Cache
from idlepool.submitter.software.messages import Request
from idlepool.submitter.software.reasons import Unresolved

WINDOWS_ARCHIVE, WINDOWS_UNPACKER = "environment.zip", "unpack.py"
_SLACK_BYTES = 32 << 20
"""For logs, temporary files, and what packages' own scripts make, such as a cache of fonts."""
_WINDOWS_PATH = ("", r"\Library\mingw-w64\bin", r"\Library\usr\bin", r"\Library\bin", r"\Scripts", r"\bin")
_RUN_PIP = (
    "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); "
    "runpy.run_module('pip', run_name='__main__', alter_sys=True)"
)
# On Windows, a folder made for its owner alone shuts the sandbox out: https://github.com/python/cpython/issues/134587
_IGNORE_MODES = "import os; mkdir = os.mkdir; os.mkdir = lambda path, *_, **__: mkdir(path); "
# An AppContainer refuses a path's final name, and what `realpath` does then depends on Python's version.
_IGNORE_LINKS = "os.path.realpath = lambda path, **_: os.path.abspath(path); "
# Packages ship files that are not meant to compile, such as templates, so a failure here is none.
_COMPILE = (
    "import compileall, sys; "
    "[compileall.compile_dir(top, maxlevels=99, quiet=2) for top in sys.path if top.startswith(sys.prefix)]"
)
_PRINT_VARIABLES = (
    "import os; out = os.fdopen(1, 'wb'); "
    "[out.write((name + '=' + value + chr(0)).encode('utf-8', 'replace')) for name, value in os.environ.items()]; "
    "out.flush()"
)

_Beginning = tuple[list[FileEntry], list[Command], dict[str, str]]
"""The parts, steps and variables that put the conda packages in place."""


@dataclass(frozen=True)
class Ingredients:
    installer: Sequence[FileEntry]
    """The program first. For Windows, the linked packages are among these."""
    packages: Sequence[FileEntry]
    """In the order of installing."""
    contents: Contents
    wheels: Sequence[FileEntry]
    has_python: bool


def environment_of(request: Request, given: Ingredients, cache: Cache) -> Environment:
    on_windows = request.platform.system == WINDOWS
    parts, steps, settings = _unpacking(request, given, cache) if on_windows else _linking(request, given, cache)
    wheels = [replace(each, name=f"wheels/{each.name}") for each in given.wheels]
    parts += wheels
    python = (rf"{PREFIX}\python.exe" if on_windows else f"{PREFIX}/bin/python", "-E", "-s")
    if wheels:
        if not (pips := given.contents.ending_in(".whl")):
            raise Unresolved("the Python that conda chose carries no pip, which installs the PyPI packages")
        run_pip = _IGNORE_MODES + _IGNORE_LINKS + _RUN_PIP if on_windows else _RUN_PIP
        parts.append(_listing("wheels.txt", [f"./{each.name}" for each in wheels], cache))
        steps.append(
            (
                *(*python, "-c", run_pip, f"{PREFIX}/{pips[0]}", "install", "--isolated", "--no-index", "--no-deps"),
                *("--no-cache-dir", "--no-compile", "--disable-pip-version-check", "--no-warn-script-location"),
                *("--quiet", "--requirement", "wheels.txt"),
            )
        )
    if given.has_python:
        steps.append((*python, "-c", _COMPILE))
    variables = _variables(request, given.contents)
    activation: tuple[str, ...]
    if on_windows:
        printing = rf'"%IDLEPOOL_PREFIX%\python.exe" -E -s -c "{_PRINT_VARIABLES}"' if given.has_python else "set"
        parts.append(_batch_file("activate.bat", [*_activating(given, variables), printing], cache))
        activation = ("./activate.bat",)
    else:
        parts.append(cache.add("activate.sh", _shell_script(given, variables).encode()))
        activation = ("/bin/bash", "activate.sh")
    if len(parts) > MAX_PARTS:
        raise Unresolved(f"it takes {len(parts):,} packages, and the most is {MAX_PARTS:,}")
    homes = ("USERPROFILE", "APPDATA", "LOCALAPPDATA") if on_windows else ("HOME",)
    return Environment(
        request.platform.system,
        request.platform.processor,
        tuple(parts),
        _disk_bytes(parts, given, cache) >> 10,
        tuple(steps),
        activation,
        (("IDLEPOOL_PREFIX", PREFIX), *settings.items(), *((name, PARTS) for name in homes)),
    )


def _linking(request: Request, given: Ingredients, cache: Cache) -> _Beginning:
    # The packages lie in micromamba's cache already, where it finds them by their hash.
    packages = [replace(each, name=f"conda/{each.name}") for each in given.packages]
    addresses = [f"file:///p/{each.name}#{each.sha256}" for each in given.packages]
    step = (
        *(f"./{given.installer[0].name}", "create", "--yes", "--no-rc", "--offline", "--always-copy", "--no-pyc"),
        *("--root-prefix", f"{PARTS}/m", "--prefix", PREFIX, "--file", "conda.txt"),
        *("--platform", request.platform.conda_subdir),
    )
    parts = [*given.installer, *packages, _listing("conda.txt", ["@EXPLICIT", *addresses], cache)]
    steps: list[Command] = [step]
    settings = {"CONDA_PKGS_DIRS": f"{PARTS}/conda"}
    if scripts := given.contents.post_links_ending_in(".sh"):
        # micromamba would run them, but takes no notice of one that fails.
        settings["MAMBA_SKIP_RUN_LINK_SCRIPTS"] = "true"
        lines = [*_activating_a_shell(given, _variables(request, given.contents)), 'export PREFIX="$IDLEPOOL_PREFIX"']
        for script, name, version, number in scripts:
            run = shlex.join(["env", f"PKG_NAME={name}", f"PKG_VERSION={version}", f"PKG_BUILDNUM={number}"])
            complaint = shlex.quote(f"The post-link script of {name} failed")
            lines.append(f'{run} /bin/bash "$PREFIX"/{shlex.quote(script)} || {{ echo {complaint}; exit 1; }}')
        parts.append(_listing("post-link.sh", lines, cache))
        steps.append(("/bin/bash", "post-link.sh"))
    return parts, steps, settings


def _unpacking(request: Request, given: Ingredients, cache: Cache) -> _Beginning:
    # The packages' names travel as empty files, from which the job's versions are read.
    parts = [*given.installer, *(cache.add(f"conda/{each.name}", b"") for each in given.packages)]
    steps: list[Command] = [(f"./{given.installer[0].name}", WINDOWS_UNPACKER, WINDOWS_ARCHIVE, PREFIX)]
    if scripts := given.contents.post_links_ending_in(".bat"):
        lines = [*_activating(given, _variables(request, given.contents)), 'set "PREFIX=%IDLEPOOL_PREFIX%"']
        for script, name, version, number in scripts:
            path = script.replace("/", "\\")
            lines += (f'set "PKG_NAME={name}"', f'set "PKG_VERSION={version}"', f'set "PKG_BUILDNUM={number}"')
            # In a shell of its own, since it may end with `exit`.
            lines.append(rf'"%SystemRoot%\System32\cmd.exe" /d /c call "%PREFIX%\{path}"')
            lines.append(f"if %errorlevel% neq 0 (echo The post-link script of {name} failed& exit /b 1)")
        parts.append(_batch_file("post-link.bat", lines, cache))
        steps.append(("./post-link.bat",))
    return parts, steps, {}


def _listing(name: str, lines: list[str], cache: Cache) -> FileEntry:
    return cache.add(name, "".join(f"{line}\n" for line in lines).encode())


def _disk_bytes(parts: list[FileEntry], given: Ingredients, cache: Cache) -> int:
    """Each conda package is unpacked, then copied to the prefix. Counting it twice covers what file systems add."""
    conda = given.contents.footprint
    wheels = [wheel_footprint(cache.path(wheel.sha256)) for wheel in given.wheels]
    return (
        sum(in_blocks(part.size) for part in (*parts, *given.packages))
        + sum(each.unpacked_bytes + each.bytecode_bytes for each in (conda, *wheels))
        + conda.unpacked_bytes
        + _SLACK_BYTES
    )


def _variables(request: Request, contents: Contents) -> dict[str, str]:
    """A job's environment is its own, whatever its HOME holds."""
    variables = {"PYTHONNOUSERSITE": "1"}
    for name in sorted(contents.variable_files):
        variables |= {key: str(value) for key, value in json.loads(contents.variable_files[name]).items()}
    return variables | dict(request.wants.variables)


def _activating_a_shell(given: Ingredients, variables: dict[str, str]) -> list[str]:
    return [
        'export CONDA_PREFIX="$IDLEPOOL_PREFIX" PATH="$IDLEPOOL_PREFIX/bin:$PATH"',
        *("export " + shlex.quote(f"{name}={value}") for name, value in variables.items()),
        *(f'. "$IDLEPOOL_PREFIX"/{shlex.quote(script)} >&2' for script in given.contents.ending_in(".sh")),
    ]


def _shell_script(given: Ingredients, variables: dict[str, str]) -> str:
    lines = [
        *_activating_a_shell(given, variables),
        "unset PWD OLDPWD SHLVL",
        # The `env` of older Macs has no -0.
        'for name in $(compgen -e); do printf \'%s=%s\\0\' "$name" "${!name}"; done',
    ]
    return "\n".join(lines) + "\n"


def _batch_file(name: str, lines: list[str], cache: Cache) -> FileEntry:
    return cache.add(name, "".join(f"{line}\r\n" for line in lines).encode(), executable=True)


def _activating(given: Ingredients, variables: dict[str, str]) -> list[str]:
    scripts = [script.replace("/", "\\") for script in given.contents.ending_in(".bat")]
    path = "".join(f"%IDLEPOOL_PREFIX%{folder};" for folder in _WINDOWS_PATH)
    return [
        "@echo off",
        "chcp 65001 1>&2",  # An AppContainer may refuse to open NUL.
        'set "CONDA_PREFIX=%IDLEPOOL_PREFIX%"',
        f'set "PATH={path}%PATH%"',
        *(f'set "{name}={value}"'.replace("%", "%%") for name, value in variables.items()),
        *(line for script in scripts for line in (rf'call "%IDLEPOOL_PREFIX%\{script}" 1>&2', "@echo off")),
        'set "PROMPT="',
    ]
