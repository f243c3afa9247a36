"""The one line that cures a job which lacks a package or an interpreter."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_STDERR_BYTES = 1 << 14
_NO_MODULE = re.compile(r"^ModuleNotFoundError: No module named '(\w+)'", re.MULTILINE | re.ASCII)
_NO_R_PACKAGE = re.compile(r"there is no package called ['\u2018]([A-Za-z0-9.]+)['\u2019]")
_NO_INTERPRETER = re.compile(r'stringListMember\("(python3|Rscript)", ?(?:TARGET\.)?Interpreters\)')
_PACKAGE_OF = {
    "Bio": "biopython", "PIL": "pillow", "bs4": "beautifulsoup4", "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil", "skimage": "scikit-image", "sklearn": "scikit-learn", "yaml": "pyyaml",
    "python3": "python", "Rscript": "R",
}  # fmt: skip


def missing_package(stderr: str, folder: Path) -> str:
    """Empty too for a module of the researcher's own in `folder`, which no index has."""
    if (module := _NO_MODULE.search(stderr)) and not any(
        os.path.exists(folder / name) for name in (module[1], f"{module[1]}.py")
    ):
        return _PACKAGE_OF.get(module[1], module[1])
    return found[1] if (found := _NO_R_PACKAGE.search(stderr)) else ""


def missing_interpreter(reason: str) -> str:
    """The package for the interpreter that a job's reason for waiting names, if it names one."""
    return _PACKAGE_OF[found[1]] if (found := _NO_INTERPRETER.search(reason)) else ""


def cure(package: str, job: Mapping[str, object], *, for_run: bool = False) -> str:
    """Empty where no line would help."""
    if not package or job.get("ContainerImage") or job.get("DockerImage") or job.get("JobUniverse", 5) != 5:
        return ""
    if for_run:
        return f"To bring {package} along, add `--with {package}` after `idlepool run`."
    packages = ", ".join(filter(None, (str(job.get("SoftwarePackages", "")), package)))
    return f"To bring {package} along, write `packages = {packages}` in the submit file."


def cure_for_failure(job: Mapping[str, object], *, for_run: bool = False) -> str:
    """From the stderr of a job whose outputs have been delivered."""
    folder = Path(str(job.get("Iwd")))
    if job.get("ExitCode") and (path := folder / str(job.get("Err"))).is_file():
        with suppress(OSError), path.open("rb") as stderr:
            stderr.seek(max(path.stat().st_size - _STDERR_BYTES, 0))
            return cure(missing_package(stderr.read().decode(errors="replace"), folder), job, for_run=for_run)
    return ""
