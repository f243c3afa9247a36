"""Child processes that go when their parent does, however it goes: each watches a pipe from it."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from idlepool.daemon import request_stop
from idlepool.relaunch import module_command, start_apart

_STOP_SECONDS = 15


@contextmanager
def tethered(
    module: str, arguments: Sequence[str | Path], environment: Mapping[str, str], output: IO[bytes] | None = None
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a module whose first act is to call `follow_parent`."""
    # Apart, so that Ctrl-C reaches only the parent, which then stops its children in order.
    child = start_apart(
        module_command(module, *arguments),
        env={**os.environ, **environment},
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=output,
        bufsize=0,
    )
    try:
        yield child
    finally:
        assert child.stdin is not None
        child.stdin.close()
        try:
            child.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()


def follow_parent(hear: Callable[[str], None] = lambda line: None) -> None:
    tether = _take_stdin()

    def listen() -> None:
        with open(tether, "rb", buffering=0) as lines:
            for line in lines:
                hear(line.decode().strip())
        request_stop()

    threading.Thread(target=listen, daemon=True).start()


def _take_stdin() -> int:
    """On Windows, whatever else touched the pipe, even a library as it loads, would wait for our read to end."""
    tether = os.dup(0)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    if sys.platform == "win32":
        import msvcrt

        import win32api

        win32api.SetStdHandle(win32api.STD_INPUT_HANDLE, msvcrt.get_osfhandle(0))
    return tether
