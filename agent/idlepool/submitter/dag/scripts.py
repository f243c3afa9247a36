"""Running a node's PRE or POST script, and killing one, whichever shadow started it."""

import os
import subprocess
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

import psutil

from idlepool.formats.dag import Script
from idlepool.submitter.local import processes
from idlepool.submitter.summon import LOCAL_JOB_MARK

_CANNOT_START = 127
_TAIL_BYTES = 2000
_LONGEST_LAST_WORDS = 200


class ScriptRun:
    def __init__(self, mark: str) -> None:
        """`mark` goes into its environment, by which its processes are found."""
        self._mark = mark
        self._stopped = threading.Event()
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, script: Script, command: list[str], folder: Path, environ: dict[str, str]) -> tuple[int, str] | None:
        """Its status and the last line of its stderr, or None if it was stopped."""
        with ExitStack() as files:
            try:
                # A file, since a pipe would break when the shadow dies, and stay open in what the script leaves behind.
                errors: IO[bytes] = files.enter_context(tempfile.TemporaryFile())
                debug = files.enter_context(open(folder / script.debug_file if script.debug_file else os.devnull, "ab"))
                program = str(folder / command[0])
                self._process = subprocess.Popen(
                    [*processes.interpreter_for(program), program, *command[1:]],
                    cwd=folder,
                    env=environ | {LOCAL_JOB_MARK: self._mark},
                    stdin=subprocess.DEVNULL,
                    stdout=debug if script.debug_stdout else subprocess.DEVNULL,
                    stderr=debug if script.debug_stderr else errors,
                    start_new_session=True,
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                )
            except OSError as failure:
                return _CANNOT_START, f"cannot start it: {failure.filename or command[0]}: {failure.strerror}"
            if self._stopped.is_set():
                self.stop()
            status = self._process.wait()
            return None if self._stopped.is_set() else (processes.status_of(status), _last_line(errors))

    def stop(self) -> None:
        self._stopped.set()
        processes.kill_all(self._processes)

    def _processes(self) -> set[psutil.Process]:
        first = []
        if self._process and self._process.returncode is None:
            with suppress(psutil.Error):
                first.append(psutil.Process(self._process.pid))
        return processes.marked(self._mark, first)


def _last_line(file: IO[bytes]) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    lines = file.read().decode(errors="replace").strip().splitlines()
    return lines[-1][:_LONGEST_LAST_WORDS] if lines else ""
