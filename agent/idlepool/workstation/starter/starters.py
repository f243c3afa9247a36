"""All of an agent's starters, and what an earlier run of the agent left in scratch."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import msgspec

from idlepool.protocol.grants import Grants
from idlepool.protocol.https import ManagerConnection
from idlepool.protocol.ids import AttemptId
from idlepool.workstation.sandbox import wipe
from idlepool.workstation.sandbox.interface import Sandbox
from idlepool.workstation.slots.states import Act
from idlepool.workstation.startd import events
from idlepool.workstation.startd.instructions import Stage
from idlepool.workstation.startd.wishes import Pace
from idlepool.workstation.starter.cache import Cache
from idlepool.workstation.starter.results import SavedResult
from idlepool.workstation.starter.starter import Starter
from idlepool.workstation.starter.throttle import Throttle
from idlepool.workstation.starter.transfers import Conduit, in_background
from idlepool.workstation.starter.workspace import Workspace

log = logging.getLogger(__name__)

_LEAST_CLAIM_BYTES = 128 << 20
"""What a job that asked for no disk may write."""


class Starters:
    def __init__(
        self, sandbox: Sandbox, manager: Callable[[], ManagerConnection], tell: Callable[[events.Event], None]
    ) -> None:
        self._cache = Cache(sandbox.scratch_root / "cache", lambda: manager().enrolment)
        self._sandbox, self._conduit, self._tell = sandbox, Conduit(manager, cache=self._cache), tell
        self._claimed_bytes: dict[AttemptId, int] = {}
        self._disk_cap_kib: int | None = None
        self._starters: dict[AttemptId, Starter] = {}
        self._wipes: set[asyncio.Task[None]] = set()
        self._past_cpu_seconds = 0.0

    def recover(self) -> None:
        """Send on the results that were never acknowledged, and wipe everything else."""
        _sweep(self._cache.folder)
        for folder in sorted(self._sandbox.scratch_root.iterdir()):
            if AttemptId.parse(folder.name) is None:
                continue
            try:
                saved = msgspec.json.decode(Workspace(folder).result_file.read_bytes(), type=SavedResult)
            except (OSError, msgspec.DecodeError):
                _sweep(folder)
                continue
            self._tell(events.Recovered(saved.offer))
            self._add(Stage(saved.offer, Grants(), 0)).send_saved(saved.outcome)

    def stage(self, order: Stage) -> None:
        self._add(order).stage()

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
            self._bound_cache()

    def memory_held_mib(self) -> dict[AttemptId, int]:
        return {attempt: starter.memory_held_mib() for attempt, starter in self._starters.items()}

    def direct(self, attempt: AttemptId, act: Act) -> None:
        self._starters[attempt].direct(act)

    def wipe(self, attempt: AttemptId) -> None:
        if starter := self._starters.pop(attempt, None):
            del self._claimed_bytes[attempt]
            self._bound_cache()
            self._past_cpu_seconds += starter.cpu_seconds()
            task = asyncio.create_task(starter.wipe())
            self._wipes.add(task)
            task.add_done_callback(self._wiped)

    def cpu_seconds(self) -> float:
        return self._past_cpu_seconds + sum(starter.cpu_seconds() for starter in self._starters.values())

    async def finish_wiping(self, seconds: float) -> None:
        """The agent's last call."""
        await asyncio.wait([*self._wipes, asyncio.create_task(in_background(self._cache.close))], timeout=seconds)

    def _add(self, order: Stage) -> Starter:
        offer = order.offer
        inputs = sum(entry.size for entry in offer.inputs.staged())
        self._claimed_bytes[offer.attempt] = max(offer.claim.disk_kib << 10 or _LEAST_CLAIM_BYTES, inputs)
        self._bound_cache()
        conduit = replace(self._conduit, user=str(offer.ad.get("Owner", "")))
        starter = self._starters[offer.attempt] = Starter(order, self._sandbox, conduit, self._tell)
        return starter

    def _bound_cache(self) -> None:
        self._cache.bound(self._disk_cap_kib and self._disk_cap_kib << 10, sum(self._claimed_bytes.values()))

    def _wiped(self, task: asyncio.Task[None]) -> None:
        self._wipes.discard(task)
        if not task.cancelled() and task.exception():
            log.warning("Could not wipe a job's folder; the next start will try again: %s", task.exception())


def _sweep(folder: Path) -> None:
    try:
        wipe(folder)
    except OSError as failure:
        log.warning("Could not wipe %s: %s", folder, failure)
