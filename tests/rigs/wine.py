"""A private Windows under wine. It proves that calls are well formed and that parts fit; it enforces no confinement."""

import os
import shutil
import subprocess
from pathlib import Path

from installer import wine


class Wine:
    """Give it a `Desktop`'s `env` for a screen. Its programs' output must go to pipes: a file makes Python fail."""

    def __init__(self, folder: Path, screen=()):
        self.prefix = folder / "wine"
        self._screen = dict(screen)
        self.python = ["wine", str(wine.PYTHON)]
        self.env = {}

    def __enter__(self):
        self.prefix.parent.mkdir(parents=True, exist_ok=True)
        self.env = {"DISPLAY": "", "WAYLAND_DISPLAY": "", "LANG": "C.UTF-8", **self._screen}
        self.env |= wine.new_prefix(self.prefix)
        # Started here, wine's own services hold on to no later program's pipes.
        for command in (["wineserver", "--persistent"], ["wine", "wineboot"]):
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            subprocess.run(command, env=os.environ | self.env, check=True, timeout=120, **quiet)
        return self

    def __exit__(self, *_):
        wine.shut_down(self.prefix)
        shutil.rmtree(self.prefix)

    def run_python(self, *arguments, env=(), cwd=None, timeout=150):
        return subprocess.run(
            [*self.python, *map(str, arguments)],
            env=os.environ | self.env | dict(env),
            cwd=cwd,
            input="",
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
        )
