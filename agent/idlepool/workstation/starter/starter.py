"""Carries out the startd's instructions for one attempt. It decides nothing, except whom a failure is to blame on."""

import asyncio
import errno
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from idlepool.formats.file_names import unstorable
from idlepool.formats.systems import LINUX, THIS_SYSTEM, in_words
from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel
from idlepool.protocol.checkpoints import IMAGE_NAME, Generation
from idlepool.protocol.files import Outputs
from idlepool.protocol.grants import Grants
from idlepool.protocol.https import Refused
from idlepool.protocol.ids import HoldCode, VacateCode
from idlepool.workstation.sandbox import wipe
from idlepool.workstation.sandbox.interface import CannotExecute, Launch, Sandbox, SandboxFailure
from idlepool.workstation.slots.states import Act
from idlepool.workstation.startd import events
from idlepool.workstation.startd.instructions import Stage
from idlepool.workstation.starter import hindrance, updates
from idlepool.workstation.starter.command import command_for, environment_for
from idlepool.workstation.starter.failed_start import why_it_cannot_run
from idlepool.workstation.starter.generations import Damaged
from idlepool.workstation.starter.job_spec import JobSpec
from idlepool.workstation.starter.keeper import Keeper
from idlepool.workstation.starter.remote import RemoteFiles
from idlepool.workstation.starter.restarts import Ending, Restarts
from idlepool.workstation.starter.results import Results, ending_in_words
from idlepool.workstation.starter.run import Run
from idlepool.workstation.starter.transfers import CalledOff, Conduit, Transfers, in_background, unnoticed
from idlepool.workstation.starter.url_files import UrlFiles
from idlepool.workstation.starter.web import Web
from idlepool.workstation.starter.web_address import Hopeless
from idlepool.workstation.starter.workspace import UnfitInput, Workspace

log = logging.getLogger(__name__)

_GONE_FROM_STORE = (404, 410)
_DISK_UNASKED_KIB = 128 << 10
_WIPE_RETRY_SECONDS = (0.1, 0.5, 2, 10, 60)
_NAMES_CLASH = (errno.ENAMETOOLONG, errno.EEXIST, errno.ENOTDIR, errno.EISDIR)


