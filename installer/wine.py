"""A real Windows Python under wine, for building the Windows installer and testing Windows code on Linux.

It needs wine, micromamba and MinGW's linker. It is kept in build/wine, and made again when the pins change.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / "build" / "wine"
PYTHON_FOLDER = CACHE / "python"
PYTHON = PYTHON_FOLDER / "python.exe"
_TEMPLATE_PREFIX = CACHE / "prefix"
_PINS = ROOT / "requirements-dev.txt"
_PYTHON_VERSION = "3.11"
_WINDOWS = {"sys_platform": "win32", "platform_system": "Windows", "os_name": "nt", "extra": ""}
# pip weighs markers against the machine that it runs on, so what the tools need only on Windows is named here.
_TOOLS = ("pytest", "pytest-timeout", "hypothesis", "colorama", "pyinstaller", "pefile", "pywin32-ctypes")


def windows_path(path: Path) -> str:
    return "Z:" + str(path.absolute()).replace("/", "\\")


def environment(prefix: Path) -> dict[str, str]:
    """What to add to a process's environment for `wine` to use this prefix and this Python."""
    return {
        "WINEPREFIX": str(prefix),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml=;winemenubuilder.exe=",
        "WINEPATH": ";".join(map(windows_path, (PYTHON_FOLDER, PYTHON_FOLDER / "Library" / "bin"))),
    }


def new_prefix(prefix: Path) -> dict[str, str]:
    """A fresh Windows 10 of its own, with its own registry and server. Returns its `environment`."""
    prepare()
    # System files are many and never change, so they are linked where the disk allows.
    shutil.copytree(_TEMPLATE_PREFIX, prefix, symlinks=True, copy_function=_link_or_copy)
    return environment(prefix)


def shut_down(prefix: Path) -> None:
    """Ends every process of that prefix alone."""
    for flag in ("--kill", "--wait"):
        subprocess.run(["wineserver", flag], env=os.environ | environment(prefix), capture_output=True, timeout=60)


def prepare() -> None:
    if sys.platform == "win32":
        raise RuntimeError("Windows needs no wine.")
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (CACHE / "python-made").exists():
            _make_python()
            _make_template_prefix()
            (CACHE / "python-made").touch()
        wanted = _requirements()
        digest = hashlib.sha256(_PINS.read_bytes() + repr((wanted, ROOT)).encode()).hexdigest()
        stamp = CACHE / "packages-installed"
        if not stamp.exists() or stamp.read_text() != digest:
            _install(wanted)
            stamp.write_text(digest)


def _link_or_copy(source: str, destination: str) -> None:
    try:
        if not source.endswith((".dll", ".exe", ".sys", ".drv", ".nls")):
            raise OSError
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)


def _make_python() -> None:
    shutil.rmtree(PYTHON_FOLDER, ignore_errors=True)
    create = ["micromamba", "create", "--quiet", "--yes", "--prefix", str(PYTHON_FOLDER), "--platform", "win-64"]
    create += ["--channel", "conda-forge", "--no-pyc", "--always-copy", f"python={_PYTHON_VERSION}"]
    subprocess.run(create, env=os.environ | {"CONDA_OVERRIDE_WIN": "10"}, check=True, stdout=subprocess.DEVNULL)


def _make_template_prefix() -> None:
    shutil.rmtree(_TEMPLATE_PREFIX, ignore_errors=True)
    env = os.environ | environment(_TEMPLATE_PREFIX) | {"DISPLAY": "", "WAYLAND_DISPLAY": ""}
    for command in (["wine", "wineboot", "--init"], ["wine", "winecfg", "-v", "win10"], ["wineserver", "--wait"]):
        subprocess.run(command, env=env, check=True, capture_output=True, timeout=600)
    _supply_random_bytes(_TEMPLATE_PREFIX / "drive_c" / "windows" / "system32" / "bcryptprimitives.dll")
    # Wine links a Windows user's folders to the real home.
    for folder in (_TEMPLATE_PREFIX / "drive_c" / "users").rglob("*"):
        if folder.is_symlink():
            folder.unlink()
            folder.mkdir()


def _supply_random_bytes(library: Path) -> None:
    """Rust code, and so cryptography, needs ProcessPrng. Wine 8 lacks it, but has an older call of the same shape."""
    if not library.exists():
        exports = CACHE / "bcryptprimitives.def"
        exports.write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
        subprocess.run(["x86_64-w64-mingw32-ld", "--shared", "--entry=0", "-o", library, exports], check=True)


def _requirements() -> list[str]:
    needs = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    return [*(need.name for need in needs if not need.marker or need.marker.evaluate(_WINDOWS)), *_TOOLS]


def _install(requirements: list[str]) -> None:
    packages = PYTHON_FOLDER / "Lib" / "site-packages"
    shutil.rmtree(packages, ignore_errors=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", str(packages), "--constraint", str(_PINS)]
    pip += ["--platform", "win_amd64", "--python-version", _PYTHON_VERSION, "--only-binary", ":all:"]
    # pynput's needs on Linux have no wheels, and on Windows it needs only six, which pystray brings.
    subprocess.run([*pip, *(name for name in requirements if name != "pynput")], check=True)
    subprocess.run([*pip, "--no-deps", "pynput", str(ROOT)], check=True)
    # The project's metadata stays, and its code is the checkout's.
    for folder in ("idlepool", "idlepool_data"):
        shutil.rmtree(packages / folder)
    (packages / "idlepool.pth").write_text(windows_path(ROOT / "agent"))
    subprocess.run([sys.executable, "-m", "compileall", "-qq", "-j0", str(PYTHON_FOLDER / "Lib")], check=False)
