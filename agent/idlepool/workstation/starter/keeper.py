"""Takes a run's checkpoints and sends them to the manager, one at a time, while the job goes on."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from typing import NamedTuple

from idlepool import clock
from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel
from idlepool.protocol.checkpoints import FORMAT, Generation
from idlepool.protocol.https import Refused
from idlepool.workstation.sandbox import reclaim, wipe
from idlepool.workstation.starter import generations, layout
from idlepool.workstation.starter.job_spec import JobSpec
from idlepool.workstation.starter.ration import Ration
from idlepool.workstation.starter.transfers import CalledOff, Conduit, Transfers, unnoticed
from idlepool.workstation.starter.workspace import Workspace

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_UPLOADS = 10


class _Taken(NamedTuple):
    snapshot: generations.Snapshot
    seconds_run: float
    usage: RunUsage
    count_so_far: int


class Keeper:
    """A checkpoint that still waits for its upload when the next is taken is dropped for it."""

    def __init__(
        self, offer: channel.Offer, workspace: Workspace, conduit: Conduit, tell: Callable[[channel.Checkpointed], None]
    ) -> None:
        self._offer, self._workspace, self._tell = offer, workspace, tell
        # Past the cache: no other job will want these files.
        self._transfers = Transfers(replace(conduit, cache=None), offer.attempt)
        self._number = offer.resume.number if offer.resume else 0
        self.in_scratch = offer.resume.number if offer.resume else None
        """The number of the generation that the job last started from, if the manager has it."""
        self._newest: _Taken | None = None
        self._waiting: _Taken | None = None
        self._folders = (workspace.folder / f"generation-{each}" for each in count())
        self._ration = Ration(_SECONDS_BETWEEN_UPLOADS)
        self._no_more_come = asyncio.Event()
        self._sending: asyncio.Task[None] | None = None

    @property
    def is_sending(self) -> bool:
        return self._sending is not None and not self._sending.done()

    def lay_out(self, generation: Generation, room: int) -> None:
        generations.lay_out(self._workspace, generation.contents, self._transfers.fetch, room)

    async def take(self, spec: JobSpec, seconds_run: float, usage: RunUsage) -> None:
        """Raises UnfitOutput. On a full disk the job goes on, with its earlier checkpoints."""
        folder, self.in_scratch, self._newest = next(self._folders), None, None

        def pack() -> generations.Snapshot:
            reclaim(self._workspace.scratch)
            wanted = spec.checkpointing.files
            names, rest = ([], layout.Layout()) if spec.shared_folder else layout.survey(self._workspace, wanted)
            return generations.pack(self._workspace, names, rest, folder, self._transfers.hashed)

        try:
            snapshot = await unnoticed(pack)
        except OSError as failure:
            log.warning("Could not copy a checkpoint of job %s: %s", self._offer.attempt.job, failure)
            await unnoticed(partial(wipe, folder))
            return
        outdated = self._waiting
        self._newest = self._waiting = _Taken(snapshot, seconds_run, usage, spec.checkpointing.count_so_far)
        if not self.is_sending:
            self._sending = asyncio.create_task(self._send_all())
        if outdated:
            await unnoticed(partial(wipe, outdated.snapshot.folder))

    async def finish(self) -> None:
        """Returns once the newest checkpoint is sent, refused or called off."""
        self._no_more_come.set()
        if self._sending:
            await self._sending

    def call_off(self) -> None:
        self._transfers.call_off()
        self._no_more_come.set()

    async def _send_all(self) -> None:
        with suppress(CalledOff):
            while self._waiting:
                if delay := self._ration.seconds_until_turn(clock.steady()):
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._no_more_come.wait(), delay)
                taken, self._waiting = self._waiting, None
                await self._send(taken)

    async def _send(self, taken: _Taken) -> None:
        try:
            await unnoticed(partial(self._transfers.send_all, taken.snapshot.located()))
        except (Refused, OSError) as failure:
            log.warning("A checkpoint of job %s was not kept: %s", self._offer.attempt.job, failure)
        else:
            self._number = max(self._number, taken.count_so_far) + 1
            if taken is self._newest:
                self.in_scratch = self._number
            generation = Generation(self._number, taken.snapshot.contents, taken.seconds_run, FORMAT)
            self._tell(channel.Checkpointed(generation, taken.usage))
        if not self._no_more_come.is_set():
            with suppress(OSError):
                await unnoticed(partial(wipe, taken.snapshot.folder))
