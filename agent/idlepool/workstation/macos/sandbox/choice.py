"""Finds the best sandbox that works on this Mac."""

import asyncio
import os
import shutil
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

assert sys.platform != "win32"  # Before the imports that have the same guard.

from idlepool.errors import UserError
from idlepool.workstation.macos.sandbox.leftovers import wipe
from idlepool.workstation.macos.sandbox.seatbelt import MacSandbox, kill_orphans
from idlepool.workstation.macos.sandbox.trials import PREFIX, self_test
from idlepool.workstation.sandbox.interface import SandboxFailure

_SANDBOX_EXEC = "/usr/bin/sandbox-exec"
_OLDEST_TRIAL_SECONDS = 600


async def find_sandbox(scratch_root: Path) -> MacSandbox:
    """`full` if that passes its self-test, or else `none`."""
    if os.geteuid() == 0:
        return _refusing(scratch_root, "the agent runs as root. Start it from an ordinary account")
    if not (taskpolicy := shutil.which("taskpolicy", path="/usr/sbin:/usr/bin")):
        return _refusing(scratch_root, "this macOS has no taskpolicy, so jobs would slow the owner's programs")
    return await choose(scratch_root, _SANDBOX_EXEC, [taskpolicy, "-b"])


async def choose(scratch_root: Path, sandbox_exec: str, in_background: Sequence[str]) -> MacSandbox:
    root = _made(scratch_root)
    await asyncio.to_thread(kill_orphans, root)
    await asyncio.to_thread(_sweep_trials, root)
    try:
        await self_test(confined := MacSandbox(root, sandbox_exec, in_background))
    except SandboxFailure as failure:
        advice = f"The macOS sandbox does not hold: {failure}. Update idlepool, and run it outside any other sandbox."
    else:
        return confined
    try:
        await self_test(bare := MacSandbox(root, None, in_background))
    except SandboxFailure as failure:
        return _refusing(root, str(failure))
    bare.advice = advice
    return bare


def _sweep_trials(root: Path) -> None:
    """Those that a crash left. A young one may be another program's."""
    for path in root.glob(f"{PREFIX}*"):
        with suppress(OSError):
            if time.time() - path.lstat().st_mtime > _OLDEST_TRIAL_SECONDS:
                wipe(path)


def _refusing(scratch_root: Path, cause: str) -> MacSandbox:
    sandbox = MacSandbox(_made(scratch_root), None, ())
    sandbox.refusal, sandbox.advice = cause, f"No job can run here: {cause}."
    return sandbox


def _made(scratch_root: Path) -> Path:
    try:
        scratch_root.mkdir(mode=0o700, parents=True, exist_ok=True)
        scratch_root.chmod(0o700)
    except OSError as error:
        fix = "Make room for it, or correct its permissions."
        raise UserError(
            f"cannot make the folder for jobs' files: {error.strerror}", file=error.filename, fix=fix
        ) from error
    return scratch_root.resolve()
