"""Runs a job where it can neither harm the machine nor be noticed. docs/sandbox.md says what each level gives."""

import sys
from typing import TYPE_CHECKING

if sys.platform == "linux":
    from idlepool.workstation.sandbox.choice import find_sandbox
    from idlepool.workstation.sandbox.leftovers import reclaim, wipe
elif TYPE_CHECKING:
    if sys.platform == "win32":
        from idlepool.workstation.windows.sandbox import find_sandbox, reclaim, wipe
    else:
        from idlepool.workstation.macos.sandbox import find_sandbox, reclaim, wipe
else:

    def __getattr__(name: str) -> object:
        """Late, because those packages import this one's `interface`."""
        if name not in __all__:
            raise AttributeError(name)
        if sys.platform == "win32":
            from idlepool.workstation.windows import sandbox
        else:
            from idlepool.workstation.macos import sandbox
        return getattr(sandbox, name)


__all__ = ["find_sandbox", "reclaim", "wipe"]
