"""One cgroup (version 2) for each job, beneath the agent's own, where the agent may make them."""

import itertools
import os
from contextlib import suppress
from pathlib import Path

from idlepool.workstation.sandbox.launcher.process_tree import Process

_serial_numbers = itertools.count(1)


class Cgroup:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def create(cls, parent: Path) -> "Cgroup":
        cgroup = cls(parent / f"{_prefix(os.getpid())}{next(_serial_numbers)}")
        cgroup.path.mkdir()
        # Under the CPU controller only the group's own weight counts.
        for control in "cpu.weight", "cpu.idle":
            if (cgroup.path / control).exists():
                (cgroup.path / control).write_text("1")
        return cgroup

    def add(self, pid: int) -> None:
        (self.path / "cgroup.procs").write_text(str(pid))

    def set_frozen(self, frozen: bool) -> None:
        (self.path / "cgroup.freeze").write_text("1" if frozen else "0")

    def count(self) -> int:
        return len((self.path / "cgroup.procs").read_bytes().split())

    def cpu_seconds(self) -> tuple[float, float]:
        figures = dict(line.split() for line in (self.path / "cpu.stat").read_text().splitlines())
        return int(figures["user_usec"]) / 1e6, int(figures["system_usec"]) / 1e6

    def kill(self) -> None:
        with suppress(OSError):  # Linux has this file since 5.14.
            (self.path / "cgroup.kill").write_text("1")

    def remove(self) -> None:
        with suppress(OSError):  # Then the next start removes it.
            self.path.rmdir()


def find_parent() -> Path | None:
    """The agent's own cgroup, cleared of what dead agents left, if jobs can be frozen in children of it."""
    try:
        parent = own_cgroup()
        if parent is None or not os.access(parent / "cgroup.procs", os.W_OK):
            return None
        for path in parent.glob("idlepool-job-*-*"):
            if (agent := path.name.split("-")[3]).isdigit() and _is_abandoned(path.name, int(agent)):
                Cgroup(path).kill()
                Cgroup(path).remove()
        trial = Cgroup.create(parent)
        try:
            trial.set_frozen(True)
        finally:
            trial.remove()
    except OSError:
        return None
    return parent


def own_cgroup() -> Path | None:
    memberships = os.fsdecode(Path("/proc/self/cgroup").read_bytes()).splitlines()
    own = next((Path(line.removeprefix("0::")) for line in memberships if line.startswith("0::")), None)
    for mount in os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).splitlines():
        root, mount_point = mount.split(" ")[3:5]
        if own and " - cgroup2 " in mount and own.is_relative_to(root) and ".." not in own.parts:
            return mount_point / own.relative_to(root)
    return None


def _prefix(agent: int) -> str:
    """Names the agent by more than its pid: pids are reused, and mean nothing in another namespace."""
    process = Process.read(agent)
    return f"{_namespace_prefix()}{agent}-{process.born if process and not process.has_ended else 'gone'}-"


def _namespace_prefix() -> str:
    return f"idlepool-job-{os.stat('/proc/self/ns/pid').st_ino}-"


def _is_abandoned(name: str, agent: int) -> bool:
    return name.startswith(_namespace_prefix()) and not name.startswith(_prefix(agent))
