"""The full sandbox.

bubblewrap builds the namespaces, but it does not run the job: it reports SIGSEGV and `exit 139` alike, and hands a
program that the kernel refuses to the shell. It runs only an init. The launcher joins that init's namespaces, starts
the job there as a child of the agent, and exits. So the agent gets the true wait status, and no Python stays behind.

    agent ─┬─ bwrap ── init ── the job's orphans
           └─ the job's first process ── ...

A launcher is usually a copy from the `nursery`, and a child of the agent all the same. Under root the copy is born
among init's processes, and becomes the job's first process itself.

The agent's death kills bwrap, that kills init, and the kernel then kills all else in the namespace, frozen or not.

The init is not confined as the job is, so it must not come from an image. It starts on the machine's own root, with
the image's in a folder. The launcher then makes that folder the root of the whole namespace, and drops the rest.
"""

import asyncio
import json
import os
import signal
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

assert sys.platform == "linux"

from idlepool.workstation.sandbox import granting, image_root, seccomp, system_view
from idlepool.workstation.sandbox.cgroups import Cgroup
from idlepool.workstation.sandbox.cpu_clock import CpuClock
from idlepool.workstation.sandbox.enclosure import Space
from idlepool.workstation.sandbox.interface import SandboxFailure, Usage
from idlepool.workstation.sandbox.launcher import landlock
from idlepool.workstation.sandbox.launcher.orders import Orders
from idlepool.workstation.sandbox.launcher.process_tree import ProcessTree, all_processes
from idlepool.workstation.sandbox.launching import Companion, Launcher, until_ended
from idlepool.workstation.sandbox.nursery import Nursery

# A shell reaps orphans while it waits for a child. The job can kill that child, but not process 1.
_INIT = "trap '' INT; echo ready; exec >/dev/null 2>&1; until (read -r _; exit 0); do :; done"
SOFTWARE = "/software"
_SCRATCH = "/scratch"
_IMAGE = "/image"
_PROCESSORS = "/sys/devices/system/cpu"
MOUNT_POINTS = ("/proc", "/dev", _SCRATCH, "/tmp", "/var/tmp", _PROCESSORS)
MADE_UP_FILES = ("/etc/passwd", "/etc/group", *granting.NAME_FILES)
_HOST_NAME = "idlepool"
_PATIENCE_SECONDS = 30


class Namespaces:
    is_airtight = True

    def __init__(self, program: str, seccomp_filter: bytes) -> None:
        self.shared_memory: Path | None = None
        self._program = program
        self._seccomp_filter = seccomp_filter
        self._launcher: Launcher | None = None
        self._bubblewrap: Companion | None = None
        self._init_pidfd: int | None = None

    def as_seen_by_job(self, space: Space) -> Space:
        return replace(space, scratch=Path(_SCRATCH), temporary=Path("/tmp"))

    async def start(self, orders: Orders, space: Space, clock: CpuClock) -> tuple[int, ProcessTree]:
        older = _processes_in(int(time.monotonic()))
        # First, so that Python starts while bubblewrap works. Test jobs, which are not idle, leave none behind.
        nursery = Nursery.of_this_loop() if orders.idle and not orders.errand else None
        files = _made_up_files(*orders.account or (os.getuid(), os.getgid()), space)
        if space.software and space.software.is_root:
            orders.root = _IMAGE
            mounts = await asyncio.to_thread(_image_mounts, space.software.path, space, list(files))
        else:
            mounts = _usual_mounts(space)
        with open(os.memfd_create("info"), "rb") as info:
            self._start_bubblewrap(space, orders, mounts, files, info.fileno())
            assert self._bubblewrap
            if not (nursery and orders.account):  # Root's copy waits for an init to be born beside.
                await self._start_launcher(orders, nursery)
            try:
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    await _until_ready(self._bubblewrap)
            except TimeoutError:
                raise SandboxFailure(f"bwrap did not start in {_PATIENCE_SECONDS} seconds") from None
            info.seek(0)
            orders.namespaces_of = init = json.load(info)["child-pid"]
        self._init_pidfd = os.pidfd_open(init)
        if not self._launcher:
            await self._start_launcher(orders, nursery)
        assert self._launcher
        clock.follow(self._launcher.process.pid)
        self.shared_memory = Path(f"/proc/{init}/root/dev/shm")
        orders.seccomp_filter, orders.gate = self._seccomp_filter, orders.gate or seccomp.gate()
        if any(space.grants):
            orders.fence_sockets = landlock.version()
            orders.closed_ports = granting.closed_ports() if space.grants.network else None
            orders.seccomp_filter = seccomp.granted_filter(space.grants, orders.fence_sockets)
        await self._launcher.start_job(orders)
        await self._launcher.finish()
        return self._launcher.first, ProcessTree(self._bubblewrap.process.pid, self._launcher.first, older=older)

    async def first_process_ended(self) -> None:
        assert self._launcher
        await until_ended(self._launcher.first)

    def kill(self) -> None:
        if self._init_pidfd is not None:
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(self._init_pidfd, signal.SIGKILL)
        elif self._bubblewrap and self._bubblewrap.process.returncode is None:
            os.killpg(self._bubblewrap.process.pid, signal.SIGKILL)

    async def finish(self) -> tuple[int, Usage]:
        self.kill()
        status, usage = int(signal.SIGKILL), Usage()
        if self._launcher:
            await self._launcher.finish()
            if self._launcher.first:
                await self.first_process_ended()
                _, status, used = os.wait4(self._launcher.first, 0)
                usage = Usage(used.ru_utime, used.ru_stime, used.ru_maxrss)
        if self._bubblewrap:
            await self._bubblewrap.finish()  # It outlasts init, which outlasts all else in the namespace.
        if self._init_pidfd is not None:
            os.close(self._init_pidfd)
            self._init_pidfd = None
        return status, usage

    async def _start_launcher(self, orders: Orders, nursery: Nursery | None) -> None:
        cgroup = Cgroup(Path(orders.cgroup)) if orders.cgroup else None
        self._launcher = await nursery.copy(orders.inherited(), orders.cgroup, self._init_pidfd) if nursery else None
        if not self._launcher:
            self._launcher = Launcher.afresh(orders)
            if cgroup:
                await asyncio.to_thread(cgroup.add, self._launcher.process.pid)
        elif cgroup and (twin := cgroup.legacy_twin()):
            orders.legacy_cgroup = str(twin.path)
        orders.cgroup = None

    def _start_bubblewrap(
        self, space: Space, orders: Orders, mounts: list[str], files: dict[str, str], info: int
    ) -> None:
        root = orders.root
        with ExitStack() as stack:
            system, descriptors = system_view.options(stack)
            argv = [self._program, "--info-fd", str(info), *_isolation(space), *system, *mounts]
            for path, text in files.items():
                descriptors.append(content := os.memfd_create("content"))
                stack.callback(os.close, content)
                os.pwrite(content, text.encode(), 0)
                argv += ["--ro-bind-data" if root else "--file", str(content), root + path]
            argv += ["--remount-ro", f"{root}/proc", "--remount-ro", f"{root}/dev", "--remount-ro", root or "/"]
            argv += ["/bin/sh", "-c", _INIT]
            self._bubblewrap = Companion.spawn(argv, [info, *descriptors], {}, orders.account)


