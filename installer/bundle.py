"""The one-folder build that every installer packs: idlepool, its Python, its data and their licences."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from installer import licences, signing
from installer.project import ROOT, BuildError, Target

_THIS_SYSTEM = {"linux": "linux", "win32": "windows", "darwin": "macos"}.get(sys.platform)
_SOURCES = ("agent", "policy", "examples", "installer")


def build(target: Target) -> Path:
    """The finished folder (on macOS, the .app). It is made again only when something that goes into it has changed."""
    if target != _THIS_SYSTEM and (target, _THIS_SYSTEM) != ("windows", "linux"):
        where = {"linux": "Linux", "windows": "Windows, or Linux with wine", "macos": "a Mac"}[target]
        raise BuildError(f"This can be built only on {where}. The workflow in .github builds for every system.")
    workshop = ROOT / "build" / "bundle" / target
    folder = workshop / ("idlepool.app" if target == "macos" else "idlepool")
    with _alone_in(workshop):
        stamp, digest = workshop / "built-from", _digest_of_sources()
        if not (folder.exists() and stamp.exists() and stamp.read_text() == digest):
            stamp.unlink(missing_ok=True)
            _freeze(target, workshop)
            resources = folder / "Contents" / "Resources" if target == "macos" else folder
            licences.gather(_origins(workshop), resources / "licences")
            signing.sign_bundle(target, folder)
            stamp.write_text(digest)
    return folder


@contextmanager
def _alone_in(workshop: Path) -> Iterator[None]:
    workshop.mkdir(parents=True, exist_ok=True)
    with (workshop / "lock").open("w") as lock:
        if sys.platform != "win32":
            import fcntl

            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _digest_of_sources() -> str:
    files = [file for name in _SOURCES for file in sorted((ROOT / name).rglob("*")) if file.suffix != ".pyc"]
    digest = hashlib.sha256(repr((sys.version, signing.settings())).encode())
    for file in filter(Path.is_file, (*files, ROOT / "pyproject.toml", ROOT / "requirements-dev.txt")):
        digest.update(bytes(file) + file.read_bytes())
    return digest.hexdigest()


def _freeze(target: Target, workshop: Path) -> None:
    # Paths are relative so that they mean the same under wine.
    here = workshop.relative_to(ROOT).as_posix()
    command = ["-m", "PyInstaller", "--noconfirm", "--distpath", here, "--workpath", f"{here}/work"]
    command += ["installer/idlepool.spec", "--", target]
    # With no screen, importing these two fails, and PyInstaller would silently leave them out.
    environment = os.environ | {"PYSTRAY_BACKEND": "dummy", "PYNPUT_BACKEND": "dummy"}
    with _python_of(target, workshop) as (python, its_needs):
        ran = subprocess.run([*python, *command], cwd=ROOT, env=environment | its_needs, input=b"", capture_output=True)
    (workshop / "log").write_bytes(ran.stdout + ran.stderr)
    if ran.returncode:
        last_words = "\n".join(ran.stderr.decode(errors="replace").splitlines()[-10:])
        raise BuildError(f"PyInstaller failed. Its log is {workshop / 'log'}, and ends:\n{last_words}")


@contextmanager
def _python_of(target: Target, workshop: Path) -> Iterator[tuple[list[str], dict[str, str]]]:
    if target == _THIS_SYSTEM:
        yield [sys.executable], {}
        return
    if not shutil.which("wine"):
        raise BuildError("Building for Windows on Linux needs wine: see docs/building.md.")
    from installer import wine

    prefix = workshop / "wine"
    shutil.rmtree(prefix, ignore_errors=True)
    try:
        yield ["wine", str(wine.PYTHON)], wine.new_prefix(prefix) | {"DISPLAY": "", "WAYLAND_DISPLAY": ""}
    finally:
        wine.shut_down(prefix)
        shutil.rmtree(prefix, ignore_errors=True)


def _origins(workshop: Path) -> licences.Origins:
    found = json.loads((workshop / "origins.json").read_text(encoding="utf-8"))
    folders = {name: _path_here(found[name]) for name in ("prefix", "standard_library", "packages")}
    return licences.Origins(**folders, files=frozenset(map(_path_here, found["files"])))


def _path_here(path: str) -> Path:
    if sys.platform != "win32":
        path = path.removeprefix("Z:").replace("\\", "/")
    found = Path(os.path.normpath(ROOT / path))
    if found.exists() or not found.parent.is_dir():
        return found
    # Under wine, a library is found in whatever case its user spelt it.
    return next((each for each in found.parent.iterdir() if each.name.lower() == found.name.lower()), found)
