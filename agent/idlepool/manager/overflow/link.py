"""Overflow's shell: runs the errands that the core calls for, one at a time, each after what led to it is on disk."""

import asyncio
import logging
import shutil
import sqlite3
import time
from collections.abc import AsyncIterator
from pathlib import Path

from idlepool import clock
from idlepool.errors import UserError
from idlepool.manager.authority import Authority
from idlepool.manager.file_store import FileStore, OutOfStep
from idlepool.manager.hub import CannotSave, Hub
from idlepool.manager.overflow import errands, events
from idlepool.manager.overflow.core import Overflow
from idlepool.manager.overflow.envoy_process import EnvoyProcess
from idlepool.manager.overflow.errands import Answer, Failed
from idlepool.manager.overflow.fitness import Stays, fetching
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import AttemptId
from idlepool.protocol.invite import fingerprint_of
from idlepool.protocol.overflow import Rule

log = logging.getLogger(__name__)

_SENDER = "overflow"
_SECONDS_TO_ANSWER = 120
_SLOWEST_BYTES_A_SECOND = 100_000
_LONGEST_ERRAND_SECONDS = 86400
_LONGEST_PAUSE_SECONDS = 30
_SECONDS_OF_TRANSFERS = 5
"""After which no more are begun until the schedd has been asked for its list again."""
_SPARE_BYTES = 256 << 20
_COPIES_OF_A_RESULT = 3
"""The archive, its pieces, and the store's."""
_PIECE_BYTES = 1 << 19

_Task = errands.List | errands.Remove | errands.Submit | errands.Spool | errands.Fetch


