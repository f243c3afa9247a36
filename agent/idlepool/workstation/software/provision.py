"""One attempt's software: found ready, waited for or built, and then held for as long as the attempt lasts."""

import logging
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import PurePath

from idlepool.classad import ClassAd
from idlepool.formats.userlog import RunUsage
from idlepool.protocol.channel import Faulted
from idlepool.protocol.ids import HoldCode
from idlepool.protocol.software import Image
from idlepool.workstation.sandbox import wipe
from idlepool.workstation.sandbox.interface import Launch, Sandbox, SoftwareFolder
from idlepool.workstation.software import contents, variables
from idlepool.workstation.software.build import Build
from idlepool.workstation.software.image_start import image_command, image_variables
from idlepool.workstation.software.library import Copy, Library, Unbuildable
from idlepool.workstation.startd import events
from idlepool.workstation.startd.instructions import Stage
from idlepool.workstation.starter import updates
from idlepool.workstation.starter.command import command_for, command_in_image
from idlepool.workstation.starter.job_spec import JobSpec
from idlepool.workstation.starter.run import Run
from idlepool.workstation.starter.transfers import CalledOff, Conduit, Transfers, in_background, unnoticed

log = logging.getLogger(__name__)


class Provision:
    def __init__(self, order: Stage, sandbox: Sandbox, conduit: Conduit, library: Library) -> None:
        self._order, self._sandbox, self._library, self._user = order, sandbox, library, conduit.user
        self._software = order.offer.inputs.software[0]
        self._attempt, self._is_image = order.offer.attempt, isinstance(self._software, Image)
        # Images share layers. An environment's packages would only take their room twice.
        self._transfers = Transfers(conduit if self._is_image else replace(conduit, cache=None), self._attempt)
        self.run = Run(sandbox)
        """The build's processes, which are not the job's."""
        self._copy: Copy | None = None

    async def provide(self, tell: Callable[[events.StarterEvent], None]) -> Faulted | None:
        """Raises what fetching inputs may, and OSError or SandboxFailure where this machine is at fault."""
        copy = self._copy = await in_background(partial(self._library.find, self._user, self._software))
        if copy:
            looks_untouched: bool = await in_background(copy.looks_untouched)
            if looks_untouched or not await self.is_damaged():
                return None
        await self.release()
        if self.run.told_to_leave.is_set():
            raise CalledOff
        tell(events.Installing(self._attempt))
        obtain = partial(self._library.obtain, self._user, self._software, self._transfers.hashed)
        try:
            copy = self._copy = await in_background(obtain)
            if not copy.label:
                await self._build(copy, tell)
        except Unbuildable as failure:
            log.warning("The software of job %s did not build: %s", self._attempt.job, failure)
            await self.release()
            if self._is_image:
                reason, code = "the job's image could not be unpacked", HoldCode.INVALID_DOCKER_IMAGE
            else:
                reason, code = "the job's software could not be installed", HoldCode.FAILED_TO_CREATE_PROCESS
            return Faulted(f"{reason}: {failure}", code, 0, RunUsage())
        return None

    def set_frozen(self, is_frozen: bool) -> None:
        (self.run.freeze if is_frozen else self.run.thaw)()

    async def until_thawed(self) -> None:
        if not await self.run.until_thawed():
            raise CalledOff

    async def is_damaged(self) -> bool:
        """Walks all of it, so ask only with a reason."""
        assert self._copy is not None
        return not await unnoticed(partial(self._library.audit, self._copy, self._transfers.hashed))

    def call_off(self) -> None:
        self._transfers.call_off()
        self.run.kill()

    async def release(self) -> None:
        """Once no process that could use it is left."""
        copy, self._copy = self._copy, None
        if copy:
            await in_background(partial(self._library.release, copy))

    def apply_to(self, launch: Launch, spec: JobSpec) -> Launch:
        """May wait for the disk. Raises ValueError if there is nothing to run."""
        assert self._copy and self._copy.label
        folder = SoftwareFolder(self._copy.files, is_root=self._is_image)
        if isinstance(image := self._software, Image):
            argv = image_command(image, ClassAd.from_json(self._order.offer.ad), command_in_image(spec, launch.scratch))
            kept, prefix = image_variables(image, {}), "/"
        else:
            argv = command_for(spec, launch.scratch, self._find_program)
            kept, prefix = self._copy.label.variables, self._sandbox.software_as_seen(folder.path)
        environment = variables.beneath(launch.environment, kept, prefix)
        return replace(launch, argv=argv, environment=environment, software=folder)

    def _find_program(self, name: str) -> str | None:
        """Among the environment's own, and as the job sees it."""
        assert self._copy and self._copy.label
        files, prefix = self._copy.files, self._sandbox.software_as_seen(self._copy.files)
        for inner in variables.program_folders(self._copy.label.variables, prefix):
            if contents.changed_at(files, inner) and os.path.lexists(files / inner / name):
                return str(PurePath(prefix, inner, name))
        return None

    async def _build(self, copy: Copy, tell: Callable[[events.StarterEvent], None]) -> None:
        build = Build(self._software, copy.files, copy.workshop, self._sandbox, self.run)
        try:
            with updates.transferring("input", lambda news: tell(events.Noted(self._attempt, news))):
                await build.lay_out(self._transfers.fetch)
            kept = await build.carry_out(self._order.offer.claim.cpus, self._order.lent_memory_mib)
        except Unbuildable as failure:
            copy.failure = str(failure)
            raise
        finally:
            try:
                await unnoticed(partial(wipe, copy.workshop))
            except OSError as failure:
                log.warning("Could not wipe %s; the next start will try again: %s", copy.workshop, failure)
        await self.until_thawed()
        folders = variables.program_folders(kept, self._sandbox.software_as_seen(copy.files))
        await unnoticed(partial(self._library.seal, copy, kept, folders, self._transfers.hashed))
