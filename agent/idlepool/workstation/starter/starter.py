"""Carries out the startd's instructions for one attempt. It decides nothing, except whom a failure is to blame on."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from functools import cached_property, partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from idlepool.formats.file_names import unstorable
from idlepool.formats.systems import LINUX, THIS_SYSTEM, in_words
from idlepool.formats.userlog import RunUsage
from idlepool.full_disk import is_full
from idlepool.protocol import channel
from idlepool.protocol.checkpoints import Generation
from idlepool.protocol.files import Outputs
from idlepool.protocol.https import Refused
from idlepool.protocol.ids import HoldCode, VacateCode
from idlepool.workstation.sandbox.interface import CannotExecute, Launch, Sandbox, SandboxFailure
from idlepool.workstation.slots.states import Act
from idlepool.workstation.startd import events
from idlepool.workstation.startd.instructions import Stage
from idlepool.workstation.starter import hindrance, updates
from idlepool.workstation.starter.failed_staging import GONE_FROM_STORE, fault_of_the_job
from idlepool.workstation.starter.failed_start import cannot_start, why_it_cannot_run
from idlepool.workstation.starter.generations import Damaged
from idlepool.workstation.starter.job_launch import DISK_UNASKED_KIB, disk_kib_for, launch_for
from idlepool.workstation.starter.job_spec import JobSpec
from idlepool.workstation.starter.keeper import Keeper
from idlepool.workstation.starter.remote import RemoteFiles
from idlepool.workstation.starter.restarts import Ending, Restarts
from idlepool.workstation.starter.results import Results, ending_in_words
from idlepool.workstation.starter.run import Run
from idlepool.workstation.starter.transfers import CalledOff, Conduit, Transfers, in_background, unnoticed
from idlepool.workstation.starter.url_files import UrlFiles
from idlepool.workstation.starter.web import Web
from idlepool.workstation.starter.wiping import wipe_patiently
from idlepool.workstation.starter.workspace import Workspace

if TYPE_CHECKING:
    from idlepool.workstation.parallel.node import Node
    from idlepool.workstation.software.provision import Provision

log = logging.getLogger(__name__)

_DISK_FULL = "the workstation's disk is full"
_SOFTWARE_DAMAGED = "files of the job's software had gone from the workstation, perhaps through antivirus software"


class Starter:
    def __init__(
        self,
        order: Stage,
        sandbox: Sandbox,
        conduit: Conduit,
        tell: Callable[[events.StarterEvent], None],
        software: "Provision | None" = None,
        node: "Node | None" = None,
    ) -> None:
        self._order, self._offer, self._attempt = order, order.offer, order.offer.attempt
        self._tell, self._software, self._node = tell, software, node
        self._transfers = Transfers(conduit, self._attempt, self._offer.enclosed)
        self._web = Web(conduit.network)
        self._workspace = Workspace(sandbox.scratch_root / str(self._attempt), self._transfers.hashed)
        self._step: asyncio.Task[None] | None = None
        self._run = Run(sandbox)
        self._keeper = Keeper(self._offer, self._workspace, conduit, self._note)
        self._remote = RemoteFiles(self._offer, conduit, self._workspace)
        self._prepared: Launch | channel.Outcome | None = None
        self._restarts: Restarts | None = None
        self._ending: Ending | None = None

    def stage(self) -> None:
        self._begin(self._stage)

    def send_saved(self, outcome: channel.Finished | channel.Faulted) -> None:
        self._begin(lambda: self._send(outcome))

    def direct(self, act: Act) -> None:
        match act:
            case Act.FREEZE | Act.THAW if self._software and not self._restarts:
                self._software.set_frozen(act is Act.FREEZE)
            case Act.LAUNCH:
                self._begin(self._execute)
            case Act.COLLECT:
                self._begin(self._collect)
            case Act.KILL:
                self._run.kill()
            case Act.FREEZE:
                self._tell(events.Frozen(self._attempt, self._run.freeze()))
            case Act.THAW:
                self._run.thaw()
            case Act.SOFT_KILL if self._restarts:
                self._restarts.vacate()
        if self._restarts:
            self._restarts.note_leaving()

    def cpu_seconds(self) -> float:
        return sum(used.user_seconds + used.system_seconds for used in map(Run.usage, self._runs))

    def memory_held_mib(self) -> int:
        return sum(map(Run.resident_kib, self._runs)) >> 10

    async def wipe(self) -> None:
        for under_way in (self._transfers, self._web, self._keeper):
            under_way.call_off()
        if self._software:
            self._software.call_off()
        if self._node:
            self._node.call_off()
        self._remote.close()
        self._run.kill()
        if self._step:
            await self._step
        if self._node:
            self._node.close()
        if self._software:
            await self._software.release()
        await self._keeper.finish()
        await wipe_patiently(self._workspace.folder)

    @cached_property
    def _spec(self) -> JobSpec:
        return JobSpec.of(self._offer)

    @cached_property
    def _urls(self) -> UrlFiles:
        return UrlFiles(self._spec, self._web, is_granted=self._order.may_move_urls)

    @property
    def _runs(self) -> list[Run]:
        return [self._run, self._software.run] if self._software else [self._run]

    def _note(self, news: channel.Progressed | channel.Transferring | channel.Checkpointed) -> None:
        self._tell(events.Noted(self._attempt, news))

    def _begin(self, step: Callable[[], Awaitable[None]]) -> None:
        async def guarded() -> None:
            try:
                await step()
            except CalledOff:
                pass
            except Exception as failure:
                foreseen = isinstance(failure, OSError | Refused | SandboxFailure)
                log.warning("Job %s failed here: %s", self._attempt.job, failure, exc_info=not foreseen)
                reason = f"trouble on the workstation: {getattr(failure, 'strerror', None) or failure}"
                self._give_up(reason)

        self._step = asyncio.create_task(guarded())

    def _give_up(self, reason: str) -> None:
        self._conclude(self._blaming_the_machine(reason))

    def _blaming_the_machine(self, reason: str) -> channel.Outcome:
        if not self._run.has_started:  # Declining also spares this machine the job's like for a while.
            return channel.Declined(reason)
        return channel.Evicted(reason, VacateCode.STARTER_ERROR, self._usage())

    def _conclude(self, outcome: channel.Outcome) -> None:
        self._tell(events.Concluded(self._attempt, outcome))

    async def _stage(self) -> None:
        try:
            spec = self._spec
        except ValueError as mistake:
            self._conclude(cannot_start(mistake))
            return
        if spec.shared_folder and THIS_SYSTEM != LINUX:
            self._give_up(f"should_transfer_files = NO does not work on {in_words(THIS_SYSTEM)}")
            return
        if self._node:
            await self._node.gather()
        try:
            with updates.transferring("input", self._note):
                await unnoticed(self._lay_out_inputs)
            fault = await self._software.provide(self._tell) if self._software else None
        except Exception as failure:
            if not (fault := fault_of_the_job(failure)):
                raise
        if fault:
            self._conclude(fault)
        elif not self._offer.resume or await self._resume(self._offer.resume):
            if self._software:
                await self._software.until_thawed()
            self._tell(events.Staged(self._attempt))

    def _lay_out_inputs(self) -> None:
        disk_kib = disk_kib_for(self._order, self._spec)
        self._urls.stage(self._workspace, self._offer.inputs, self._transfers.fetch, disk_kib)
        is_all_here = not (self._software or self._node or self._offer.resume)
        if is_all_here:  # This spares the launch a turn on another thread.
            self._prepared = self._prepare_launch()

    async def _resume(self, generation: Generation) -> bool:
        if flaw := unstorable((entry.name for entry in generation.contents.files), THIS_SYSTEM):
            self._give_up(f"the job's checkpoint cannot be laid out here: {flaw}")
            return False
        # The sandbox holds the job to its disk. This only bounds what a damaged file can unpack to.
        room = (2 * disk_kib_for(self._order, self._spec) + DISK_UNASKED_KIB) << 10
        try:
            with updates.transferring("input", self._note):
                await unnoticed(partial(self._keeper.lay_out, generation, room))
        except (Damaged, Refused) as failure:
            if isinstance(failure, Refused) and failure.status not in GONE_FROM_STORE:
                raise
            self._cannot_restore(str(failure))
            return False
        return True

    def _cannot_restore(self, cause: str) -> None:
        reason = f"the job's checkpoint could not be restored: {cause}"
        self._conclude(channel.Evicted(reason, VacateCode.STARTER_ERROR, self._usage(), self._keeper.in_scratch))

    async def _execute(self) -> None:
        launch = self._prepared or await in_background(self._prepare_launch)
        if not isinstance(launch, Launch):
            self._conclude(launch)
            return
        self._restarts = Restarts(self._spec, self._run, self._keeper, self._workspace, self._usage, self._tell_saving)
        try:
            await self._run.start(launch)
        except CannotExecute as failure:
            if (
                meddling := hindrance.what_blocked(failure)
                or await in_background(self._meddling)
                or await self._damage()
            ):
                self._give_up(meddling)
                return
            reason = await in_background(partial(why_it_cannot_run, launch, failure))
            self._conclude(channel.Faulted(reason, HoldCode.FAILED_TO_CREATE_PROCESS, failure.errno or 0, RunUsage()))
            return
        self._tell(events.Launched(self._attempt))
        with updates.progressing(self._usage, self._note):
            async with self._node.accompanying(self._run.told_to_leave) if self._node else nullcontext():
                self._ending = await self._restarts.follow(launch)
        ended = self._ending.exit
        if self._ending.met_a_full_disk:
            self._give_up(_DISK_FULL)
        elif ended.code != 0 and not self._run.told_to_leave.is_set() and (damage := await self._damage()):
            self._give_up(damage)
        elif self._ending.failed_to_restore:
            self._cannot_restore(f"it ended with {ending_in_words(ended)}")
        elif ended.excess and ended.excess.resource == "room":
            self._give_up("the workstation's disk is nearly full")
        else:
            self._tell(events.Exited(self._attempt, self._usage()))

    def _tell_saving(self) -> None:
        self._tell(events.Saving(self._attempt, self._usage()))

    def _meddling(self) -> str:
        executable, resume = self._offer.inputs.executable, self._offer.resume
        if executable and resume and any(entry.name == executable.name for entry in resume.contents.files):
            return ""
        fate = executable and self._workspace.meddling_with(executable.name)
        return f"the job's executable was {fate} before it could start, perhaps by antivirus software" if fate else ""

    async def _damage(self) -> str:
        return _SOFTWARE_DAMAGED if self._software and await self._software.is_damaged() else ""

    def _prepare_launch(self) -> Launch | channel.Outcome:
        if meddling := self._meddling():
            return self._blaming_the_machine(meddling)
        try:
            launch = launch_for(self._order, self._spec, self._workspace, self._software)
            launch = self._node.apply_to(launch) if self._node else launch
            return self._remote.apply_to(launch) if self._spec.checkpointing.is_standard else launch
        except ValueError as mistake:
            return cannot_start(mistake)

    async def _collect(self) -> None:
        ending = self._ending
        assert ending is not None
        with updates.transferring("output", self._note):
            if ending.exit.code == 0:  # After any other ending the job may be released or tried again.
                self._keeper.call_off()
            await self._keeper.finish()
            outcome = await unnoticed(partial(self._save_and_upload, ending))
        self._conclude(outcome)

    def _save_and_upload(self, ending: Ending) -> channel.Outcome:
        if not ending.exit.excess and is_full(self._workspace.folder):
            return self._blaming_the_machine(_DISK_FULL)
        results = Results(self._offer, self._spec, self._workspace, self._urls, self._usage, self._remote)
        return self._upload(results.save(ending))

    async def _send(self, outcome: channel.Finished | channel.Faulted) -> None:
        self._conclude(await unnoticed(partial(self._upload, outcome)))

    def _upload(self, outcome: channel.Finished | channel.Faulted) -> channel.Outcome:
        files = self._workspace.located(outcome.outputs or Outputs())
        if isinstance(outcome, channel.Finished):
            return replace(outcome, enclosed=self._transfers.send_or_enclose(files, self._offer.may_enclose_bytes))
        self._transfers.send_all(files)
        return outcome

    def _usage(self, outputs: Outputs | None = None) -> RunUsage:
        if not self._run.has_started:
            return RunUsage()
        used = self._run.usage()
        return RunUsage(
            user_seconds=used.user_seconds,
            system_seconds=used.system_seconds,
            peak_memory_kib=used.peak_memory_kib,
            disk_kib=max(self._workspace.disk_kib, used.peak_disk_kib),
            bytes_sent=self._web.bytes_sent + sum(entry.size for entry in (outputs or Outputs()).stored()),
            bytes_received=self._web.bytes_received + sum(entry.size for entry in self._offer.inputs.staged()),
        )
