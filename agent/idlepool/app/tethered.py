"""Child processes that go when their parent does, however it goes: each watches a pipe from it."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

_STOP_SECONDS = 15


@contextmanager
def tethered(
    module: str, arguments: Sequence[str | Path], environment: Mapping[str, str], output: IO[bytes] | None = None
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a module whose first act is to call `follow_parent`."""
    # In a session of its own, so that Ctrl-C reaches only the parent, which then stops its children in order.
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        env={**os.environ, **environment},
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=output,
        bufsize=0,
        start_new_session=True,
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
    def listen() -> None:
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as lines:
            for line in lines:
                hear(line.decode().strip())
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=listen, daemon=True).start()
