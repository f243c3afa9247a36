"""What the agent follows on other threads, so that freezing a job never waits: its disk and the machine's state."""

import asyncio
import dataclasses
import itertools
import logging
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from idlepool.errors import UserError
from idlepool.protocol.grants import Grants
from idlepool.protocol.ids import AttemptId
from idlepool.workstation import hardware
from idlepool.workstation.conditions.reading import Conditions
from idlepool.workstation.sandbox.interface import Sandbox
from idlepool.workstation.slots.policy_file import load_policy
from idlepool.workstation.startd import events

log = logging.getLogger(__name__)

_LOOK_SECONDS = 1.0
_SETTLE_SECONDS = 0.2
_LOOKS_PER_MEASUREMENT = 60
_FIRST_SURVEY_SECONDS = 2
_FIRST_GRANTS_SECONDS = 20

Signature = dict[Path, tuple[int, int, int] | None]


class PolicyWatcher:
    def __init__(self, path: Path, *, optional: bool) -> None:
        self.path = path
        self.grants = Grants()
        """Those of the last good policy."""
        self._optional = optional
        self._seen: Signature = {path: None}

    def load(self) -> events.PolicyLoaded | events.PolicyBroken:
        self._seen = self.signature()
        try:
            policy = load_policy(None if self._optional and not self.path.exists() else self.path)
        except UserError as mistake:
            if mistake.file and Path(mistake.file) not in self._seen:
                self._seen[Path(mistake.file)] = _details(Path(mistake.file))
            return events.PolicyBroken(str(mistake).rstrip(".") + ".")
        self._seen = {path: self._seen.get(path) or _details(path) for path in policy.sources} | {
            self.path: self._seen[self.path]
        }
        self.grants = policy.settings.grants
        for warning in policy.warnings:
            log.warning("%s", warning)
        return events.PolicyLoaded(policy)

    def signature(self) -> Signature:
        return {path: _details(path) for path in self._seen}

    def has_settled_change(self, stop: threading.Event) -> bool:
        """Editors save in several steps, and the file between two of them is not the owner's wish."""
        signature = self.signature()
        return signature != self._seen and not stop.wait(_SETTLE_SECONDS) and signature == self.signature()


def _details(path: Path) -> tuple[int, int, int] | None:
    try:
        details = path.stat()
    except OSError:
        return None
    # On Windows, ctime is when the file was made.
    return details.st_ino, details.st_size, details.st_mtime_ns if sys.platform == "win32" else details.st_ctime_ns


def watch(policy: PolicyWatcher, sandbox: Sandbox, tell: Callable[[events.Event], None], stop: threading.Event) -> None:
    for look in itertools.count():
        if has_changed := policy.has_settled_change(stop):
            log.info("Reading %s again", policy.path)
            tell(policy.load())
        # A granted folder can come and go with a network mount.
        if has_changed or look % _LOOKS_PER_MEASUREMENT == 0:
            tell(events.Granted(*sandbox.enforceable(policy.grants)))
            with suppress(OSError):
                tell(events.Measured(hardware.measure(sandbox.scratch_root)))
        if stop.wait(_LOOK_SECONDS):
            return


class Surveyor:
    """Turns what the threads have seen into the startd's events. It is used only on the loop."""

    def __init__(
        self,
        tell: Callable[[events.Event], None],
        is_manager_local: Callable[[], bool],
        memory_held_mib: Callable[[], dict[AttemptId, int]],
    ) -> None:
        self._tell, self._is_manager_local, self._memory_held_mib = tell, is_manager_local, memory_held_mib
        self._conditions: Conditions | None = None
        self._surveyed, self._granted = asyncio.Event(), asyncio.Event()

    def hear_of_conditions(self, conditions: Conditions) -> None:
        self._conditions = conditions
        # What goes to a manager on this very machine costs nothing.
        metered = conditions.metered and not self._is_manager_local()
        self._tell(events.Surveyed(dataclasses.replace(conditions, metered=metered), self._memory_held_mib()))
        self._surveyed.set()

    def hear_of_disk(self, event: events.Event) -> None:
        self._tell(event)
        if isinstance(event, events.Granted):
            self._granted.set()
        if isinstance(event, events.PolicyLoaded) and self._conditions:
            self.hear_of_conditions(self._conditions)  # The owner may have raised their reserve of memory.

    async def first_survey(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._surveyed.wait(), _FIRST_SURVEY_SECONDS)

    async def first_grants(self) -> None:
        """Not for ever, since a granted folder may be on a mount that hangs."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._granted.wait(), _FIRST_GRANTS_SECONDS)
