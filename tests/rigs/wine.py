"""A private Windows under wine. It proves that calls are well formed and that parts fit; it enforces no confinement."""

import os
import shutil
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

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
        with ExitStack() as unless_booted:
            unless_booted.push(self)
            # Now and then a wine process fails to start, before it has run anything.
            said = self._boot() and self._boot()
            assert not said, said
            unless_booted.pop_all()
        return self

    def __exit__(self, *_):
        wine.shut_down(self.prefix)
        # One whose parent was killed as it started is not known to the server.
        for process in psutil.process_iter(["environ", "name"]):
            is_ours = (process.info["environ"] or {}).get("WINEPREFIX") == str(self.prefix)
            if is_ours and process.info["name"].startswith("wine"):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        shutil.rmtree(self.prefix)

    def _boot(self):
        """Gives what went wrong. Started here, wine's own services hold on to no later program's pipes."""
        with (log := self.prefix / "boot.log").open("w") as said:
            for command in (["wineserver", "--persistent"], ["wine", "wineboot"]):
                streams = {"stdin": subprocess.DEVNULL, "stdout": said, "stderr": said}
                if subprocess.run(command, env=os.environ | self.env, timeout=120, **streams).returncode:
                    wine.shut_down(self.prefix)
                    return f"{command} failed: {log.read_text(errors='replace')}"
        return ""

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
        """It waits for Python, and not for its pipes, which a process that never finished starting may hold."""
        command, env = [*self.python, *map(str, arguments)], os.environ | self.env | dict(env)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(command, env=env, cwd=cwd, **pipes) as process:
            for _ in range(timeout):
                had_ended = process.poll() is not None
                try:
                    return _completed(process, *process.communicate(timeout=1))
                except subprocess.TimeoutExpired as so_far:
                    if had_ended:
                        return _completed(process, so_far.stdout or b"", so_far.stderr or b"")
            process.kill()
            raise subprocess.TimeoutExpired(command, timeout)


def _completed(process, *streams):
    texts = (each.decode().replace("\r\n", "\n") for each in streams)
    return subprocess.CompletedProcess(process.args, process.returncode, *texts)
