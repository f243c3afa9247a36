"""The interpreters that this machine has for jobs' scripts."""

import os
import sys
from contextlib import suppress
from pathlib import Path

assert sys.platform == "win32"

import winreg

_ON_THE_PATH = ("python", "pwsh", "perl", "Rscript", "ruby", "node", "julia")
_ALSO_CALLED = {"python3": "python", "sh": "bash"}

unusable: set[Path] = set()
"""Those that failed their trial in the sandbox that was chosen."""


def system_folder() -> Path:
    return Path(os.environ["SYSTEMROOT"], "System32")


def interpreters() -> dict[str, Path]:
    """By the name that a `#!` line would use. Once `find_sandbox` has run, only those that work inside it."""
    found: dict[str, Path] = {}
    for name, program in _candidates():
        # WindowsApps holds stand-ins that open the Store.
        if name not in found and program not in unusable and "WindowsApps" not in program.parts:
            with suppress(OSError):
                if program.is_file():
                    found[name] = program
    return found | {alias: found[name] for alias, name in _ALSO_CALLED.items() if name in found}


def _candidates() -> list[tuple[str, Path]]:
    """Those installed for everyone come first: a confined job cannot read the owner's own folders."""
    folders = [folder for folder in map(Path, os.get_exec_path()) if folder.is_absolute()]
    programs = Path(os.environ.get("PROGRAMFILES", r"C:\Program Files"))
    return [
        ("powershell", system_folder() / "WindowsPowerShell" / "v1.0" / "powershell.exe"),
        ("bash", programs / "Git" / "bin" / "bash.exe"),  # The one in System32 would start a Linux outside the sandbox.
        *(("Rscript", each) for each in sorted(programs.glob("R/R-*/bin/Rscript.exe"), reverse=True)),
        *(("python", each) for each in _registered_pythons(winreg.HKEY_LOCAL_MACHINE)),
        *((name, folder / f"{name}.exe") for name in _ON_THE_PATH for folder in folders),
        *(("python", each) for each in _registered_pythons(winreg.HKEY_CURRENT_USER)),
    ]


def _registered_pythons(hive: int) -> list[Path]:
    """Newest first. https://peps.python.org/pep-0514/"""
    found = []
    with suppress(OSError), winreg.OpenKey(hive, r"Software\Python\PythonCore") as key:
        tags = [winreg.EnumKey(key, index) for index in range(winreg.QueryInfoKey(key)[0])]
        for tag in sorted(tags, key=lambda tag: (len(tag.partition("-")[0]), tag), reverse=True):
            with suppress(OSError):
                if tag.startswith("3."):
                    found.append(Path(winreg.QueryValue(key, rf"{tag}\InstallPath"), "python.exe"))
    return found
