"""One cgroup (version 2) for each job, beneath the agent's own, where the agent may make them."""

import itertools
import os
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

assert sys.platform == "linux"

from idlepool.workstation.sandbox.launcher.process_tree import Process

_CONTROLLERS = ("cpu", "io", "memory", "pids")
_AGENTS_LEAF = "idlepool-agent"
_serial_numbers = itertools.count(1)


class Cgroup:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def create(cls, parent: Path) -> "Cgroup":
        cgroup = cls(parent / f"{_own_prefix(os.getpid())}{next(_serial_numbers)}")
        cgroup.path.mkdir()
        # Under a controller only the group's own weight counts.
        cgroup._set({"cpu.weight": 1, "cpu.idle": 1, "io.weight": 1, "io.bfq.weight": 1, "io.prio.class": "idle"})
        if twin := cgroup.legacy_twin():
            with suppress(OSError):
                twin.path.mkdir()
                twin._set({"cpu.shares": 2, "cpu.idle": 1})
        return cgroup

    def limit(self, memory_kib: int, most_tasks: int) -> None:
        self._set({"memory.max": memory_kib << 10, "memory.swap.max": 0, "memory.oom.group": 1, "pids.max": most_tasks})

    def ran_out_of_memory(self) -> bool:
        """By its own limit. A kill because the machine ran out is not the job's fault."""
        try:
            return self._figures("memory.events")["oom"] > 0
        except FileNotFoundError:
            return False

    def leave_idle(self) -> None:
        self._set({"cpu.idle": 0, "cpu.weight": 100})
        if twin := self.legacy_twin():
            twin._set({"cpu.idle": 0, "cpu.shares": 1024})

    def add(self, pid: int) -> None:
        (self.path / "cgroup.procs").write_text(str(pid))
        if twin := self.legacy_twin():
            twin._set({"cgroup.procs": pid})

    def set_frozen(self, frozen: bool) -> None:
        self._write("cgroup.freeze", int(frozen))

    def count(self) -> int:
        return len(self._read("cgroup.procs").split())

    def cpu_seconds(self) -> tuple[float, float]:
        figures = self._figures("cpu.stat")
        return figures["user_usec"] / 1e6, figures["system_usec"] / 1e6

    def kill(self) -> None:
        self._set({"cgroup.kill": 1})  # Linux has this file since 5.14.

    def remove(self) -> None:
        for group in filter(None, (self.legacy_twin(), self)):
            with suppress(OSError):  # Then the next start removes it.
                group.path.rmdir()

    def legacy_twin(self) -> "Cgroup | None":
        parent = _legacy_cpu_group()
        return Cgroup(parent / self.path.name) if parent else None

    def _figures(self, name: str) -> dict[str, int]:
        return {key: int(value) for key, value in map(str.split, self._read(name).decode().splitlines())}

    def _set(self, controls: dict[str, object]) -> None:
        """Those that this kernel has, and that are delegated. The patrol stands in for the rest."""
        for name, value in controls.items():
            with suppress(OSError):
                self._write(name, value)

    def _write(self, name: str, value: object) -> None:
        control = os.open(f"{self.path}/{name}", os.O_WRONLY | os.O_TRUNC)
        try:
            os.write(control, str(value).encode())
        finally:
            os.close(control)

    def _read(self, name: str) -> bytes:
        with open(f"{self.path}/{name}", "rb", buffering=0) as control:
            return control.read()


@cache
def _legacy_cpu_group() -> Path | None:
    """The agent's own, where the processor is still shared out by version 1 and the agent may make groups there."""
    own = re.search(r"(?m)^\d+:cpu(?:,cpuacct)?:/(.*)", os.fsdecode(Path("/proc/self/cgroup").read_bytes()))
    return group if own and os.access(group := Path("/sys/fs/cgroup/cpu", own[1]), os.W_OK) else None


def find_parent() -> Path | None:
    """The agent's own cgroup, cleared of what dead agents left, if jobs can be frozen in children of it."""
    try:
        parent = own_cgroup()
        if parent and parent.name == _AGENTS_LEAF:
            parent = parent.parent
        if parent is None or not os.access(parent / "cgroup.procs", os.W_OK):
            return None
        for group in _abandoned_in(parent):
            group.leave_idle()
            group.kill()
            group.remove()
        for twin in _abandoned_in(_legacy_cpu_group()):  # One that was still busy when the other was removed.
            twin.remove()
        with suppress(OSError):
            hand_down_controllers(parent, os.getpid())
        trial = Cgroup.create(parent)
        try:
            trial.set_frozen(True)
        finally:
            trial.remove()
    except OSError:
        return None
    return parent


def hand_down_controllers(parent: Path, tenant: int) -> None:
    """A group that hands controllers down may hold no process itself. So our process, if alone there, steps aside."""
    offered = [name for name in (parent / "cgroup.controllers").read_text().split() if name in _CONTROLLERS]
    if offered and (parent / "cgroup.procs").read_text().split() == [str(tenant)]:
        (parent / _AGENTS_LEAF).mkdir(exist_ok=True)
        Cgroup(parent / _AGENTS_LEAF).add(tenant)
        (parent / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in offered))


def weighs_against_owner(parent: Path | None) -> Path | None:
    """The systemd unit around jobs, if it competes at an ordinary weight whatever its members' priority."""
    own = parent or own_cgroup()
    for group in reversed((own, *own.parents)) if own else ():
        with suppress(OSError):
            if int((group / "cpu.weight").read_text()) <= 1:
                return None
            if group.suffix in (".service", ".scope") and not group.name.startswith("user@"):
                return group
    return None


def own_cgroup() -> Path | None:
    return cgroup_of(os.getpid())


def cgroup_of(pid: int) -> Path | None:
    memberships = os.fsdecode(Path(f"/proc/{pid}/cgroup").read_bytes()).splitlines()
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


_own_prefix = cache(_prefix)


def _namespace_prefix() -> str:
    return f"idlepool-job-{os.stat('/proc/self/ns/pid').st_ino}-"


def _abandoned_in(parent: Path | None) -> list[Cgroup]:
    named = ((path, path.name.split("-")[3]) for path in (parent.glob("idlepool-job-*-*") if parent else ()))
    return [Cgroup(path) for path, agent in named if agent.isdigit() and _is_abandoned(path.name, int(agent))]


def _is_abandoned(name: str, agent: int) -> bool:
    return name.startswith(_namespace_prefix()) and not name.startswith(_prefix(agent))
