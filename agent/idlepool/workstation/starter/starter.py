"""Carries out the startd's instructions for one attempt. It decides nothing, except whom a failure is to blame on."""

import asyncio
import errno
import logging
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import msgspec

from idlepool.formats.endings import SIGNAL_NUMBERS, exit_code_in_words, signed
from idlepool.formats.systems import LINUX, THIS_SYSTEM, in_words
from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel
from idlepool.protocol.files import Outputs
from idlepool.protocol.grants import Grants
from idlepool.protocol.https import Refused
from idlepool.protocol.ids import HoldCode, VacateCode
from idlepool.workstation.sandbox import reclaim, wipe
from idlepool.workstation.sandbox.interface import CannotExecute, ConfinedJob, Exit, Launch, Sandbox, SandboxFailure
from idlepool.workstation.slots.states import Act
from idlepool.workstation.startd import events
from idlepool.workstation.startd.instructions import Stage
from idlepool.workstation.starter import excess, hindrance, updates
from idlepool.workstation.starter.command import command_for, environment_for
from idlepool.workstation.starter.failed_start import why_it_cannot_run
from idlepool.workstation.starter.harvest import Harvest, UnfitOutput, harvest
from idlepool.workstation.starter.job_spec import JobSpec
from idlepool.workstation.starter.transfers import CalledOff, Conduit, Transfers, in_background, unnoticed
from idlepool.workstation.starter.url_files import UrlFiles
from idlepool.workstation.starter.web import Web
from idlepool.workstation.starter.web_address import Hopeless
from idlepool.workstation.starter.workspace import UnfitInput, Workspace

log = logging.getLogger(__name__)

_GONE_FROM_STORE = (404, 410)
_DISK_UNASKED_KIB = 128 << 10
_LONGEST_STREAM_OF_A_STOPPED_JOB = 1 << 20
_WIPE_RETRY_SECONDS = (0.1, 0.5, 2, 10, 60)
_NAMES_CLASH = (errno.ENAMETOOLONG, errno.EEXIST, errno.ENOTDIR, errno.EISDIR)


class SavedResult(msgspec.Struct):
    """Needs no fsync: should a power cut spoil an output, its hash no longer fits and the job runs again."""

    offer: channel.Offer
    outcome: channel.Finished | channel.Faulted


def _as_the_pool_tells_it(ended: Exit) -> Exit:
    if ended.code is not None:
        return replace(ended, code=signed(ended.code))
    name = next((known.name for known in signal.Signals if known == ended.signal), "")
    return replace(ended, signal=SIGNAL_NUMBERS.get(name, ended.signal))


