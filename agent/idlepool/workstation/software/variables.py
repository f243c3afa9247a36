"""Which variables make an environment work, and how they go together with a job's own."""

import os
import re
from collections.abc import Mapping
from pathlib import PurePath

from idlepool.formats.systems import THIS_SYSTEM, WINDOWS

UNLIKELY_CPUS = 997
"""For the activation's launch, so that the sandbox's thread counts can be told from any that the environment sets."""
_OF_ONE_RUN = re.compile(
    r"HOME|USERPROFILE|(LOCAL)?APPDATA|TMPDIR|TMP|TEMP|(OLD)?PWD|SHLVL|_|PS1|PROMPT|_CONDOR_SCRATCH_DIR"
)
_NAME = re.compile(r"[A-Za-z_][\w()]*", re.ASCII)
_OF_ANOTHER_ENVIRONMENT = re.compile(
    r"_*(CONDA|MAMBA|CE|PIXI)_\w+|PYTHON(HOME|EXECUTABLE|PLATLIBDIR)|__PYVENV_LAUNCHER__|VIRTUAL_ENV\w*|R_HOME|RHOME"
)
_HOMES_OF_ENVIRONMENTS = ("CONDA_PREFIX", "VIRTUAL_ENV")


def activated(printed: str, given: Mapping[str, str], working_folder: str) -> dict[str, str]:
    """What an activation added or changed, less what would mean nothing to a later run."""
    lines = printed.split("\0") if "\0" in printed else printed.replace("\r\n", "\n").split("\n")
    found = _as_named_here({name: value for name, equals, value in (each.partition("=") for each in lines) if equals})
    given, kept = _as_named_here(given), {}
    for name, value in found.items():
        is_its_own = name == "PATH" or value not in (given.get(name), str(UNLIKELY_CPUS))
        if is_its_own and _NAME.fullmatch(name) and not _OF_ONE_RUN.fullmatch(name):
            lasting = [each for each in value.split(os.pathsep) if not _is_within(each, working_folder)]
            if lasting:
                kept[name] = os.pathsep.join(lasting)
    return kept


def program_folders(variables: Mapping[str, str], prefix: str) -> list[str]:
    """Those of the PATH that are the environment's own, relative to it."""
    folders = [PurePath(each) for each in variables.get("PATH", "").split(os.pathsep) if _is_within(each, prefix)]
    return list(dict.fromkeys(str(folder.relative_to(prefix)) for folder in folders))


def beneath(own: Mapping[str, str], kept: Mapping[str, str], prefix: str) -> dict[str, str]:
    """The job's own have the last word, but for those with which `getenv` would bring the submitter's environment."""
    own = _as_named_here(own)
    homes = [home for name in _HOMES_OF_ENVIRONMENTS if (home := own.get(name))]
    merged = dict(kept)
    for name, value in own.items():
        is_foreign = name in kept and any(value.startswith(home) for home in homes)
        if not is_foreign and not _OF_ANOTHER_ENVIRONMENT.fullmatch(name):
            merged[name] = value
    if "PATH" in own and "PATH" in kept:
        usual = kept["PATH"].split(os.pathsep)
        first = [folder for folder in usual if _is_within(folder, prefix)]
        merged["PATH"] = os.pathsep.join(dict.fromkeys((*first, *own["PATH"].split(os.pathsep), *usual)))
    return merged


def _is_within(path: str, folder: str) -> bool:
    return PurePath(path).is_relative_to(folder)


def _as_named_here(variables: Mapping[str, str]) -> dict[str, str]:
    return {name.upper() if THIS_SYSTEM == WINDOWS else name: value for name, value in variables.items()}
