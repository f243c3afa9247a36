"""Programs that were written for HTCondor, as PyPI has them, and a researcher who has the shims."""

import hashlib
import os
import re
import subprocess
import sys
from pathlib import Path

from installer.project import ROOT
from rigs.pool import IDLEPOOL

_REQUIREMENTS = ROOT / "tests/stories/clients/requirements.txt"
_SYSTEM_PYTHON = "/usr/bin/python3"


def installed_clients():
    """Made from the system's Python, and kept outside any home folder, so that a job's account can run it."""
    import fcntl  # This module is also collected on Windows.

    version = hashlib.sha256(_REQUIREMENTS.read_bytes()).hexdigest()[:8]
    folder = Path(f"/var/tmp/idlepool-clients-{os.getuid()}-{version}")
    folder.mkdir(exist_ok=True)
    assert folder.lstat().st_uid == os.getuid(), f"{folder} is somebody else's"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "whole").exists():
            subprocess.run([_SYSTEM_PYTHON, "-m", "venv", "--without-pip", folder], check=True, umask=0o022)
            pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--quiet", "--no-compile"]
            subprocess.run([*pip, "--no-deps", "--requirement", _REQUIREMENTS], check=True, umask=0o022)
            folder.chmod(0o755)
            (folder / "whole").touch()
    return folder


def recipe(client):
    """The first block of code under the client's heading in the manual, for a pool on loopback."""
    page = (ROOT / "docs/shims.md").read_text()
    code = re.search(rf"(?s)\n## {client}\n.*?```\w+\n(.*?)```", page)[1]
    return code.replace("submit.example.org", "127.0.0.1")


def give_shims(researcher, *other_folders):
    shims = researcher.folder.parent / "the shims"
    researcher.run("shims", shims)
    (shims / "idlepool").symlink_to(IDLEPOOL)
    researcher.env["PATH"] = os.pathsep.join(map(str, [shims, *other_folders, "/usr/bin", "/bin"]))
    researcher.env["HOME"] = str(researcher.folder.parent)
    return researcher


def shell(researcher, script, timeout=600, **options):
    options = {"cwd": researcher.folder, "env": researcher.env, "timeout": timeout} | options
    return subprocess.run(["sh", "-c", script], stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