class Starter:
    def __init__(
        self,
        order: Stage,
        sandbox: Sandbox,
        conduit: Conduit,
        tell: Callable[[events.StarterEvent], None],
    ) -> None:
        self._order, self._offer, self._attempt = order, order.offer, order.offer.attempt
        self._sandbox = sandbox
        self._tell = tell
        self._transfers = Transfers(conduit, self._attempt)
        self._web = Web(conduit.network)
        self._workspace = Workspace(sandbox.scratch_root / str(self._attempt), self._transfers.hashed)
        self._step: asyncio.Task[None] | None = None
        self._job: ConfinedJob | None = None
        self._exit: Exit | None = None
        self._doomed = False
        self._told_to_leave = asyncio.Event()

    def stage(self) -> None:
        self._begin(self._stage)

    def send_saved(self, outcome: channel.Finished | channel.Faulted) -> None:
        self._begin(lambda: self._send(outcome))

    def direct(self, act: Act) -> None:
        if act in (Act.KILL, Act.SOFT_KILL):
            self._told_to_leave.set()
        match act:
            case Act.LAUNCH:
                self._begin(self._run)
            case Act.COLLECT:
                self._begin(self._collect)
            case Act.KILL:
                self._doomed = True
                if self._job:
                    self._job.kill()
            case Act.FREEZE if self._job:
                self._tell(events.Frozen(self._attempt, self._job.freeze()))
            case Act.THAW if self._job:
                self._job.thaw()
            case Act.SOFT_KILL if self._job:
                self._job.soft_kill(self._spec.kill_signal)

    def cpu_seconds(self) -> float:
        usage = self._exit.usage if self._exit else self._job.usage() if self._job else None
        return usage.user_seconds + usage.system_seconds if usage else 0.0

    def memory_held_mib(self) -> int:
        return self._job.resident_kib() >> 10 if self._job and not self._exit else 0

    async def wipe(self) -> None:
        self._transfers.call_off()
        self._web.call_off()
        self._told_to_leave.set()
        if self._job:
            self._job.kill()
        if self._step:
            await self._step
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
        return self._offer.claim.disk_kib or _DISK_UNASKED_KIB

    def _note(self, news: channel.Progressed | channel.Transferring) -> None:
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
        if self._job is None:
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
            self._tell(events.Staged(self._attempt))

    async def _run(self) -> None:
        if meddling := await in_background(self._meddling):
            self._give_up(meddling)
            return
        try:
            launch = await in_background(self._launch)
        except ValueError as mistake:
            self._cannot_start(mistake)
            return
        try:
            self._job = await self._sandbox.start(launch)
        except CannotExecute as failure:
            if meddling := hindrance.what_blocked(failure) or await in_background(self._meddling):
                self._give_up(meddling)
                return
            reason = await in_background(partial(why_it_cannot_run, launch, failure))
            self._fault(reason, HoldCode.FAILED_TO_CREATE_PROCESS, failure.errno)
            return
        if self._doomed:
            self._job.kill()
        self._tell(events.Launched(self._attempt))
        with updates.progressing(self._usage, self._note):
            self._exit = _as_the_pool_tells_it(await self._job.wait())
        if doubt := hindrance.seconds_of_doubt(self._exit):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._told_to_leave.wait(), doubt)
        if self._exit.excess and self._exit.excess.resource == "room":
            self._give_up("the workstation's disk is nearly full")
        else:
            self._tell(events.Exited(self._attempt, self._usage()))

    def _meddling(self) -> str:
        executable = self._offer.inputs.executable
        fate = executable and self._workspace.meddling_with(executable.name)
        return f"the job's executable was {fate} before it could start, perhaps by antivirus software" if fate else ""

    def _launch(self) -> Launch:
        workspace, spec = self._workspace, self._spec
        if spec.shared_folder and self._order.grants.lacks(Grants(writable=(spec.shared_folder,))):
            raise ValueError(f"it is to run in {spec.shared_folder}, which is not among its writable_folders")
        return Launch(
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

    async def _collect(self) -> None:
        with updates.transferring("output", self._note):
            outcome = await unnoticed(self._save_result)
            await unnoticed(partial(self._upload, outcome))
        self._conclude(outcome)

    def _save_result(self) -> channel.Finished | channel.Faulted:
        assert self._exit is not None
        workspace, spec = self._workspace, self._spec
        reclaim(workspace.folder)
        if self._exit.excess and self._exit.excess.resource == "disk":
            workspace.cut_streams(_LONGEST_STREAM_OF_A_STOPPED_JOB)
        outcome = self._outcome(self._exit, workspace.streams(stdout=spec.keeps_stdout, stderr=spec.keeps_stderr))
        with suppress(OSError):  # On a full disk the result can still be sent.
            workspace.result_file.write_bytes(msgspec.json.encode(SavedResult(self._offer, outcome)))
        return outcome

    def _outcome(self, ended: Exit, streams: Outputs) -> channel.Finished | channel.Faulted:
        """A job that is held still has its stdout and stderr sent home: they are what will explain it."""
        if ended.excess:
            code, subcode = HoldCode.JOB_OUT_OF_RESOURCES, excess.HOLD_SUBCODES[ended.excess.resource]
            return channel.Faulted(excess.in_words(ended.excess), code, subcode, self._usage(streams), streams)
        ending = exit_code_in_words(ended.code) if ended.code is not None else f"signal {ended.signal}"
        outputs = streams
        try:
            names, left_behind = self._harvest(ended, ending)
            files = tuple(self._workspace.entry_for(name) for name in names if not self._urls.takes(name))
            outputs = msgspec.structs.replace(streams, files=files)
            self._urls.send(self._workspace, names)
        except (UnfitOutput, Hopeless) as unfit:
            reason = f"{unfit} (the job ended with {ending})"
            return channel.Faulted(reason, HoldCode.TRANSFER_OUTPUT_ERROR, unfit.subcode, self._usage(outputs), outputs)
        remark = left_behind and f"Left behind: {left_behind}"
        return channel.Finished(ended.code, ended.signal, self._usage(outputs), outputs, remark)

    def _harvest(self, ended: Exit, ending: str) -> Harvest:
        spec = self._spec
        if spec.shared_folder:
            return Harvest([], "")
        if spec.required_exit_code is not None and ended.code != spec.required_exit_code:
            return Harvest([], f"all files, for when_to_transfer_output = ON_SUCCESS and {ending}")
        return harvest(self._workspace.survey(), spec.routes)

    async def _send(self, outcome: channel.Finished | channel.Faulted) -> None:
        await unnoticed(partial(self._upload, outcome))
        self._conclude(outcome)

    def _upload(self, outcome: channel.Finished | channel.Faulted) -> None:
        for path, entry in self._workspace.located(outcome.outputs or Outputs()):
            self._transfers.send(path, entry)

    def _usage(self, outputs: Outputs | None = None) -> RunUsage:
        used = self._exit.usage if self._exit else self._job.usage() if self._job else None
        if used is None:
            return RunUsage()
        return RunUsage(
            user_seconds=used.user_seconds,
            system_seconds=used.system_seconds,
            peak_memory_kib=used.peak_memory_kib,
            disk_kib=max(self._workspace.disk_kib, used.peak_disk_kib),
            bytes_sent=self._web.bytes_sent + sum(entry.size for entry in (outputs or Outputs()).stored()),
            bytes_received=self._web.bytes_received + sum(entry.size for entry in self._offer.inputs.stored()),
        )
