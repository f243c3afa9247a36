"""Starts jobs on Linux. The level decides only which enclosure they get."""

import asyncio
import errno
import os
import re
import socket
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

assert sys.platform == "linux"

from idlepool.protocol.grants import Grants
from idlepool.workstation.sandbox import priority, seccomp
from idlepool.workstation.sandbox.bubblewrap import SOFTWARE
from idlepool.workstation.sandbox.cgroups import Cgroup
from idlepool.workstation.sandbox.cpu_clock import CpuClock
from idlepool.workstation.sandbox.disk import DiskUse
from idlepool.workstation.sandbox.enclosure import Enclosure, Space
from idlepool.workstation.sandbox.file_calls import CALLS, FileCalls
from idlepool.workstation.sandbox.grant_trials import Feat, GrantTrials
from idlepool.workstation.sandbox.granting import check_at_launch
from idlepool.workstation.sandbox.interface import CannotExecute, Launch, Level, SandboxFailure, SoftwareFolder
from idlepool.workstation.sandbox.job import Job
from idlepool.workstation.sandbox.launcher.orders import Orders
from idlepool.workstation.sandbox.memory import MemoryUse
from idlepool.workstation.sandbox.nursery import Nursery
from idlepool.workstation.sandbox.patrol import Patrol
from idlepool.workstation.sandbox.scope import Scope
from idlepool.workstation.sandbox.scratch import ScratchRoot

_LEAST_SPARE_TASKS = 16
_ROOM_FOR_OTHERS_TASKS = 4096

# Libraries size their thread pools by the machine's cores, not by the job's share of them.
_THREAD_COUNTS = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS"),
    *("GOMAXPROCS", "JULIA_NUM_THREADS", "PYTHON_CPU_COUNT"),
)


