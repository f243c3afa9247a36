"""Where the built `idlepool` starts. It undoes what PyInstaller's loader did that other programs would inherit."""

import os
import runpy
import sys


def _keep_bundled_libraries_private() -> None:
    # With these set, a second idlepool would count on inheriting the library path that is taken back below.
    for name in [name for name in os.environ if name.startswith("_PYI_")]:
        del os.environ[name]
    if sys.platform == "linux":
        # The dynamic linker read the path at start-up, so this process still finds its libraries.
        os.environ.pop("LD_LIBRARY_PATH", None)
        if original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None):
            os.environ["LD_LIBRARY_PATH"] = original
    if sys.platform == "win32":
        import ctypes

        os.add_dll_directory(sys.prefix)
        ctypes.windll.kernel32.SetDllDirectoryW(None)  # Children inherit this one, and not the one above.


def _supply_missing_streams() -> None:
    """A windowless program has none."""
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115


_keep_bundled_libraries_private()
_supply_missing_streams()
runpy.run_module("idlepool.__main__", run_name="__main__")
