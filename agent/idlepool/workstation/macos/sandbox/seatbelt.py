"""Starts jobs on a Mac: keeper, then `taskpolicy`, then `sandbox-exec`, then the start script, then the job."""

import asyncio
import fcntl
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

assert sys.platform != "win32"  # Before the imports that have the same guard.

import psutil

from idlepool.protocol.grants import Grants
from idlepool.workstation.macos.sandbox import trials
from idlepool.workstation.macos.sandbox.granting import objection_to
from idlepool.workstation.macos.sandbox.job import Job, Keeper
from idlepool.workstation.macos.sandbox.leftovers import wipe
from idlepool.workstation.macos.sandbox.patrol import Patrol
from idlepool.workstation.macos.sandbox.profile import sandbox_arguments
from idlepool.workstation.macos.sandbox.start_script import check_program, start_script
from idlepool.workstation.macos.sandbox.tree import Mark, Tree
from idlepool.workstation.sandbox.interface import CannotExecute, Launch, Level, SandboxFailure

_SCRIPT_ENDING = ".start"
_LOWEST_PRIORITY = 19


class MacSandbox:
    def __init__(self, scratch_root: Path, sandbox_exec: str | None, in_background: Sequence[str]) -> None:
        """With no `sandbox_exec` the level is `none`. `in_background` is the command that lowers a job's priority."""
        self.scratch_root, self._sandbox_exec, self._in_background = scratch_root, sandbox_exec, in_background
        self.level = Level.FULL if sandbox_exec else Level.NONE
        self.advice = ""
        self.refusal = ""
        """Why no job may run at all."""
        self._grants = trials.GrantTrials(self)
        self._endings: set[asyncio.Task[Any]] = set()  # The loop holds its tasks only weakly.

    def expect_job(self) -> None:
        """There is nothing to get ready."""

    def software_as_seen(self, path: Path) -> str:
        return str(path.resolve())

    def enforceable(self, grants: Grants) -> tuple[Grants, str]:
        return self._grants.enforceable(grants)

    def close(self) -> None:
        pass

    async def start(self, launch: Launch, *, idle: bool = True) -> Job:
        if self.refusal:
            raise SandboxFailure(self.refusal)
        try:
            launch, temporary, mark, orders = await asyncio.to_thread(self._prepare, launch, idle)
            strangers, keeper = psutil.pids(), Keeper(orders)
        except CannotExecute:
            raise
        except OSError as error:
            raise SandboxFailure(str(error)) from error
        try:
            word, detail = await keeper.next_words() or ("failed", "its keeper ended without a word")
            if word != "started":
                raise SandboxFailure(f"a job could not be started: {detail}")
        except BaseException:
            keeper.hang_up()
            raise
        job = Job(keeper, int(detail), Tree(mark, int(detail), strangers), Patrol(launch, temporary))
        self._endings.add(job.ending)
        job.ending.add_done_callback(self._endings.discard)
        return job

    @asynccontextmanager
    async def trial(
        self, script: str, *arguments: object, idle: bool = False, **changes: Any
    ) -> AsyncIterator[trials.Trial]:
        """A shell script as a real job. At idle priority it could take seconds on a busy machine."""
        folder = Path(tempfile.mkdtemp(prefix=trials.PREFIX, dir=self.scratch_root))
        try:
            (scratch := folder / "work").mkdir()
            argv = ["/bin/sh", "-c", script, "trial", *map(str, arguments)]
            launch = Launch(scratch, argv, {}, None, folder / "output", folder / "errors", cpus=1, memory_mib=64)
            job = await self.start(replace(launch, **changes), idle=idle)
            try:
                yield trials.Trial(job, launch.stdout, _mark_of(scratch))
            finally:
                job.kill()
                await job.wait()
        finally:
            wipe(folder)

    def _prepare(self, launch: Launch, idle: bool) -> tuple[Launch, Path, Mark, dict[str, object]]:
        launch, grants = replace(launch, scratch=launch.scratch.resolve()), launch.grants
        if any(grants) and not self._sandbox_exec:
            raise SandboxFailure("only the full sandbox can give a job the network or folders")
        if launch.software and launch.software.is_root:
            raise SandboxFailure("a Mac cannot run a job in an image")
        for folder in (*grants.readable, *grants.writable):  # It may have changed since it was advertised.
            if objection := objection_to(folder, grants, self.scratch_root):
                raise SandboxFailure(f"{folder} {objection}")
        temporary, mark = launch.scratch.with_name(f"{launch.scratch.name}.tmp"), _mark_of(launch.scratch)
        script = start_script(launch, temporary, mark)
        check_program(launch)
        temporary.mkdir(mode=0o700, exist_ok=True)
        for file in (mark.script, mark.decoy):
            file.touch(mode=0o600)
        mark.script.write_bytes(script)
        streams = [each.resolve() for each in (launch.stdin or Path(os.devnull), launch.stdout, launch.stderr)]
        argv = [*self._in_background] if idle else []
        if self._sandbox_exec:
            argv.append(self._sandbox_exec)
            software = launch.software and replace(launch.software, path=launch.software.path.resolve())
            argv += sandbox_arguments(
                own=[launch.scratch, temporary],
                streams=streams[1:],
                readable=[mark.script, streams[0], *(Path(each).resolve() for each in grants.readable)],
                writable=[Path(each).resolve() for each in grants.writable],
                network=grants.network,
                software=software,
            )
        orders: dict[str, object] = {
            "argv": [*argv, "/bin/sh", str(mark.script)],
            "script": str(mark.script),
            "folder": str(launch.scratch),
            "streams": list(map(str, streams)),
            "nice": _LOWEST_PRIORITY * idle,
        }
        return launch, temporary, mark, orders


def kill_orphans(scratch_root: Path) -> None:
    """Jobs whose agent and keeper were both killed. A living keeper holds its decoy locked."""
    for script in scratch_root.glob(f"*/*{_SCRIPT_ENDING}"):
        with suppress(OSError), (mark := Mark(script)).decoy.open("rb") as decoy:
            fcntl.flock(decoy, fcntl.LOCK_EX | fcntl.LOCK_NB)
            Tree(mark).kill()


def _mark_of(scratch: Path) -> Mark:
    return Mark(scratch.with_name(scratch.name + _SCRIPT_ENDING))
