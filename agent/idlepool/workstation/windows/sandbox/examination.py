"""For `idlepool doctor`: tries each limit and each confinement on a small, real job."""

import asyncio
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

assert sys.platform == "win32"

import psutil

from idlepool.errors import UserError
from idlepool.protocol.grants import Grants
from idlepool.workstation.findings import Finding, Verdict
from idlepool.workstation.sandbox.interface import Level, SandboxFailure
from idlepool.workstation.windows.sandbox import installed
from idlepool.workstation.windows.sandbox.choice import WindowsSandbox, find_sandbox
from idlepool.workstation.windows.sandbox.probing import end_of, running, trial_folder

_SPIN = ":spin\ngoto spin\n"
_KILOBYTE = "x" * 1024
_GREEDY = {
    "memory": (f"for /l %%n in (1,1,600) do set filler%%n={_KILOBYTE * 2}\n", {"memory_mib": 1}),
    "disk": (f"for /l %%n in (1,1,100) do echo {_KILOBYTE}>> file\n", {"disk_kib": 64}),
    "processes": ("set /a depth+=1\nif %depth% lss 24 cmd /d /c probe.bat\n", {"processes": 16}),
}
_TICKING = "@echo off\n:tick\necho tick\ngoto tick\n"
_PATIENCE_SECONDS, _STILL_SECONDS = 8, 0.2
_TRY_AGAIN = "Run this again when the machine is less busy. If it still fails, pause the agent and report it."
_CONFINEMENT = {
    Level.FULL: (Verdict.HOLDS, "A test job could not read or write outside its folder, nor open a connection."),
    Level.REDUCED: (Verdict.WEAK, "A test job could not read or write outside its folder. The network is open to it."),
    Level.NONE: (Verdict.FAILS, "Nothing keeps a job from the files and programs of the agent's account."),
}

Outcome = tuple[Verdict, str, str]


async def examine(scratch_root: Path, grants: Grants) -> list[Finding]:
    was_there = scratch_root.exists()
    try:
        sandbox = await find_sandbox(scratch_root)
    except UserError as error:
        return [Finding("Sandbox", Verdict.FAILS, str(error))]
    trials = {f"Limit on {resource}": partial(_limit, sandbox, resource) for resource in _GREEDY}
    trials |= {"Freeze": partial(_freeze, sandbox), "Priority": partial(_priority, sandbox)}
    trials |= {"Grants": partial(_grants, sandbox, grants), "Interpreters": partial(_interpreters)}
    findings = [await asyncio.to_thread(_finding, topic, trial) for topic, trial in trials.items()]
    if not was_there:
        with suppress(OSError):
            scratch_root.rmdir()
    verdict, sentence = _CONFINEMENT[sandbox.level]
    return [Finding("Sandbox", verdict, f"The level is `{sandbox.level}`. {sentence}", sandbox.advice), *findings]


def _finding(topic: str, trial: Callable[[], Outcome]) -> Finding:
    try:
        return Finding(topic, *trial())
    except (SandboxFailure, OSError, psutil.Error) as failure:
        return Finding(topic, Verdict.FAILS, f"The trial had no result: {failure}.", _TRY_AGAIN)


def _limit(sandbox: WindowsSandbox, resource: str) -> Outcome:
    script, allowance = _GREEDY[resource]
    with (
        trial_folder(sandbox.scratch_root) as folder,
        running(sandbox.level, folder, f"@echo off\n{script}{_SPIN}", ["./probe.bat"], idle=False, **allowance) as job,
    ):
        excess = end_of(job).excess
    if not excess or excess.resource != resource:
        return Verdict.FAILS, "A test job went over its allowance and was not stopped for it.", _TRY_AGAIN
    return Verdict.HOLDS, "A test job that went over its allowance was stopped.", ""


def _freeze(sandbox: WindowsSandbox) -> Outcome:
    with trial_folder(sandbox.scratch_root) as folder, running(sandbox.level, folder, _TICKING) as job:
        output = folder / "output"
        _until_it_grows(output, beyond=0)
        job.freeze()
        time.sleep(_STILL_SECONDS)
        size = output.stat().st_size
        time.sleep(_STILL_SECONDS)
        if output.stat().st_size != size:
            return Verdict.FAILS, "A frozen test job kept running.", _TRY_AGAIN
        job.thaw()
        _until_it_grows(output, beyond=size)
    return Verdict.HOLDS, "A test job stood still while frozen, and went on when thawed.", ""


def _until_it_grows(output: Path, beyond: int) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while output.stat().st_size <= beyond:
        if time.monotonic() > deadline:
            raise SandboxFailure("a test job that should be running printed nothing")
        time.sleep(0.02)


def _priority(sandbox: WindowsSandbox) -> Outcome:
    with trial_folder(sandbox.scratch_root) as folder, running(sandbox.level, folder, _TICKING, idle=True) as job:
        first = psutil.Process(job.tree.pids()[0])
        if first.nice() != psutil.IDLE_PRIORITY_CLASS:
            return Verdict.FAILS, "A test job did not get idle priority.", _TRY_AGAIN
        with suppress(OSError, psutil.Error):
            disk: object = first.ionice()
            if disk == psutil.IOPRIO_VERYLOW:
                return Verdict.HOLDS, "Windows reports idle priority for a test job, on the processor and the disk.", ""
    return Verdict.WEAK, "Windows reports idle priority for a test job on the processor, but not on the disk.", ""


def _grants(sandbox: WindowsSandbox, grants: Grants) -> Outcome:
    if not any(grants):
        return Verdict.ABSENT, "The policy grants jobs neither the network nor any folder.", ""
    if refusals := sandbox.enforceable(grants)[1]:
        return Verdict.WEAK, "Not all that the policy grants can be given.", refusals
    return Verdict.HOLDS, "Each grant passed its trial.", ""


def _interpreters() -> Outcome:
    found = installed.interpreters()
    sentence = f"Scripts can use {', '.join(['cmd', *found])}."
    if broken := sorted(str(each) for each in installed.unusable if each.stem not in found):
        fix = "Install them for all users, under Program Files, then restart the agent."
        return Verdict.WEAK, f"{sentence} These do not run in the sandbox: {', '.join(broken)}.", fix
    return Verdict.HOLDS, sentence, ""
