"""Finds the best sandbox that works on this machine."""

import os
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

assert sys.platform == "linux"

from idlepool.errors import UserError
from idlepool.workstation.sandbox import advice, cgroups, seccomp
from idlepool.workstation.sandbox.bubblewrap import Namespaces
from idlepool.workstation.sandbox.enclosure import Enclosure
from idlepool.workstation.sandbox.interface import Level, SandboxFailure
from idlepool.workstation.sandbox.kept import Kept, Landlocked
from idlepool.workstation.sandbox.launcher import landlock
from idlepool.workstation.sandbox.linux import LinuxSandbox
from idlepool.workstation.sandbox.scope import Scope
from idlepool.workstation.sandbox.scratch import ScratchRoot
from idlepool.workstation.sandbox.self_test import self_test


def reduced_sandbox_is_possible() -> bool:
    return landlock.version() > 0 and seccomp.library() is not None


async def find_sandbox(scratch_root: Path) -> LinuxSandbox:
    """The best level that passes its self-test, or else `none`. It may keep scratch elsewhere than was asked."""
    try:
        root = ScratchRoot(scratch_root)
    except OSError as error:
        cause = f"cannot make the folder for jobs' files: {error.strerror}"
        raise UserError(cause, file=error.filename, fix="Make room for it, or correct its permissions.") from error
    root.sweep_trials()
    scope = await Scope.open()
    cgroup_parent = scope.path if scope else cgroups.find_parent()
    failures: dict[Level, str] = {}
    sandbox = LinuxSandbox(Level.NONE, Kept, root, cgroup_parent)
    for level in Level:
        try:
            candidate = LinuxSandbox(level, enclosure_for(level), root, cgroup_parent)
            await self_test(candidate)
        except (SandboxFailure, OSError) as failure:
            failures[level] = str(failure)
        else:
            sandbox = candidate
            break
    sandbox.scope = scope
    sandbox.advice = " ".join(_explain(sandbox.level, failures))
    return sandbox


def enclosure_for(level: Level) -> Callable[[], Enclosure]:
    match level:
        case Level.FULL:
            if not (program := shutil.which("bwrap")):
                raise SandboxFailure(advice.NO_BUBBLEWRAP)
            return partial(Namespaces, os.path.abspath(program), seccomp.full_filter())
        case Level.REDUCED:
            if not (version := landlock.version()):
                raise SandboxFailure("this kernel has no Landlock")
            return partial(Landlocked, version, seccomp.reduced_filter(version))
        case Level.NONE:
            return Kept


def _explain(level: Level, failures: dict[Level, str]) -> list[str]:
    if Level.NONE in failures:
        return [f"No job can run here: {failures[Level.NONE]}."]
    sentences = [advice.how_to_get_full(failures[Level.FULL])] if failures else []
    if level is Level.NONE:
        sentences.append(f"The reduced sandbox does not work either: {failures[Level.REDUCED]}.")
    if level is Level.REDUCED and landlock.version() < landlock.GUARDS_SIGNALS_SINCE:
        sentences.append("Before Linux 6.12 the reduced sandbox lets a job signal other programs of its account.")
    return sentences
