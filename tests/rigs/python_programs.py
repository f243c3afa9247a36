"""A researcher's Python program, run as they would run it."""

import subprocess
import sys
import textwrap


def start_program(researcher, text):
    researcher.write("program.py", textwrap.dedent(text))
    return start_file(researcher, "program.py")


def start_file(researcher, name):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, name], cwd=researcher.folder, env=researcher.env, text=True, **pipes)


def output_of(program, timeout=240):
    try:
        out, err = program.communicate(timeout=timeout)
    finally:
        program.kill()
    assert program.returncode == 0, err
    return out


def leftovers(researcher):
    """What an Executor has left in the queue and in the home."""
    folders = (researcher.home.state / "executors", researcher.home.shadow_folder / "feeds")
    return [*researcher.jobs(), *(path for folder in folders for path in folder.glob("*"))]
