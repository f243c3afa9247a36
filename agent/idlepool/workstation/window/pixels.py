"""Sharp text and pictures on a HiDPI screen."""

import ctypes
import sys
from contextlib import suppress


def claim_real_pixels() -> None:
    """Otherwise Windows stretches this process's windows and menus, and blurs them."""
    if sys.platform == "win32":
        with suppress(OSError):
            ctypes.windll.shcore.SetProcessDpiAwareness(1)
