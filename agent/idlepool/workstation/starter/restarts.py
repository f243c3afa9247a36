"""Follows a job from its first start to its last ending, starting it again in place after each checkpoint."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from idlepool.formats.endings import SIGNAL_NUMBERS
from idlepool.formats.userlog import RunUsage
from idlepool.protocol.checkpoints import FAULT_NAME, IMAGE_NAME
from idlepool.protocol.harvest import UnfitOutput
from idlepool.protocol.ids import HoldCode
from idlepool.workstation.sandbox.interface import Exit, Launch
from idlepool.workstation.starter import hindrance
from idlepool.workstation.starter.checkpointing import identity_of, sentence_in
from idlepool.workstation.starter.full_disk import DiskWatch
from idlepool.workstation.starter.job_spec import JobSpec, local_signal
from idlepool.workstation.starter.keeper import Keeper
from idlepool.workstation.starter.run import Run
from idlepool.workstation.starter.workspace import Workspace


class Hold(NamedTuple):
    reason: str
    code: HoldCode
    subcode: int = 0


class Ending(NamedTuple):
    exit: Exit
    hold: Hold | None = None
    failed_to_restore: bool = False
    met_a_full_disk: bool = False


class Restarts:
    def __init__(
        self,
        spec: JobSpec,
        run: Run,
        keeper: Keeper,
        workspace: Workspace,
        usage: Callable[[], RunUsage],
        tell_saving: Callable[[], None],
    ) -> None:
        """`tell_saving` is for when the job is leaving and has no process left, but its work is yet to be sent."""
        self._spec, self._rules, self._run, self._keeper = spec, spec.checkpointing, run, keeper
        self._workspace, self._usage, self._tell_saving = workspace, usage, tell_saving
        self._old_image = self._image()
        self._is_between_starts = False
        self._disk = DiskWatch(workspace.folder, run.abort)

    def vacate(self) -> None:
        if self._is_restoring():
            self._run.kill()
        else:
            self._run.soft_kill(self._rules.signal or self._spec.kill_signal)

    def note_leaving(self) -> None:
        if self._is_between_starts and self._run.told_to_leave.is_set():
            self._tell_saving()

    async def follow(self, launch: Launch) -> Ending:
        """For a job that has been started."""
        with self._disk.watching():
            ending = await self._follow(launch)
        if self._run.told_to_leave.is_set() and self._keeper.is_sending:
            self._tell_saving()
            await self._keeper.finish()
        return ending

    async def _follow(self, launch: Launch) -> Ending:
        while True:
            ended, was_asked = await self._wait()
            if ended.code == 0 and self._rules.exit_code is None and not self._run.told_to_leave.is_set():
                # Its outputs are collected next, and that begins with a look at the disk.
                return Ending(ended, met_a_full_disk=self._disk.has_been_full and not ended.excess)
            if not ended.excess and await self._disk.look():
                return Ending(ended, met_a_full_disk=True)
            if not self._is_checkpoint(ended):
                return await self._last(ended, was_asked=was_asked)
            self._is_between_starts = True
            self.note_leaving()
            try:
                await self._keeper.take(self._spec, self._run.seconds, self._usage())
            except UnfitOutput as unfit:
                reason = f"the job's checkpoint cannot be kept: {unfit}"
                return Ending(ended, Hold(reason, HoldCode.TRANSFER_OUTPUT_ERROR, unfit.subcode))
            if not await self._run.may_start_again():
                return Ending(ended)
            self._is_between_starts, self._old_image = False, self._image()
            await self._run.start(launch)

    async def _wait(self) -> tuple[Exit, bool]:
        """Also whether the job was asked for a checkpoint."""
        rules = self._rules
        if rules.exit_code is None or not rules.signal or not rules.interval_seconds:
            return await self._run.wait(), False
        asking = asyncio.create_task(self._ask_after(rules.interval_seconds, rules.signal))
        try:
            return await self._run.wait(), asking.done() and asking.result()
        finally:
            asking.cancel()

    async def _ask_after(self, seconds: float, signal: int) -> bool:
        while self._is_restoring():
            await asyncio.sleep(min(seconds, 1))
        return await self._run.signal_after(seconds, signal)

    def _is_checkpoint(self, ended: Exit) -> bool:
        if ended.code is None or ended.excess or self._fault():
            return False
        if self._rules.is_standard:
            return ended.code == self._rules.exit_code and self._image() not in (None, self._old_image)
        if ended.code == self._rules.exit_code:
            return not self._run.was_killed
        # A shell whose program died of a signal exits with 128 and its number.
        by_itself = not self._run.was_killed and ended.code - 128 not in (9, self._rules.signal, self._spec.kill_signal)
        return self._rules.saves_when_evicted and self._run.told_to_leave.is_set() and by_itself

    async def _last(self, ended: Exit, *, was_asked: bool) -> Ending:
        if doubt := hindrance.seconds_of_doubt(ended):
            await self._run.listen_for_leave(doubt)
        if self._run.told_to_leave.is_set() or ended.excess:
            return Ending(ended)
        if self._is_restoring():
            return Ending(ended, failed_to_restore=True)
        if fault := self._fault():
            return Ending(ended, Hold(fault, HoldCode.FAILED_TO_CHECKPOINT))
        name = next((name for name, number in SIGNAL_NUMBERS.items() if number == ended.signal), "")
        if was_asked and name and local_signal(name) == self._rules.signal:
            reason = f"the job died of its checkpoint signal: it must catch {name}, save its work and exit with "
            return Ending(ended, Hold(f"{reason}{self._rules.exit_code}", HoldCode.FAILED_TO_CHECKPOINT))
        return Ending(ended)

    def _image(self) -> tuple[int, int, int] | None:
        return identity_of(self._workspace.path_of(IMAGE_NAME)) if self._rules.is_standard else None

    def _is_restoring(self) -> bool:
        return self._old_image is not None and self._image() == self._old_image

    def _fault(self) -> str:
        return sentence_in(self._workspace.path_of(FAULT_NAME)) if self._rules.is_standard else ""
