"""Runs a job under Seatbelt at background priority. docs/macos.md says what that gives.

Every job's keeper imports this package, so it loads the rest only when asked.
"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

assert sys.platform != "win32"  # Before the imports that have the same guard.

from idlepool.workstation.macos.sandbox.leftovers import reclaim, wipe

if TYPE_CHECKING:
    from idlepool.protocol.grants import Grants
    from idlepool.workstation.findings import Finding
    from idlepool.workstation.sandbox.interface import Sandbox

__all__ = ["examine", "find_sandbox", "reclaim", "wipe"]


async def find_sandbox(scratch_root: Path) -> "Sandbox":
    from idlepool.workstation.macos.sandbox import choice

    return await choice.find_sandbox(scratch_root)


async def examine(scratch_root: Path, grants: "Grants") -> "list[Finding]":
    from idlepool.workstation.macos.sandbox import examination

    return await examination.examine(scratch_root, grants)
