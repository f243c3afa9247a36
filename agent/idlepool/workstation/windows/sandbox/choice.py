"""Finds the best sandbox that works on this machine."""

import asyncio
import sys
import time
from contextlib import suppress
from pathlib import Path

assert sys.platform == "win32"

from idlepool.errors import UserError
from idlepool.protocol.grants import Grants
from idlepool.workstation.sandbox.interface import Launch, Level, SandboxFailure
from idlepool.workstation.windows.sandbox import access, advice, native, probing
from idlepool.workstation.windows.sandbox.granting import Granting
from idlepool.workstation.windows.sandbox.job import Job
from idlepool.workstation.windows.sandbox.leftovers import wipe
from idlepool.workstation.windows.sandbox.starting import start_job

_AGE_OF_AN_ABANDONED_TRIAL_SECONDS = 600


class WindowsSandbox:
    def __init__(self, level: Level, advice: str, scratch_root: Path) -> None:
        self.level, self.advice, self.scratch_root = level, advice, scratch_root
        self._granting = Granting(level, scratch_root)

    def expect_job(self) -> None:
        """There is nothing to get ready."""

    def software_as_seen(self, path: Path) -> str:
        return str(path)

    def enforceable(self, grants: Grants) -> tuple[Grants, str]:
        return self._granting.enforceable(grants)

    async def start(self, launch: Launch) -> Job:
        starting = asyncio.create_task(asyncio.to_thread(self._start, launch))
        try:
            return await asyncio.shield(starting)
        except asyncio.CancelledError:
            starting.add_done_callback(_kill_unwanted)
            raise

    def close(self) -> None:
        """Each job holds all that it needs, so the sandbox has nothing to release."""

    def _start(self, launch: Launch) -> Job:
        self._granting.check_at_launch(launch.grants)
        return start_job(launch, self.level)


async def find_sandbox(scratch_root: Path) -> WindowsSandbox:
    """The best level that passes its self-test, or else `none`."""
    return await asyncio.to_thread(_find, scratch_root.absolute())


def _find(root: Path) -> WindowsSandbox:
    _prepare(root)
    failures: dict[Level, str] = {}
    for level in Level:
        try:
            probing.self_test(level, root, Grants())
            break
        except (SandboxFailure, OSError) as failure:
            failures[level] = str(failure)
    if level is not Level.NONE:
        probing.weed_interpreters(level, root)
    return WindowsSandbox(level, advice.explain(failures), root)


def _prepare(root: Path) -> None:
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        cause = f"cannot make the folder for jobs' files: {error.strerror}"
        raise UserError(cause, file=error.filename, fix="Make room for it, or correct its permissions.") from error
    with suppress(OSError), native.os_errors():  # A disk that keeps no permissions fails the self-test.
        access.make_private(root)
    for folder in root.glob(f"{probing.TRIAL_PREFIX}*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > _AGE_OF_AN_ABANDONED_TRIAL_SECONDS:
                wipe(folder)


def _kill_unwanted(starting: asyncio.Task[Job]) -> None:
    if not starting.cancelled() and not starting.exception():
        starting.result().kill()
