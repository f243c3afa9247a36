#!/usr/bin/env python3
"""Sets up .venv on first use, then runs one of:

python3 dev.py demo          a throw-away pool shows the whole story
python3 dev.py test [ARGS]   the tests; ARGS go to pytest
python3 dev.py lint          ruff, mypy and import-linter
python3 dev.py bench [ARGS]  the benchmarks
python3 dev.py installer KIND   an installer in dist/: deb, tar, windows or macos
"""

from __future__ import annotations

import hashlib
import os
import shutil
import signal
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
WINDOWS = sys.platform == "win32"
TOOLS = VENV / ("Scripts" if WINDOWS else "bin")
PYTHON = TOOLS / ("python.exe" if WINDOWS else "python")
PINS = ROOT / "requirements-dev.txt"
OLDEST_PYTHON = (3, 11)
PLATFORMS = ("linux", "win32", "darwin")


def run(*command: str | Path) -> int:
    return subprocess.call(command, cwd=ROOT)


def pip_install(*arguments: str | Path, quietly: bool = False) -> bool:
    command: list[str | Path] = [PYTHON, "-m", "pip", "install", "--quiet", "--constraint", PINS, *arguments]
    return subprocess.call(command, cwd=ROOT, stderr=subprocess.DEVNULL if quietly else None) == 0


def make_venv() -> None:
    if PYTHON.exists() and subprocess.run([PYTHON, "-m", "pip", "--version"], capture_output=True).returncode == 0:
        return
    shutil.rmtree(VENV, ignore_errors=True)
    try:
        import ensurepip  # noqa: F401
    except ImportError:
        sys.exit("This Python cannot make a virtual environment. On Debian and Ubuntu: sudo apt install python3-venv")
    venv.create(VENV, with_pip=True, symlinks=not WINDOWS)


def install(*, tools: bool) -> None:
    """Does nothing when neither the pins nor the project's needs have changed."""
    wanted = hashlib.sha256(PINS.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    stamp = VENV / ("installed-tools" if tools else "installed-product")
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    print("Installing into .venv (once) ...", flush=True)
    make_venv()
    if not pip_install("--editable", ".[dev]" if tools else "."):
        sys.exit("The installation failed; pip's reason is above.")
    # One needs a C compiler and the other has wheels for only some machines. Tests that need them say so.
    for optional in ("pynput", "htcondor") if tools else ():
        if not pip_install(optional, quietly=True):
            print(f"Going on without {optional}, which cannot be installed here.")
    stamp.write_text(wanted)


def lint() -> int:
    # A cache holds one platform's results.
    types = (["mypy", "--platform", each, "--cache-dir", f".mypy_cache/{each}"] for each in PLATFORMS)
    checks = (["ruff", "check"], ["ruff", "format", "--check"], *types, ["lint-imports"])
    with ThreadPoolExecutor(len(checks)) as together:
        return max(together.map(lambda check: run(TOOLS / check[0], *check[1:]), checks))


def main() -> None:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit("idlepool needs Python {}.{} or newer.".format(*OLDEST_PYTHON))
    programs = {
        "demo": ["-m", "idlepool", "demo"],
        "test": ["-m", "pytest", "--numprocesses", "4", "--dist", "worksteal"],
        "bench": ["benchmarks/run.py"],
        "installer": ["-m", "installer"],
    }
    task, *arguments = sys.argv[1:] or [""]
    if task not in (*programs, "lint"):
        sys.exit(__doc__)
    install(tools=task != "demo")
    if task == "lint":
        sys.exit(lint())
    # Starting a command takes twice as long without bytecode, which some environments never write.
    run(PYTHON, "-m", "compileall", "-q", "agent")
    if WINDOWS:
        # Its exec would hand the prompt back at once. Ctrl-C reaches the child, which stops in its own way.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(run(PYTHON, *programs[task], *arguments))
    os.chdir(ROOT)
    os.execv(PYTHON, [str(PYTHON), *programs[task], *arguments])


if __name__ == "__main__":
    main()
