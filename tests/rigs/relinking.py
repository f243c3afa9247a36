"""The sample programs of the standard universe, linked by the real command."""

import subprocess
import sys
from pathlib import Path

PROGRAMS = Path(__file__).parents[1] / "standard" / "programs"
IN_POOL = {"IDLEPOOL_IMAGE": ".idlepool-image"}


def compile_in(folder, *words):
    command = [sys.executable, "-m", "idlepool", "compile", *map(str, words)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def relink(folder, compiler, source):
    done = compile_in(folder, compiler, "-O2", PROGRAMS / source, "-o", "program", "-lm")
    assert (done.returncode, done.stderr) == (0, "")
    return folder / "program"
