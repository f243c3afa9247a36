"""One build: its parts laid out in a throw-away folder, and its steps run in the sandbox like a job."""

import asyncio
import errno
import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

from idlepool.protocol.files import FileEntry
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.software import PARTS, PREFIX, Environment, Image, Software
from idlepool.text import printable
from idlepool.workstation.disk_reserve import reserve_kib
from idlepool.workstation.sandbox.interface import CannotExecute, Exit, Launch, Sandbox, SandboxFailure, SoftwareFolder
from idlepool.workstation.software import variables
from idlepool.workstation.software.library import Unbuildable
from idlepool.workstation.software.unpacking import unpacking
from idlepool.workstation.starter import hindrance
from idlepool.workstation.starter.results import ending_in_words
from idlepool.workstation.starter.run import Run
from idlepool.workstation.starter.transfers import CalledOff, in_background, unnoticed
from idlepool.workstation.starter.workspace import Workspace

_MEMORY_MIB = 4096
_LONGEST_SECONDS = 7200
_MOST_VARIABLES_BYTES = 256 << 10
_TAIL_BYTES, _TAIL_LINES = 1500, 12
_SCRATCH_IN_A_NAMESPACE = "/scratch"


class Build:
    """Raises Unbuildable if the software is to blame, and OSError or SandboxFailure if this machine is."""

    def __init__(self, software: Software, files: Path, workshop: Path, sandbox: Sandbox, run: Run) -> None:
        self._software, self._files, self._run = software, files, run
        self._workspace, self._lent_mib = Workspace(workshop), _MEMORY_MIB
        self._prefix = sandbox.software_as_seen(files)
        self._parts = str(self._workspace.scratch) if self._prefix == str(files) else _SCRATCH_IN_A_NAMESPACE

    async def lay_out(self, fetch: Callable[[FileEntry, IO[bytes]], None]) -> None:
        await in_background(partial(self._files.mkdir, parents=True))
        await unnoticed(partial(self._workspace.stage, Inputs(files=self._software.parts), fetch))

    async def carry_out(self, cpus: int, memory_mib: int) -> dict[str, str]:
        """Returns the variables that activate it."""
        software, workspace, self._lent_mib = self._software, self._workspace, memory_mib
        if not isinstance(software, Image):
            return await self._install(software, cpus)
        launch = unpacking(software, parts=workspace.scratch, folder=self._files, log=workspace.stderr)
        await self._take(launch, "unpacking")
        return {}

    async def _install(self, software: Environment, cpus: int) -> dict[str, str]:
        workspace, given = self._workspace, {name: self._filled(value) for name, value in software.variables}
        launch = Launch(
            scratch=workspace.scratch,
            argv=(),
            environment=given,
            stdin=None,
            stdout=workspace.stderr,
            stderr=workspace.stderr,
            cpus=cpus,
            memory_mib=_MEMORY_MIB,
            disk_kib=software.disk_kib,
            software=SoftwareFolder(self._files, is_writable=True),
        )
        commands = [[self._filled(word) for word in command] for command in (*software.steps, software.activation)]
        for number, argv in enumerate(commands[:-1], 1):
            await self._take(replace(launch, argv=argv), f"step {number} of {len(software.steps)}")
        activation = replace(launch, argv=commands[-1], stdout=workspace.stdout, cpus=variables.UNLIKELY_CPUS)
        await self._take(activation, "its activation")
        return variables.activated(await in_background(self._printed), given, self._parts)

    def _filled(self, text: str) -> str:
        return self._prefix.join(piece.replace(PARTS, self._parts) for piece in text.split(PREFIX))

    async def _take(self, launch: Launch, called: str) -> None:
        if not await self._run.until_thawed():
            raise CalledOff
        await in_background(partial(launch.stderr.unlink, missing_ok=True))
        try:
            await self._run.start(replace(launch, memory_mib=min(launch.memory_mib, self._lent_mib)))
        except CannotExecute as failure:
            if meddling := hindrance.what_blocked(failure) or await in_background(partial(self._meddling, launch)):
                raise SandboxFailure(meddling) from failure
            raise Unbuildable(f"{called} cannot run {printable(launch.argv[0])}: {failure.strerror}") from failure
        ended = await self._wait(called)
        await self._run.listen_for_leave(hindrance.seconds_of_doubt(ended))
        if self._run.told_to_leave.is_set():
            raise CalledOff
        if ended.code != 0:
            raise await in_background(partial(self._blame, ended, launch, called))

    async def _wait(self, called: str) -> Exit:
        ending = asyncio.create_task(self._run.wait())
        while not ending.done():
            if self._run.seconds >= _LONGEST_SECONDS:
                self._run.kill()
                await ending
                raise Unbuildable(f"{called} had not ended after {_LONGEST_SECONDS / 3600:g} hours")
            await asyncio.wait([ending], timeout=max(_LONGEST_SECONDS - self._run.seconds, 0.1))
        return ending.result()

    def _meddling(self, launch: Launch) -> str:
        name = launch.argv[0].removeprefix("./")
        is_part = any(part.name == name and part.executable for part in self._software.parts)
        fate = is_part and self._workspace.meddling_with(name)
        return f"the tool that installs the job's software was {fate}, perhaps by antivirus software" if fate else ""

    def _blame(self, ended: Exit, launch: Launch, called: str) -> Exception:
        disk, excess, said = shutil.disk_usage(self._files.parent), ended.excess, self._last_words()
        is_full = disk.free >> 10 < reserve_kib(disk.total) or os.strerror(errno.ENOSPC) in said
        if (excess and excess.resource == "room") or (is_full and not excess):
            return OSError(errno.ENOSPC, "its disk is too full for the job's software")
        if excess and excess.resource == "memory" and self._lent_mib < launch.memory_mib:
            return OSError(errno.ENOMEM, "it lends too little memory to install the job's software")
        if excess:
            allowed = f"{excess.allowed:,}" if excess.resource == "processes" else f"{excess.allowed >> 10:,} MiB of"
            return Unbuildable(f"{called} took more than {allowed} {excess.resource}")
        return Unbuildable(f"{called} ended with {ending_in_words(ended)}" + (said and f": {said}"))

    def _last_words(self) -> str:
        with self._workspace.stderr.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            lines = map(str.strip, file.read(_TAIL_BYTES).decode(errors="replace").splitlines())
        return " | ".join([printable(line) for line in lines if line][-_TAIL_LINES:])

    def _printed(self) -> str:
        with self._workspace.stdout.open("rb") as file:
            printed = file.read(_MOST_VARIABLES_BYTES + 1)
        if len(printed) > _MOST_VARIABLES_BYTES:
            raise Unbuildable(f"its activation printed more than {_MOST_VARIABLES_BYTES >> 10} KiB")
        return printed.decode(errors="replace")
