"""A manager holds a connection for each workstation, and macOS starts a program with room for 256 open files."""

import resource
import sys
from contextlib import suppress

assert sys.platform != "win32"

_MANAGERS_FILES = 10240


def raise_limit_on_open_files() -> None:
    """In a daemon, launchd's own key is documented to set kern.maxfiles too, which would starve the whole Mac."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # A small pool works all the same.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(_MANAGERS_FILES, hard)), hard))
