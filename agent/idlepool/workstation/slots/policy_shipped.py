"""The policy files that ship with idlepool."""

from pathlib import Path

from idlepool import shipped
from idlepool.errors import UserError
from idlepool.formats.macros import read_file_text

DEFAULT_PRESET = "desktop"
TITLES = {
    "desktop": "Desktop",
    "laptop": "Laptop",
    "nights-and-weekends": "Nights and weekends",
    "lab": "Lab: only when nobody is logged in",
    "dedicated": "Dedicated: always",
    "htcondor": "HTCondor's classic values",
}


def preset_file(name: str) -> Path:
    stem = "-".join(name.lower().replace("_", " ").split())
    if stem not in TITLES:
        raise UserError(f"there is no preset named {name!r}", fix=f"Choose one of: {', '.join(TITLES)}.")
    return shipped.policy_folder() / f"{stem}.conf"


def preset_text(name: str) -> str:
    return read_file_text(preset_file(name))
