"""The options with which bubblewrap shows a job the system's programs.

bubblewrap reads the whole table of mounts again for each one that it adds. So small files are copied, not mounted.
"""

import os
import stat
import sys
import time
from contextlib import ExitStack
from functools import lru_cache

assert sys.platform == "linux"

from idlepool.workstation.sandbox.enclosure import SYSTEM_PATHS

_LARGEST_COPY_BYTES = 96 << 10  # A copy takes memory for as long as its job runs.


def options(opened: ExitStack) -> tuple[list[str], list[int]]:
    """With the descriptors that they name. They must come first: a copy made later could land in a granted folder."""
    mounts, small_files = _look_in(int(time.monotonic()))
    copies, descriptors = [], []
    for path in small_files:
        descriptors.append(source := os.open(path, os.O_RDONLY))
        opened.callback(os.close, source)
        copies += ["--perms", "0444", "--file", str(source), path]
    return copies + mounts, descriptors


@lru_cache(maxsize=1)
def _look_in(second: int) -> tuple[list[str], list[str]]:
    """Jobs that start in the same second share one look at the system."""
    mounts, small_files = [], []
    for path in filter(os.path.exists, SYSTEM_PATHS):
        if os.path.islink(path) and (real := os.path.realpath(path)).startswith("/usr/"):
            mounts += ["--symlink", real, path]
        elif _is_small_and_public(os.stat(path)):
            small_files.append(path)
        else:
            mounts += ["--ro-bind", path, path]
    return mounts, small_files


def _is_small_and_public(file: os.stat_result) -> bool:
    """The agent may be able to read what its jobs' account cannot."""
    everyone = stat.S_IRUSR | stat.S_IRGRP | stat.S_IROTH
    return stat.S_ISREG(file.st_mode) and file.st_mode & everyone == everyone and file.st_size <= _LARGEST_COPY_BYTES
