"""Lays out the files of a package, with permissions that do not depend on the builder's umask."""

import shutil
from pathlib import Path

_SCRIPTS = Path(__file__).with_name("scripts")


def copy_bundle(bundle: Path, destination: Path) -> None:
    shutil.copytree(bundle, destination, symlinks=True)


def copy_scripts(kind: str, destination: Path, *names: str, **values: str) -> None:
    """Each @NAME@ in a script becomes that value, and @ROLL_OUT@ the lines that they share."""
    destination.mkdir(parents=True, exist_ok=True)
    values["ROLL_OUT"] = (_SCRIPTS / "roll-out.sh").read_text(encoding="utf-8").strip()
    for name in names:
        text = (_SCRIPTS / kind / name).read_text(encoding="utf-8")
        for placeholder, value in values.items():
            text = text.replace(f"@{placeholder}@", value)
        (destination / name).write_text(text, encoding="utf-8")
        (destination / name).chmod(0o755)


def link(path: Path, target: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def make_readable_by_all(root: Path) -> None:
    for path in (root, *root.rglob("*")):
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
