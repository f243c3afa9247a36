"""All of an agent's starters, and what an earlier run of the agent left in scratch."""

import asyncio
import logging
from collections.abc import Callable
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
from idlepool.workstation.starter.starter import SavedResult, Starter
from idlepool.workstation.starter.transfers import Conduit
from idlepool.workstation.starter.workspace import Workspace

log = logging.getLogger(__name__)


class Starters:
    def __init__(
        self, sandbox: Sandbox, manager: Callable[[], ManagerConnection], tell: Callable[[events.Event], None]
    ) -> None:
        self._sandbox, self._conduit, self._tell = sandbox, Conduit(manager), tell
        self._starters: dict[AttemptId, Starter] = {}
        self._wipes: set[asyncio.Task[None]] = set()
        self._past_cpu_seconds = 0.0

    def recover(self) -> None:
        """Send on the results that were never acknowledged, and wipe everything else."""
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

    def set_pace(self, pace: Pace) -> None:
        self._conduit.network.set_rate(pace.transfer)
        self._conduit.hashing.set_rate(pace.hashing)

    def memory_held_mib(self) -> dict[AttemptId, int]:
        return {attempt: starter.memory_held_mib() for attempt, starter in self._starters.items()}

    def direct(self, attempt: AttemptId, act: Act) -> None:
        self._starters[attempt].direct(act)

    def wipe(self, attempt: AttemptId) -> None:
        if starter := self._starters.pop(attempt, None):
            self._past_cpu_seconds += starter.cpu_seconds()
            task = asyncio.create_task(starter.wipe())
            self._wipes.add(task)
            task.add_done_callback(self._wiped)

    def cpu_seconds(self) -> float:
        return self._past_cpu_seconds + sum(starter.cpu_seconds() for starter in self._starters.values())

    async def finish_wiping(self, seconds: float) -> None:
        if self._wipes:
            await asyncio.wait(self._wipes, timeout=seconds)

    def _add(self, order: Stage) -> Starter:
        starter = self._starters[order.offer.attempt] = Starter(order, self._sandbox, self._conduit, self._tell)
        return starter

    def _wiped(self, task: asyncio.Task[None]) -> None:
        self._wipes.discard(task)
        if not task.cancelled() and task.exception():
            log.warning("Could not wipe a job's folder; the next start will try again: %s", task.exception())


def _sweep(folder: Path) -> None:
    try:
        wipe(folder)
    except OSError as failure:
        log.warning("Could not wipe %s: %s", folder, failure)
