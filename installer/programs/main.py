"""Where the built `idlepool` starts. It undoes what PyInstaller's loader did that other programs would inherit."""

import os
import runpy
import sys


def _keep_bundled_libraries_private() -> None:
    # With these set, a second idlepool would count on inheriting the library path that is taken back below.
    for name in [name for name in os.environ if name.startswith("_PYI_")]:
        del os.environ[name]
    if "window" not in sys.argv:
        for name in "TCL_LIBRARY", "TK_LIBRARY":
            os.environ.pop(name, None)
    if sys.platform == "linux":
        # The dynamic linker read the path at start-up, so this process still finds its libraries.
        os.environ.pop("LD_LIBRARY_PATH", None)
        if original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None):
            os.environ["LD_LIBRARY_PATH"] = original
    if sys.platform == "win32":
        import ctypes

        os.add_dll_directory(sys.prefix)
        ctypes.windll.kernel32.SetDllDirectoryW(None)  # Children inherit this one, and not the one above.


def _outlast_an_upgrade() -> None:
    """PyInstaller opens the program by name for each import. A login's tray runs on after that file is replaced."""
    if sys.platform == "linux":
        sys.modules["pyimod02_importers"].pyz_archive._filename = "/proc/self/exe"


def _choose_command_when_opened_as_an_app() -> None:
    if sys.platform == "darwin" and not sys.argv[1:] and os.getppid() == 1:
        from idlepool.home import system_is_installed

        sys.argv.append("tray" if system_is_installed() else "agent")


_keep_bundled_libraries_private()
_outlast_an_upgrade()
_choose_command_when_opened_as_an_app()
runpy.run_module("idlepool.__main__", run_name="__main__")
