"""Starts jobs on Linux. The level decides only which enclosure they get."""

import asyncio
import errno
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from idlepool.protocol.grants import Grants
from idlepool.workstation.sandbox.cgroups import Cgroup
from idlepool.workstation.sandbox.enclosure import Enclosure, Space
from idlepool.workstation.sandbox.interface import CannotExecute, Launch, Level, SandboxFailure
from idlepool.workstation.sandbox.job import Job
from idlepool.workstation.sandbox.launcher.orders import Orders
from idlepool.workstation.sandbox.scratch import ScratchRoot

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
        self.scratch_root = root.path
        self._enclose = enclose
        self._root = root
        self._cgroup_parent = cgroup_parent
        self._tasks: set[asyncio.Task[object]] = set()  # The loop holds its tasks only weakly.

    async def start(self, launch: Launch, *, idle: bool = True) -> Job:
        starting = asyncio.create_task(self._start(launch, idle))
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
        return Grants(), "" if grants == Grants() else "This sandbox cannot give jobs the network or folders."

    def close(self) -> None:
        self._root.close()

    async def _start(self, launch: Launch, idle: bool) -> Job:
        enclosure, cgroup = self._enclose(), None
        space = Space(launch.scratch, launch.scratch.with_name(f"{launch.scratch.name}.tmp"), launch.memory_mib)
        orders = _orders(launch, enclosure.as_seen_by_job(space))
        orders.account, orders.idle = self._root.account, idle
        with ExitStack() as open_streams:
            orders.streams = await asyncio.to_thread(self._prepare_files, launch, space, open_streams)
            try:
                if self._cgroup_parent:
                    cgroup = Cgroup.create(self._cgroup_parent)
                    orders.cgroup = str(cgroup.path)
                first, tree = await enclosure.start(orders, space)
            except BaseException:
                await enclosure.finish()
                if cgroup:
                    cgroup.remove()
                raise
        job = Job(enclosure, first, tree, cgroup)
        self._hold(job.ending)
        return job

    def _prepare_files(self, launch: Launch, space: Space, open_streams: ExitStack) -> list[int]:
        if os.statvfs(space.scratch).f_flag & os.ST_NOEXEC:
            raise SandboxFailure(f"{self.scratch_root} is on a file system that is mounted noexec")
        space.temporary.mkdir(mode=0o700, exist_ok=True)
        self._root.hand_over(space.scratch)
        self._root.hand_over(space.temporary)
        write = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        streams = []
        for path, flags in (
            (launch.stdin or Path(os.devnull), os.O_RDONLY),
            (launch.stdout, write),
            (launch.stderr, write),
        ):
            streams.append(self._root.open_stream(path, flags))
            open_streams.callback(os.close, streams[-1])
        return streams

    def _hold(self, task: asyncio.Task[object]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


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
    orders.folder = str(seen.scratch)
    return orders
