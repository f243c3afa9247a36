"""What every build needs to know about the checkout."""

import runpy
import tomllib
from pathlib import Path
from typing import Literal

Target = Literal["linux", "windows", "macos"]

ROOT = Path(__file__).resolve().parent.parent
_PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
VERSION: str = runpy.run_path(str(ROOT / "agent" / "idlepool" / "release.py"))["VERSION"]
SUMMARY: str = _PROJECT["description"]


class BuildError(Exception):
    """Its message is all that the person building needs to see."""