class Starter:
    def __init__(
        self,
        order: Stage,
        sandbox: Sandbox,
        conduit: Conduit,
        tell: Callable[[events.StarterEvent], None],
    ) -> None:
        self._order, self._offer, self._attempt = order, order.offer, order.offer.attempt
        self._tell = tell
        self._transfers = Transfers(conduit, self._attempt)
        self._web = Web(conduit.network)
        self._workspace = Workspace(sandbox.scratch_root / str(self._attempt), self._transfers.hashed)
        self._step: asyncio.Task[None] | None = None
        self._run = Run(sandbox)
        self._keeper = Keeper(self._offer, self._workspace, conduit, self._note)
        self._remote = RemoteFiles(self._offer, conduit, self._workspace)
        self._restarts: Restarts | None = None
        self._ending: Ending | None = None

    def stage(self) -> None:
        self._begin(self._stage)

    def send_saved(self, outcome: channel.Finished | channel.Faulted) -> None:
        self._begin(lambda: self._send(outcome))

    def direct(self, act: Act) -> None:
        match act:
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
        usage = self._run.usage()
        return usage.user_seconds + usage.system_seconds

    def memory_held_mib(self) -> int:
        return self._run.resident_kib() >> 10

    async def wipe(self) -> None:
        for under_way in (self._transfers, self._web, self._keeper):
            under_way.call_off()
        self._remote.close()
        self._run.kill()
        if self._step:
            await self._step
        await self._keeper.finish()
        wiping = partial(wipe, self._workspace.folder)
        for delay in _WIPE_RETRY_SECONDS:  # A virus scanner or an indexer may hold a file open for a while.
            with suppress(OSError):
                await unnoticed(wiping)
                return
            await asyncio.sleep(delay)
        await unnoticed(wiping)

    @cached_property
    def _spec(self) -> JobSpec:
        return JobSpec.of(self._offer)

    @cached_property
    def _urls(self) -> UrlFiles:
        return UrlFiles(self._spec, self._web, is_granted=self._order.may_move_urls)

    @property
    def _disk_kib(self) -> int:
        claim = self._offer.claim
        for_image = claim.memory_mib << 10 if self._spec.checkpointing.is_standard else 0
        return (claim.disk_kib or _DISK_UNASKED_KIB) + for_image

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
        # Declining also spares this machine the job's like for a while.
        if not self._run.has_started:
            self._conclude(channel.Declined(reason))
        else:
            self._conclude(channel.Evicted(reason, VacateCode.STARTER_ERROR, self._usage()))

    def _conclude(self, outcome: channel.Outcome) -> None:
        self._tell(events.Concluded(self._attempt, outcome))

    def _fault(self, reason: str, code: HoldCode, subcode: int | None) -> None:
        self._conclude(channel.Faulted(reason, code, subcode or 0, RunUsage()))

    def _cannot_start(self, mistake: ValueError) -> None:
        self._fault(f"the job cannot be started: {mistake}", HoldCode.FAILED_TO_CREATE_PROCESS, errno.EINVAL)

    async def _stage(self) -> None:
        try:
            spec = self._spec
        except ValueError as mistake:
            self._cannot_start(mistake)
            return
        if spec.shared_folder and THIS_SYSTEM != LINUX:
            self._give_up(f"should_transfer_files = NO does not work on {in_words(THIS_SYSTEM)}")
            return
        try:
            with updates.transferring("input", self._note):
                inputs, fetch = self._offer.inputs, self._transfers.fetch
                await unnoticed(lambda: self._urls.stage(self._workspace, inputs, fetch, self._disk_kib))
        except Hopeless as failure:
            self._fault(str(failure), HoldCode.TRANSFER_INPUT_ERROR, failure.subcode)
        except Refused as refusal:
            if refusal.status not in _GONE_FROM_STORE:
                raise
            self._fault(f"an input is lost ({refusal}): submit again", HoldCode.TRANSFER_INPUT_ERROR, errno.ENOENT)
        except UnfitInput as unfit:
            self._fault(f"the inputs cannot be laid out: {unfit}", HoldCode.TRANSFER_INPUT_ERROR, errno.EINVAL)
        except OSError as failure:
            if failure.errno not in _NAMES_CLASH:
                raise
            self._fault(
                f"the inputs cannot be laid out: {failure.strerror}", HoldCode.TRANSFER_INPUT_ERROR, failure.errno
            )
        else:
            if self._offer.resume:
                await self._resume(self._offer.resume)
            else:
                self._tell(events.Staged(self._attempt))

    async def _resume(self, generation: Generation) -> None:
        if flaw := unstorable((entry.name for entry in generation.contents.files), THIS_SYSTEM):
            self._give_up(f"the job's checkpoint cannot be laid out here: {flaw}")
            return
        # The sandbox holds the job to its disk. This only bounds what a damaged file can unpack to.
        room = (2 * self._disk_kib + _DISK_UNASKED_KIB) << 10
        try:
            with updates.transferring("input", self._note):
                await unnoticed(partial(self._keeper.lay_out, generation, room))
        except (Damaged, Refused) as failure:
            if isinstance(failure, Refused) and failure.status not in _GONE_FROM_STORE:
                raise
            self._cannot_restore(str(failure))
        else:
            self._tell(events.Staged(self._attempt))

    def _cannot_restore(self, cause: str) -> None:
        reason = f"the job's checkpoint could not be restored: {cause}"
        self._conclude(channel.Evicted(reason, VacateCode.STARTER_ERROR, self._usage(), self._keeper.in_scratch))

    async def _execute(self) -> None:
        if meddling := await in_background(self._meddling):
            self._give_up(meddling)
            return
        try:
            launch = await in_background(self._launch)
        except ValueError as mistake:
            self._cannot_start(mistake)
            return
        self._restarts = Restarts(self._spec, self._run, self._keeper, self._workspace, self._usage, self._tell_saving)
        try:
            await self._run.start(launch)
        except CannotExecute as failure:
            if meddling := hindrance.what_blocked(failure) or await in_background(self._meddling):
                self._give_up(meddling)
                return
            reason = await in_background(partial(why_it_cannot_run, launch, failure))
            self._fault(reason, HoldCode.FAILED_TO_CREATE_PROCESS, failure.errno)
            return
        self._tell(events.Launched(self._attempt))
        with updates.progressing(self._usage, self._note):
            self._ending = await self._restarts.follow(launch)
        ended = self._ending.exit
        if self._ending.failed_to_restore:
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

    def _launch(self) -> Launch:
        workspace, spec = self._workspace, self._spec
        if spec.shared_folder and self._order.grants.lacks(Grants(writable=(spec.shared_folder,))):
            raise ValueError(f"it is to run in {spec.shared_folder}, which is not among its writable_folders")
        launch = Launch(
            scratch=workspace.scratch,
            argv=command_for(spec, workspace.scratch),
            environment=environment_for(spec),
            stdin=workspace.stdin if self._offer.inputs.stdin else None,
            stdout=workspace.stdout,
            stderr=workspace.stdout if spec.merges_streams else workspace.stderr,
            cpus=self._offer.claim.cpus,
            memory_mib=self._offer.claim.memory_mib,
            disk_kib=self._disk_kib,
            processes=self._order.max_processes,
            grants=self._order.grants,
            folder=spec.shared_folder,
        )
        if not spec.checkpointing.is_standard:
            return launch
        return self._remote.apply_to(replace(launch, environment={**launch.environment, "IDLEPOOL_IMAGE": IMAGE_NAME}))

    async def _collect(self) -> None:
        assert self._ending is not None
        results = Results(self._offer, self._spec, self._workspace, self._urls, self._usage, self._remote)
        with updates.transferring("output", self._note):
            if self._ending.exit.code == 0:  # After any other ending the job may be released or tried again.
                self._keeper.call_off()
            await self._keeper.finish()
            outcome = await unnoticed(partial(results.save, self._ending))
            await unnoticed(partial(self._upload, outcome))
        self._conclude(outcome)

    async def _send(self, outcome: channel.Finished | channel.Faulted) -> None:
        await unnoticed(partial(self._upload, outcome))
        self._conclude(outcome)

    def _upload(self, outcome: channel.Finished | channel.Faulted) -> None:
        self._transfers.send_all(self._workspace.located(outcome.outputs or Outputs()))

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
