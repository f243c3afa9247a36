"""A share of the processors for each test worker, as if it had a machine of its own.

Jobs run at idle priority, so without one they would stand still whenever the other workers fill the cores.
"""

import os
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

_CPU_HIERARCHY = Path("/sys/fs/cgroup/cpu")  # Version 1, where the product's own cgroups do not live.


@contextmanager
def own_share():
    """Does nothing where we may not make such a cgroup."""
    if not (share := _new_cgroup()):
        yield
        return
    try:
        (share / "cgroup.procs").write_text(str(os.getpid()))
        yield
    finally:
        for member in (share / "cgroup.procs").read_text().split():
            with suppress(ProcessLookupError):
                (share.parent / "cgroup.procs").write_text(member)
        with suppress(OSError):  # A process may be half dead.
            share.rmdir()


def _new_cgroup():
    if sys.platform != "linux":  # Wine shows the host's cgroups too.
        return None
    with suppress(OSError, StopIteration):
        share = _own_cgroup() / f"idlepool-tests-{os.getpid()}"
        share.mkdir()
        return share
    return None


def _own_cgroup():
    memberships = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return next(_CPU_HIERARCHY / path[1:] for _, controllers, path in memberships if "cpu" in controllers.split(","))