class RemoteLink:
    def __init__(self, hub: Hub, files: FileStore, authority: Authority) -> None:
        self._hub, self._files = hub, files
        self._pool_tag = fingerprint_of(authority.certificate_pem).hex()[:16]
        self._envoy = EnvoyProcess(files.folder / "overflow")
        self._listed_at = self._busy_at = clock.steady()
        self._removed: list[int] = []

    @property
    def _overflow(self) -> Overflow:
        """Never kept: a failed commit replaces the core."""
        return self._hub.core.overflow

    async def run(self) -> None:
        try:
            while True:
                try:
                    if setting := self._overflow.setting:
                        await self.take_turn(setting.rule)
                    else:
                        await self._envoy.close()
                except CannotSave:
                    pass  # The hub has said so, and the next list sets all right.
                except Exception:
                    log.exception("A round of overflow failed, and will be tried again.")
                    await asyncio.sleep(_LONGEST_PAUSE_SECONDS)
                await asyncio.sleep(1)
        finally:
            await self._envoy.close()

    async def take_turn(self, rule: Rule) -> None:
        if self._is_time_to_list():
            await self._list(rule)
        if not self._overflow.link.is_up:
            return
        until = clock.steady() + _SECONDS_OF_TRANSFERS
        for attempt in self._overflow.to_fetch(clock.now()):
            if clock.steady() < until:
                await self._fetch(rule, attempt)
        until = clock.steady() + _SECONDS_OF_TRANSFERS
        while clock.steady() < until and await self._forward(rule):
            pass

    def _is_time_to_list(self) -> bool:
        """Soon after anything has happened, and less and less often while nothing does."""
        overflow, pause = self._overflow, min((self._listed_at - self._busy_at) / 4, _LONGEST_PAUSE_SECONDS)
        has_more_to_remove = bool(overflow.link.is_up and set(overflow.to_remove()).difference(self._removed))
        return overflow.link.is_up is None or has_more_to_remove or clock.steady() >= self._listed_at + pause

    async def _list(self, rule: Rule) -> None:
        answer, was_up = await self._ask(rule, errands.List()), self._overflow.link.is_up
        self._listed_at = clock.steady()
        if isinstance(answer, errands.Listing):
            self._tell(events.Listed(rule.schedd, answer.jobs, answer.is_confined))
        else:
            self._tell(events.Unreachable(rule.schedd, _as_failure(answer).reason))
        link = self._overflow.link
        if link.is_up != was_up:
            self._busy_at = clock.steady()
            log.info("The link to %s is %s", rule.schedd, "up" if link.is_up else f"down: {link.trouble}")
        if link.is_up:
            earlier, self._removed = self._removed, self._overflow.to_remove()
            if self._removed != earlier:
                self._busy_at = clock.steady()
            if self._removed:
                answer = await self._ask(rule, errands.Remove(self._removed))
                if isinstance(answer, Failed) and self._removed != earlier:
                    log.warning("Jobs at %s could not be removed yet: %s", rule.schedd, answer.reason)

    async def _forward(self, rule: Rule) -> bool:
        self._tell(events.ReadyToForward(rule.schedd))
        if not ((attempt := self._overflow.to_submit()) and (found := self._overflow.current(attempt))):
            return False
        self._busy_at = clock.steady()
        try:
            shipment = self._overflow.shipment(found[0], clock.now())
            stored, owner = list(shipment.inputs.staged()), self._overflow.queue.cluster_of(found[0]).record.owner
            paths = {entry.sha256: str(self._files.as_file(owner, entry.sha256).absolute()) for entry in stored}
        except (Stays, OSError) as stays:
            self._tell(events.SubmitEnded(rule.schedd, attempt, Failed(str(stays))))
            return False
        size = sum(entry.size for entry in stored)
        answer = await self._ask(rule, errands.Submit(str(attempt), shipment, paths), size // 100)
        if not isinstance(answer, errands.Submitted | errands.Unfit):
            answer = _as_failure(answer)
        self._tell(events.SubmitEnded(rule.schedd, attempt, answer))
        if not (isinstance(answer, errands.Submitted) and self._overflow.may_run(attempt, answer.cluster)):
            return False
        if isinstance(sent := await self._ask(rule, errands.Spool(), size), Failed):
            self._tell(events.SpoolFailed(rule.schedd, attempt, sent.reason))
        self._busy_at = clock.steady()
        return not isinstance(sent, Failed)

    async def _fetch(self, rule: Rule, attempt: AttemptId) -> None:
        overflow = self._overflow
        if not (overflow.link.is_up and (found := overflow.current(attempt)) and attempt in overflow.sightings):
            return
        (job, run), seen = found, overflow.sightings[attempt].job
        cluster = overflow.queue.cluster_of(job)
        try:
            task = fetching(cluster, job, seen, time.time())
            answer = await self._ask(rule, task, int(max(seen.disk_kib, run.claim.disk_kib)) << 10)
            if isinstance(answer, errands.Fetched | errands.Unfit):
                await self._store(cluster.record.owner, attempt, answer.outputs)
        except (OSError, sqlite3.Error, UserError, OutOfStep, ValueError) as failure:
            answer = Failed(f"the manager could not store it: {failure}")
        if not isinstance(answer, errands.Fetched | errands.Unfit | errands.Unstarted):
            answer = _as_failure(answer)
        self._tell(events.FetchEnded(rule.schedd, attempt, answer))

    async def _store(self, owner: str, attempt: AttemptId, outputs: Outputs) -> None:
        """The store checks each against its hash, as it does a workstation's."""
        for entry in {each.sha256: each for each in outputs.stored()}.values():
            self._files.unreported.setdefault(attempt.job, set()).add(entry.sha256)
            pieces = _pieces_of(self._envoy.folder / errands.PIECES / entry.sha256)
            await self._files.receive(owner, _SENDER, entry, 0, pieces, time.time)

    async def _ask(self, rule: Rule, task: _Task, size: int = 0) -> Answer:
        seconds = min(_SECONDS_TO_ANSWER + size // _SLOWEST_BYTES_A_SECOND, _LONGEST_ERRAND_SECONDS)
        room = max(shutil.disk_usage(self._files.folder).free - _SPARE_BYTES, 0) // _COPIES_OF_A_RESULT
        return await self._envoy.ask(errands.Errand(rule.collector, rule.schedd, self._pool_tag, seconds, room, task))

    def _tell(self, event: events.OverflowEvent) -> None:
        self._hub.handle(event)
        self._hub.commit()


def _as_failure(answer: Answer) -> Failed:
    return answer if isinstance(answer, Failed) else Failed("the answer makes no sense")


async def _pieces_of(path: Path) -> AsyncIterator[bytes]:
    with path.open("rb") as file:
        while piece := await asyncio.to_thread(file.read, _PIECE_BYTES):
            yield piece
