"""`submit --test`: one job in this machine's sandbox, laid out as a workstation would, with no pool."""

import asyncio
import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import IO

from idlepool import clock
from idlepool.app.trial_report import Trial
from idlepool.app.trial_software import inputs_with_software, provision_for
from idlepool.classad import ClassAd
from idlepool.daemon import stop_requests
from idlepool.durable import private_folder
from idlepool.errors import UserError
from idlepool.formats.submit import Cluster
from idlepool.formats.submit.file_lists import is_url, split_file_list
from idlepool.home import Home
from idlepool.locks import try_lock
from idlepool.protocol.channel import Offer
from idlepool.protocol.files import FileEntry
from idlepool.protocol.grants import Grants
from idlepool.protocol.harvest import UnfitOutput, harvest
from idlepool.protocol.ids import AttemptId
from idlepool.protocol.output_routes import OutputRoutes
from idlepool.protocol.resources import Resources, requested
from idlepool.submitter import software_hints
from idlepool.submitter.inputs import SOFTWARE, InputFinder, Progress, unshown
from idlepool.submitter.intentions import is_local
from idlepool.workstation import hardware
from idlepool.workstation.sandbox import find_sandbox, reclaim, wipe
from idlepool.workstation.sandbox.interface import CannotExecute, Exit, Launch, Level, Sandbox, SandboxFailure
from idlepool.workstation.software.provision import Provision
from idlepool.workstation.starter.command import command_for, environment_for
from idlepool.workstation.starter.failed_start import why_it_cannot_run
from idlepool.workstation.starter.job_spec import JobSpec
from idlepool.workstation.starter.transfers import CalledOff
from idlepool.workstation.starter.workspace import UnfitInput, Workspace

Say = Callable[[str], None]

_STDERR_BYTES = 1 << 16
_PIECE_BYTES = 1 << 20


class _Interrupted(Exception):
    pass


def run_trial(cluster: Cluster, home: Home, say: Say, bar: Progress = unshown) -> bool:
    """Runs the cluster's first job and reports through `say`, line by line. True if it would do well in the pool."""
    job = next(cluster.jobs())
    if is_local(job):
        raise UserError("--test is for jobs that go to the pool, and this one runs here, with no sandbox")
    job = _self_contained(job, say)
    finder = InputFinder()
    has_software = any(name in job for name in SOFTWARE)
    inputs = inputs_with_software(job, finder, home, bar, say) if has_software else finder.inputs_of(job)
    offer = Offer(AttemptId(cluster.id, 0, 0, 1), job.to_json(), inputs, Resources(cpus=1))
    with _own_scratch_root(home) as root:
        try:
            trial = asyncio.run(_Rehearsal(job, offer, finder, say).run(root))
        except SandboxFailure as failure:
            raise UserError(f"this machine's sandbox failed: {failure}", fix="`idlepool doctor` says more.") from None
    if not trial.passed:
        trial.cure = software_hints.cure(software_hints.missing_package(trial.stderr, Path(str(job["Iwd"]))), job)
    for line in trial.lines(lambda name: os.path.exists(os.path.join(str(job["Iwd"]), name))):
        say(line)
    return trial.passed


def _self_contained(job: ClassAd, say: Say) -> ClassAd:
    """The job with nothing to fetch, and nothing of the user's that it could overwrite."""
    inputs = split_file_list(str(job.get("TransferInput", "")))
    for url in filter(is_url, inputs):
        say(f"A test does not fetch {url}.")
    changes: dict[str, object] = {"TransferInput": ",".join(name for name in inputs if not is_url(name))}
    if job.get("ShouldTransferFiles") == "NO":
        say(f"The job would run in {job['Iwd']}. The test runs in a copy of that folder.")
        is_inside = Path(str(job["Cmd"])).is_relative_to(str(job["Iwd"]))
        changes = {"TransferInput": "./", "ShouldTransferFiles": "YES", "TransferExecutable": is_inside}
    if any("$$(" in str(job.get(name, "")) for name in ("Arguments", "Environment")):
        say("A test has no match, so $$() stays as it is written.")
    return ClassAd.from_json(job.to_json() | ClassAd(changes).to_json())


@contextmanager
def _own_scratch_root(home: Home) -> Iterator[Path]:
    """Apart from the agent's, which sweeps its own. The names come round again, so what a crash left is cleared."""
    for number in itertools.count():
        root = private_folder(home.state) / f"test-run-{number}"
        if lock := try_lock(root.with_suffix(".lock")):
            with lock:
                try:
                    yield root
                finally:
                    with suppress(OSError):
                        root.rmdir()
            return


