"""All of an agent's starters, and what an earlier run of the agent left in scratch."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from idlepool.protocol.channel import Gang
from idlepool.protocol.grants import Grants
from idlepool.protocol.https import ManagerConnection
from idlepool.protocol.ids import AttemptId
from idlepool.workstation.sandbox import wipe
from idlepool.workstation.sandbox.interface import Sandbox
from idlepool.workstation.slots.states import Act
from idlepool.workstation.software import FOLDER_NAME
from idlepool.workstation.startd import events
from idlepool.workstation.startd.instructions import Stage
from idlepool.workstation.startd.wishes import Pace
from idlepool.workstation.starter.cache import Cache
from idlepool.workstation.starter.ledger import Ledger
from idlepool.workstation.starter.results import SavedResult
from idlepool.workstation.starter.starter import Starter
from idlepool.workstation.starter.throttle import Throttle
from idlepool.workstation.starter.transfers import Conduit, in_background
from idlepool.workstation.starter.workspace import Workspace

if TYPE_CHECKING:
    from idlepool.workstation.parallel.node import Node
    from idlepool.workstation.software.library import Library
    from idlepool.workstation.software.provision import Provision

log = logging.getLogger(__name__)

_LEAST_CLAIM_BYTES = 128 << 20
"""What a job that asked for no disk may write."""


class Starters:
    def __init__(
        self,
        sandbox: Sandbox,
        manager: Callable[[], ManagerConnection],
        tell: Callable[[events.Event], None],
        tell_from_thread: Callable[[events.Event], None],
    ) -> None:
        root = sandbox.scratch_root
        self._ledger = Ledger(root, lambda: manager().enrolment, lambda holds: tell_from_thread(events.Stocked(holds)))
        self._cache = Cache(root / "cache", self._ledger)
        self._library: Library | None = None
        self._sandbox, self._conduit, self._tell = sandbox, Conduit(manager, cache=self._cache), tell
        self._claimed_bytes: dict[AttemptId, int] = {}
        self._disk_cap_kib: int | None = None
        self._starters: dict[AttemptId, Starter] = {}
        self._wipes: set[asyncio.Task[None]] = set()
        self._past_cpu_seconds = 0.0

    def recover(self) -> None:
        """Send on the results that were never acknowledged, keep the finished software, and wipe everything else."""
        _sweep(self._cache.folder)
        if (self._sandbox.scratch_root / FOLDER_NAME).exists():
            self._open_library().recover()
        for folder in sorted(self._sandbox.scratch_root.iterdir()):
            if AttemptId.parse(folder.name) is None:
                continue
            try:
                saved = msgspec.json.decode(Workspace(folder).result_file.read_bytes(), type=SavedResult)
            except (OSError, msgspec.DecodeError):
                _sweep(folder)
                continue
            self._tell(events.Recovered(saved.offer))
            self._add(Stage(saved.offer, Grants(), 0), is_to_run=False).send_saved(saved.outcome)

    def stage(self, order: Stage) -> None:
        self._sandbox.expect_job()
        self._add(order, is_to_run=True).stage()

    @property
    def network_throttle(self) -> Throttle:
        return self._conduit.network

    def set_pace(self, pace: Pace) -> None:
        self._conduit.network.set_rate(pace.transfer)
        self._conduit.hashing.set_rate(pace.hashing)

    def set_disk_cap(self, kib: int | None) -> None:
        """The owner's, for jobs and the cache together."""
        if kib != self._disk_cap_kib:
            self._disk_cap_kib = kib
            self.review_cache()

    def review_cache(self) -> None:
        self._ledger.bound(self._disk_cap_kib and self._disk_cap_kib << 10, sum(self._claimed_bytes.values()))

    def memory_held_mib(self) -> dict[AttemptId, int]:
        return {attempt: starter.memory_held_mib() for attempt, starter in self._starters.items()}

    def direct(self, attempt: AttemptId, act: Act) -> None:
        self._starters[attempt].direct(act)

    def wipe(self, attempt: AttemptId) -> None:
        if starter := self._starters.pop(attempt, None):
            del self._claimed_bytes[attempt]
            self.review_cache()
            self._past_cpu_seconds += starter.cpu_seconds()
            task = asyncio.create_task(starter.wipe())
            self._wipes.add(task)
            task.add_done_callback(self._wiped)

    def cpu_seconds(self) -> float:
        return self._past_cpu_seconds + sum(starter.cpu_seconds() for starter in self._starters.values())

    async def finish_wiping(self, seconds: float) -> None:
        """The agent's last call."""
        await asyncio.wait([asyncio.create_task(self._close())], timeout=seconds)

    async def _close(self) -> None:
        await asyncio.wait([*self._wipes, asyncio.create_task(in_background(self._ledger.close))])
        if self._library:
            await in_background(self._library.finish_clearing)

    def _add(self, order: Stage, *, is_to_run: bool) -> Starter:
        offer = order.offer
        inputs = sum(entry.size for entry in offer.inputs.staged())
        self._claimed_bytes[offer.attempt] = max(offer.claim.disk_kib << 10 or _LEAST_CLAIM_BYTES, inputs)
        self.review_cache()
        conduit = replace(self._conduit, user=str(offer.ad.get("Owner", "")))
        software = self._provision(order, conduit) if is_to_run and offer.inputs.software else None
        node = self._node(order, offer.gang) if is_to_run and offer.gang else None
        starter = self._starters[offer.attempt] = Starter(order, self._sandbox, conduit, self._tell, software, node)
        return starter

    def _node(self, order: Stage, gang: Gang) -> "Node":
        from idlepool.workstation.parallel.node import node_for

        return node_for(order, gang, self._conduit.manager().addresses[0])

    def _provision(self, order: Stage, conduit: Conduit) -> "Provision":
        from idlepool.workstation.software.provision import Provision  # Late: an idle agent is spared its memory.

        return Provision(order, self._sandbox, conduit, self._open_library())

    def _open_library(self) -> "Library":
        from idlepool.workstation.software.library import Library

        folder = self._sandbox.scratch_root / FOLDER_NAME
        self._library = self._library or Library(folder, self._ledger, self._sandbox.level)
        return self._library

    def _wiped(self, task: asyncio.Task[None]) -> None:
        self._wipes.discard(task)
        if not task.cancelled() and task.exception():
            log.warning("Could not wipe a job's folder; the next start will try again: %s", task.exception())


def _sweep(folder: Path) -> None:
    try:
        wipe(folder)
    except OSError as failure:
        log.warning("Could not wipe %s: %s", folder, failure)