class LinuxSandbox:
    def __init__(
        self, level: Level, enclose: Callable[[], Enclosure], root: ScratchRoot, cgroup_parent: Path | None
    ) -> None:
        self.level = level
        self.advice = ""
        self.scope: Scope | None = None
        self.scratch_root = root.path
        self._enclose = enclose
        self.root = root
        self.cgroup_parent = cgroup_parent
        self._trials = GrantTrials(self)
        self._tasks: set[asyncio.Task[object]] = set()  # The loop holds its tasks only weakly.

    def expect_job(self) -> None:
        if self.level is Level.FULL:
            with suppress(OSError):  # The start tries again, and reports it.
                Nursery.of_this_loop()

    async def start(self, launch: Launch, *, idle: bool = True, trial: list[Feat] | None = None) -> Job:
        starting = asyncio.create_task(self._start(launch, idle, trial))
        self._hold(starting)
        try:
            # Cut short, a start could leave a process that nobody knows of. So it runs on, and the job is killed.
            return await asyncio.shield(starting)
        except asyncio.CancelledError:
            starting.add_done_callback(_kill_unwanted)
            raise
        except OSError as error:
            if isinstance(error, CannotExecute):
                raise
            raise SandboxFailure(str(error)) from error

    def enforceable(self, grants: Grants) -> tuple[Grants, str]:
        return self._trials.enforceable(grants)

    def software_as_seen(self, path: Path) -> str:
        return SOFTWARE if self.level is Level.FULL else str(path)

    def close(self) -> None:
        self.root.close()
        if self.scope:
            self.scope.close()

    async def _start(self, launch: Launch, idle: bool, trial: list[Feat] | None) -> Job:
        enclosure, cgroup = self._enclose(), None
        space = Space(launch.scratch, launch.temporary, launch.memory_mib, launch.grants, launch.software, launch.peers)
        seen = enclosure.as_seen_by_job(space)
        orders = _orders(launch, seen)
        if launch.files:
            orders.gate = seccomp.gate(CALLS)
        orders.account, orders.idle, orders.trial = self.root.account, idle, trial
        # A little over the allowance, so that the patrol can see a job exceed it.
        ceiling = launch.processes + max(launch.processes // 8, _LEAST_SPARE_TASKS)
        orders.most_tasks = ceiling + _tasks_of_others(self.level)
        with ExitStack() as only_to_start, ExitStack() as held:
            orders.streams = await asyncio.to_thread(self._prepare_files, launch, space, only_to_start)
            ours, theirs = map(only_to_start.enter_context, socket.socketpair(type=socket.SOCK_SEQPACKET))
            orders.hand_back = theirs.fileno()
            clock = CpuClock(wanted=not self.cgroup_parent)
            held.callback(clock.close)
            try:
                if self.cgroup_parent:
                    cgroup = Cgroup.create(self.cgroup_parent)
                    held.callback(cgroup.remove)
                    cgroup.limit(launch.memory_mib << 10, ceiling)
                    orders.cgroup = str(cgroup.path)
                first, tree = await enclosure.start(orders, space, clock)
            except BaseException:
                await enclosure.finish()
                raise
            if idle:
                priority.lower_first_session(first)
            handed = _handed_back(ours, held)
            memory = MemoryUse(enclosure.shared_memory, handed.get(b"segments"))
            held.callback(memory.forget_segments)
            patrol = Patrol(launch, tree, memory, DiskUse(launch, launch.temporary))
            files = FileCalls(launch.files, seen.scratch) if launch.files else None
            job = Job(enclosure, first, tree, cgroup, clock, patrol, handed.get(b"gate"), files, held.pop_all())
        self._hold(job.ending)
        if files and b"gate" not in handed:
            job.kill()
            await job.wait()
            raise SandboxFailure("remote files need seccomp user notification, which the agent cannot have here")
        return job

    def _prepare_files(self, launch: Launch, space: Space, open_streams: ExitStack) -> list[int]:
        if os.statvfs(space.scratch).f_flag & os.ST_NOEXEC:
            raise SandboxFailure(f"{self.scratch_root} is on a file system that is mounted noexec")
        check_at_launch(launch.grants, self.level, self.root)
        self.root.hand_over(space.scratch)
        self.root.make_beside(space.temporary)
        if launch.software:
            self._prepare_software(launch.software, launch)
        write = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        streams = []
        for path, flags in (
            (launch.stdin or Path(os.devnull), os.O_RDONLY),
            (launch.stdout, write),
            (launch.stderr, write),
        ):
            streams.append(self.root.open_stream(path, flags))
            open_streams.callback(os.close, streams[-1])
        return streams

    def _prepare_software(self, software: SoftwareFolder, launch: Launch) -> None:
        if software.is_root and self.level is not Level.FULL:
            raise SandboxFailure("only the full sandbox can run a job in an image")
        granted = (*launch.grants.readable, *launch.grants.writable)
        if not software.is_root and any(Path(folder).is_relative_to(SOFTWARE) for folder in granted):
            cause = f"The job asks for a folder in {SOFTWARE}, where its environment goes"
            raise CannotExecute(errno.EINVAL, cause, launch.argv[0])
        if software.is_writable:
            self.root.hand_over(software.path)
        else:
            self.root.open_way_to(software.path)

    def _hold(self, task: asyncio.Task[object]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _tasks_of_others(level: Level) -> int:
    """RLIMIT_NPROC counts all the tasks of an account, unless it is in a user namespace on Linux 5.14 or later."""
    if level is Level.FULL and [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]] >= [5, 14]:
        return 0
    return int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2]) + _ROOM_FOR_OTHERS_TASKS


def _handed_back(launcher: socket.socket, held: ExitStack) -> dict[bytes, int]:
    launcher.setblocking(False)
    handed = {}
    with suppress(BlockingIOError):
        while True:
            name, [descriptor], _, _ = socket.recv_fds(launcher, 16, 1)
            os.set_inheritable(descriptor, False)
            held.callback(os.close, descriptor)
            handed[name] = descriptor
    return handed


def _kill_unwanted(starting: asyncio.Task[Job]) -> None:
    if not starting.cancelled() and not starting.exception():
        starting.result().kill()


def _orders(launch: Launch, seen: Space) -> Orders:
    environment = {
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        "LANG": "C.UTF-8",
        **dict.fromkeys(("HOME", "_CONDOR_SCRATCH_DIR"), str(seen.scratch)),
        **dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(seen.temporary)),
        **dict.fromkeys(_THREAD_COUNTS, str(launch.cpus)),
        **launch.environment,
    }
    if any("\0" in text for text in (*launch.argv, *environment, *environment.values())):
        raise CannotExecute(errno.EINVAL, "An argument or environment variable holds a NUL", launch.argv[0])
    if any(not name or "=" in name for name in environment):
        raise CannotExecute(errno.EINVAL, "An environment variable's name is empty or holds '='", launch.argv[0])
    orders = Orders()
    orders.argv = [os.fsencode(argument) for argument in launch.argv]
    orders.environment = {os.fsencode(name): os.fsencode(value) for name, value in environment.items()}
    orders.folder = launch.folder or str(seen.scratch)
    orders.errand = launch.errand
    return orders
