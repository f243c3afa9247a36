"""Runs a job on Windows where it can neither harm the machine nor be noticed. See docs/sandbox-windows.md."""

import sys

if sys.platform == "win32":  # The decisions in this package are tested on every system.
    from idlepool.workstation.windows.sandbox.choice import find_sandbox
    from idlepool.workstation.windows.sandbox.examination import examine
    from idlepool.workstation.windows.sandbox.installed import interpreters
    from idlepool.workstation.windows.sandbox.leftovers import reclaim, wipe

    __all__ = ["examine", "find_sandbox", "interpreters", "reclaim", "wipe"]
