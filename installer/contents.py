"""What goes into the one-folder build. The Python that is being bundled reads this, through idlepool.spec."""

import re

from installer.project import ROOT, Target

DASHBOARD = "idlepool/manager/dashboard/static"
DATA = [
    *((str(ROOT / folder), f"idlepool_data/{folder}") for folder in ("policy", "examples")),
    *((str(ROOT / "agent" / folder), folder) for folder in ("idlepool/standard/library", DASHBOARD)),
]
REPLACEABLE = ("pynput", "pystray", "Xlib")
"""These are under the LGPL, so they ship as plain source files that a user can replace."""

# Imports that are optional, or never reached. readline is under the GPL.
_UNWANTED = (
    *("readline", "curses", "_curses", "pydoc", "pydoc_data", "doctest", "pdb", "unittest", "lib2to3", "xmlrpc"),
    *("setuptools", "pkg_resources", "distutils", "_distutils_hack", "pytest", "hypothesis", "mypy", "pygments"),
    *("rich", "numpy", "gi", "tomlkit", "gunicorn", "requests", "certifi", "pycparser", "win32ui", "pywin"),
    *("PIL._avif", "PIL._webp", "PIL._imagingcms", "PIL.ImageQt"),
    *("rattler", "uv"),  # The extra `environments`, which is larger than all the rest.
)
# No Python program can import from a bundle.
_LIBRARY = ("idlepool.events", "idlepool.submitter.api", "idlepool.submitter.executor", "cloudpickle")
_OTHER_SYSTEMS = {
    "linux": ("PIL", "pystray", "idlepool.workstation.windows", "idlepool.workstation.macos"),
    "windows": ("Xlib", "jeepney", "uvloop"),
    "macos": ("Xlib", "jeepney"),
}
# Every Linux desktop has these, and its own copies fit its drivers, fonts and kernel.
_LEFT_TO_LINUX = re.compile(
    r"lib(stdc\+\+|gcc_s|seccomp|expat|X11|Xau|Xdmcp|Xext|Xrender|bsd|md|fontconfig|freetype|png16|brotli\w+)\.so"
)
_BACKEND = {"linux": "xorg", "windows": "win32", "macos": "darwin"}


def excluded(target: Target) -> list[str]:
    return [*_UNWANTED, *_LIBRARY, *_OTHER_SYSTEMS[target]]


def imported_by_name(target: Target) -> list[str]:
    """The modules that no import statement leads to: commands, programs of ours, and backends."""
    files = sorted((ROOT / "agent" / "idlepool").rglob("*.py"))
    ours = (
        ".".join(file.relative_to(ROOT / "agent").with_suffix("").parts).removesuffix(".__init__") for file in files
    )
    backends = (f"{package}._{_BACKEND[target]}" for package in ("pynput.keyboard", "pynput.mouse", "pystray"))
    return [name for name in (*ours, *backends) if not name.startswith((*_LIBRARY, *_OTHER_SYSTEMS[target]))]


def is_needless(bundled_path: str) -> bool:
    """Tcl's time zones and Tk's samples are most of the files, and nothing reads them."""
    path = bundled_path.replace("\\", "/")
    return path.startswith(("_tcl_data/tzdata/", "_tcl_data/msgs/", "_tk_data/images/")) or path.endswith(
        ("/direct_url.json", "/RECORD")  # These name the folders of the machine that built it.
    )


def is_left_to_the_system(bundled_path: str) -> bool:
    return bool(_LEFT_TO_LINUX.match(bundled_path))