def _isolation(space: Space) -> list[str]:
    host_name = space.peers.own_name if space.peers else _HOST_NAME
    return [
        *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--disable-userns"),
        *("--cap-drop", "ALL", "--hostname", host_name, "--as-pid-1", "--die-with-parent"),
        *(() if space.grants.network else ("--unshare-net",)),
    ]


def _usual_mounts(space: Space) -> list[str]:
    mounts = ["--symlink", "../tmp", "/var/tmp", *_own_mounts(space, "")]
    if space.software:
        mounts += ["--bind" if space.software.is_writable else "--ro-bind", str(space.software.path), SOFTWARE]
    return mounts + _interface(space) + _granted(space, "")


def _image_mounts(image: Path, space: Space, files: list[str]) -> list[str]:
    return [
        *("--symlink", f"{_IMAGE}/dev", "/dev"),
        *image_root.mounts(image, _IMAGE, (*MOUNT_POINTS, *space.grants.readable, *space.grants.writable), files),
        *(*_own_mounts(space, _IMAGE), "--bind", str(space.temporary), f"{_IMAGE}/var/tmp"),
        *("--ro-bind-try", _PROCESSORS, _IMAGE + _PROCESSORS),
        *_granted(space, _IMAGE),
    ]


@lru_cache(maxsize=1)
def _processes_in(second: int) -> dict[int, int]:
    """A list that is a little old only leaves the job's first scan more to read."""
    return all_processes()


def _own_mounts(space: Space, root: str) -> list[str]:
    return [
        *("--proc", f"{root}/proc", "--dev", f"{root}/dev"),
        *("--bind", str(space.scratch), root + _SCRATCH, "--bind", str(space.temporary), f"{root}/tmp"),
        *("--size", str(max(space.shared_memory_mib, 1) << 20), "--tmpfs", f"{root}/dev/shm"),
    ]


def _interface(space: Space) -> list[str]:
    """MPIs look in /sys for a network. They are shown only the one that leads to their peers."""
    if not space.peers:
        return []
    link = f"/sys/class/net/{space.peers.interface}"
    real = os.path.realpath(link)
    return ["--ro-bind", real, real, "--symlink", real, link]


def _granted(space: Space, root: str) -> list[str]:
    options = []
    for option, folders in ("--ro-bind", space.grants.readable), ("--bind", space.grants.writable):
        for folder in folders:
            options += [option, folder, root + folder]
    return options


def _made_up_files(user: int, group: int, space: Space) -> dict[str, str]:
    files = {
        "/etc/passwd": f"job:x:{user}:{group}::{_SCRATCH}:/bin/sh\n",
        "/etc/group": f"job:x:{group}:\n",
        "/etc/hosts": f"127.0.0.1 localhost {_HOST_NAME}\n::1 localhost\n",
    }
    if space.peers:
        files["/etc/hosts"] += "".join(f"{address} {name}\n" for name, address in space.peers.addresses.items())
    if space.grants.network:
        for path, source in granting.NAME_FILES.items():
            with suppress(OSError):
                files[path] = files.get(path, "") + source.read_text(errors="replace")
    return files


async def _until_ready(bubblewrap: Companion) -> None:
    complaint = "bwrap ended without a word"
    while (line := await bubblewrap.next_line()) != "ready":
        if line is None:
            raise SandboxFailure(complaint)
        complaint = line or complaint
