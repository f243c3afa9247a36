"""Stands in for a job's program, to try a confinement on a machine that may have no program fit to try it with."""

import _socket
import os
import sys

assert sys.platform == "linux"


def attempt(feats: list[tuple[str, str, str | int]]) -> None:
    """Print the name of each feat that works."""
    for name, kind, target in feats:
        try:
            if isinstance(target, int):
                _socket.socket(_socket.AF_INET).connect((b"127.0.0.1", target))  # Text would load a codec.
            elif kind == "connect":
                _socket.socket(_socket.AF_UNIX).connect(target)
            elif kind == "list":
                os.scandir(target).close()
            elif not os.access(target, os.W_OK):
                continue
        except OSError:
            continue
        os.write(1, name.encode(errors="replace") + b"\n")
