"""The Windows setup program: NSIS around the one-folder build."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from idlepool.workstation.slots.policy_presets import preset_names, preset_summary, preset_title
from installer import signing
from installer.project import ROOT, VERSION, BuildError

_HERE = Path(__file__).parent
_NUMERIC_VERSION = ".".join((*re.findall(r"\d+", VERSION), "0", "0", "0")[:4])


def build_setup(bundle: Path, dist: Path) -> Path:
    dist.mkdir(parents=True, exist_ok=True)
    setup = dist.absolute() / f"idlepool-{VERSION}-setup.exe"
    with tempfile.TemporaryDirectory() as workshop:
        Path(workshop, "build.nsh").write_text(_definitions(bundle.absolute(), setup), encoding="utf-8-sig")
        command = [_makensis(), "-V2", "-WX", "-NOCD"]
        command += [f"-X!addincludedir {_quoted(folder)}" for folder in (workshop, _HERE)]
        done = subprocess.run(
            [*command, _HERE / "setup.nsi"], cwd=ROOT, capture_output=True, text=True, errors="replace"
        )
    if done.returncode:
        raise BuildError(f"makensis failed:\n{done.stdout}{done.stderr}")
    return setup


def _makensis() -> str:
    usual = Path(os.environ.get("PROGRAMFILES(X86)", "/"), "NSIS")
    if found := shutil.which("makensis") or shutil.which("makensis", path=usual):
        return found
    raise BuildError("The Windows setup program needs NSIS 3.08 or later: see docs/building.md.")


def _definitions(bundle: Path, setup: Path) -> str:
    values = {
        "VERSION": VERSION,
        "NUMERIC_VERSION": _NUMERIC_VERSION,
        "BUNDLE_FILES": bundle / "*",
        "KIBIBYTES": sum(file.stat().st_size for file in bundle.rglob("*")) // 1024,
        "ICON": ROOT / "assets" / "idlepool.ico",
        "PRESET_NAMES": ", ".join(preset_names()),
    }
    presets = ((name, preset_title(name), preset_summary(name)) for name in preset_names())
    lines = [
        f"OutFile {_quoted(setup)}",
        *(f"!define {name} {_quoted(value)}" for name, value in values.items()),
        "!macro EachPreset DO",
        *("!insertmacro ${DO} " + " ".join(map(_quoted, preset)) for preset in presets),
        "!macroend",
    ]
    if signing.settings():
        # Only makensis ever holds the uninstaller as a file.
        sign = f'"{sys.executable}" -m installer.windows "%1"'
        lines.append(f"!uninstfinalize {_quoted(sign)} = 0")
    return "\n".join(lines) + "\n"


def _quoted(value: object) -> str:
    return '"' + str(value).replace('"', '$\\"') + '"'