class _Rehearsal:
    def __init__(self, job: ClassAd, offer: Offer, finder: InputFinder, say: Say) -> None:
        self._job, self._offer, self._finder, self._say = job, offer, finder, say
        self._asked = requested(job, ClassAd(), 0) or Resources(cpus=1)
        success_code = job.get("JobSuccessExitCode")
        self._trial = Trial(
            asked_memory_mib=None if job.get("RequestMemoryIsDefault") else self._asked.memory_mib,
            asked_disk_kib=self._asked.disk_kib,
            success_code=success_code if isinstance(success_code, int) else 0,
        )

    async def run(self, root: Path) -> Trial:
        self._stop = stop_requests()
        with closing(await find_sandbox(root)) as sandbox:
            workspace = Workspace(sandbox.scratch_root / "test")
            wipe(workspace.folder)
            try:
                async with AsyncExitStack() as stack:
                    software = None
                    if self._offer.inputs.software:
                        software = await stack.enter_async_context(provision_for(self._offer, sandbox, self._copy))
                    if not software or await self._build(software):
                        await self._run_in(sandbox, workspace, software)
            except (_Interrupted, CalledOff):
                self._trial.was_interrupted = True
            except (UnfitInput, ValueError) as mistake:
                self._trial.problems.append(f"the job cannot be started: {mistake}")
            finally:
                wipe(workspace.folder)
        return self._trial

    async def _build(self, software: Provision) -> bool:
        self._say("Installing its software. Ctrl-C stops it.")
        stopping = asyncio.create_task(self._stop.wait())
        stopping.add_done_callback(lambda _: software.call_off() if self._stop.is_set() else None)
        try:
            if fault := await software.provide(lambda _: None):
                self._trial.problems.append(fault.reason)
        except OSError as failure:
            raise UserError(f"this machine cannot install the job's software: {failure.strerror}") from None
        finally:
            stopping.cancel()
        return not fault

    async def _run_in(self, sandbox: Sandbox, workspace: Workspace, software: Provision | None) -> None:
        spec, machine = JobSpec.of(self._offer), hardware.measure(sandbox.scratch_root)
        if sum(entry.size for entry in self._offer.inputs.staged()) >> 10 > machine.disk_kib // 2:
            raise UserError("this machine has too little free disk for a copy of the job's inputs")
        where = (
            "with no sandbox, since none works" if sandbox.level is Level.NONE else f"in the {sandbox.level} sandbox"
        )
        self._say(f"Running the first job {where} on this machine. Ctrl-C stops it.")
        await asyncio.to_thread(workspace.stage, self._offer.inputs, self._copy)
        launch = Launch(
            scratch=workspace.scratch,
            argv=spec.argv,
            environment=environment_for(spec),
            stdin=workspace.stdin if self._offer.inputs.stdin else None,
            stdout=workspace.stdout,
            stderr=workspace.stderr,
            cpus=min(self._asked.cpus, machine.cpus),
            memory_mib=min(max(self._asked.memory_mib, machine.memory_mib // 2), machine.memory_mib),
            disk_kib=min(max(self._asked.disk_kib, machine.disk_kib // 2), machine.disk_kib),
            grants=self._grants(sandbox),
        )
        if software:
            launch = software.apply_to(launch, spec)
        else:
            launch = replace(launch, argv=command_for(spec, workspace.scratch))
        try:
            ended = await self._watch(sandbox, launch)
        except CannotExecute as failure:
            self._trial.problems.append(why_it_cannot_run(launch, failure))
            return
        reclaim(workspace.folder)
        self._examine(ended, workspace, spec)

    def _copy(self, entry: FileEntry, into: IO[bytes]) -> None:
        with self._finder.sources[entry.sha256][0].open("rb") as source:
            while piece := source.read(_PIECE_BYTES):
                if self._stop.is_set():
                    raise _Interrupted
                into.write(piece)

    def _grants(self, sandbox: Sandbox) -> Grants:
        asked = Grants.for_use_by(self._job)
        if asked.writable:
            self._say(f"In a test the job may read but not write {', '.join(asked.writable)}.")
        grants, refusal = sandbox.enforceable(Grants(asked.network, asked.readable + asked.writable))
        if refusal:
            self._say(refusal)
        return grants

    async def _watch(self, sandbox: Sandbox, launch: Launch) -> Exit:
        confined = await sandbox.start(launch)
        began = clock.steady()
        stopping = asyncio.create_task(self._stop.wait())
        stopping.add_done_callback(lambda _: confined.kill())
        try:
            return await confined.wait()
        finally:
            self._trial.seconds = clock.steady() - began
            stopping.cancel()

    def _examine(self, ended: Exit, workspace: Workspace, spec: JobSpec) -> None:
        trial, usage = self._trial, ended.usage
        trial.has_run, trial.was_interrupted = True, self._stop.is_set()
        trial.exit_code, trial.signal = ended.code, ended.signal
        trial.cpu_seconds, trial.peak_memory_kib = usage.user_seconds + usage.system_seconds, usage.peak_memory_kib
        with workspace.stderr.open("rb") as stderr:
            stderr.seek(max(workspace.stderr.stat().st_size - _STDERR_BYTES, 0))
            trial.stderr = stderr.read().decode(errors="replace")
        trial.scratch = str(workspace.scratch)
        if ended.excess:
            lacking = "disk" if ended.excess.resource == "room" else ended.excess.resource
            trial.problems.append(f"it was stopped, because this machine can spare no more {lacking} for a test")
        if not trial.was_interrupted:
            self._look_for_outputs(workspace, spec.routes)
        trial.disk_kib = max(workspace.disk_kib, usage.peak_disk_kib)

    def _look_for_outputs(self, workspace: Workspace, routes: OutputRoutes) -> None:
        """One by one, so that every missing output is named and not only the first."""
        survey = cache(workspace.survey)
        for wanted in [None] if routes.wanted is None else [[name] for name in routes.wanted]:
            try:
                names, left_behind = harvest(survey(), routes._replace(wanted=wanted))
            except UnfitOutput as unfit:
                self._trial.problems.append(str(unfit))
            else:
                self._trial.outputs += names
                if left_behind:
                    self._say(f"Would not come home: {left_behind}.")
        if routes.wanted == []:
            with suppress(UnfitOutput):
                survey()  # Which measures the disk.
