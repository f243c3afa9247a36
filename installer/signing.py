"""Optional signing. Each step does nothing unless its environment variable is set: see docs/building.md."""

import os
import shlex
import subprocess
from pathlib import Path

from installer.project import Target


def settings() -> list[tuple[str, str]]:
    return sorted((name, value) for name, value in os.environ.items() if name.startswith("IDLEPOOL_SIGN_"))


def sign_bundle(target: Target, folder: Path) -> None:
    if target == "windows":
        for program in sorted(folder.glob("*.exe")):
            _run_named_by("IDLEPOOL_SIGN_WINDOWS", program)
    if target == "macos":
        # Adding the licences broke PyInstaller's seal, and an Apple silicon Mac needs at least an ad hoc one.
        identity = os.environ.get("IDLEPOOL_SIGN_APP")
        as_whom = ["--sign", identity, "--options", "runtime", "--timestamp"] if identity else ["--sign", "-"]
        subprocess.run(["codesign", "--force", *as_whom, folder], check=True)


def sign_download(download: Path) -> None:
    variable = {".exe": "IDLEPOOL_SIGN_WINDOWS", ".pkg": "IDLEPOOL_SIGN_PKG"}.get(
        download.suffix, "IDLEPOOL_SIGN_LINUX"
    )
    _run_named_by(variable, download)


def _run_named_by(variable: str, file: Path) -> None:
    if command := os.environ.get(variable):
        subprocess.run([*shlex.split(command), file], check=True)
