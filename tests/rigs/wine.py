"""A private Windows under wine. It proves that calls are well formed and that parts fit; it enforces no confinement."""

import os
import shutil
import subprocess
from pathlib import Path

from installer import wine

_C_LIBRARIES = ("ucrtbase", "msvcp140", "vcruntime140", "vcruntime140_1")  # They work only as a set.
_SETTINGS_BY_PROGRAM = r"HKEY_CURRENT_USER\Software\Wine\AppDefaults"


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

    def use_microsofts_c_library(self, *programs):
        """From their next start. Wine 8's own answers `_wgetenv_s` wrongly, and lacks functions that numpy calls."""
        library = self.prefix / "drive_c/windows/system32/ucrtbase.dll"
        library.unlink()  # It is a hard link to the template's.
        shutil.copy(wine.PYTHON_FOLDER / library.name, library)
        overrides = "".join(f'"{name}"="native,builtin"\n' for name in _C_LIBRARIES)
        keys = (f"[{_SETTINGS_BY_PROGRAM}\\{program}\\DllOverrides]\n{overrides}" for program in programs)
        (script := self.prefix / "overrides.reg").write_text("\n".join(("REGEDIT4\n", *keys)))
        command = ["wine", "reg", "import", wine.windows_path(script)]
        subprocess.run(command, env=os.environ | self.env, input=b"", capture_output=True, check=True, timeout=60)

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
