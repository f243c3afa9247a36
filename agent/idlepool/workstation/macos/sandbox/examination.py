"""For `idlepool doctor`: tries each limit on a small, real job."""

import asyncio
import subprocess
import sys
from collections.abc import Awaitable
from pathlib import Path
from typing import Any

assert sys.platform != "win32"  # Before the imports that have the same guard.

from idlepool.errors import UserError
from idlepool.protocol.grants import Grants
from idlepool.workstation.findings import Finding, Verdict
from idlepool.workstation.macos.sandbox.choice import find_sandbox
from idlepool.workstation.macos.sandbox.seatbelt import MacSandbox
from idlepool.workstation.sandbox.interface import Level, SandboxFailure

_PATIENCE_SECONDS = 15
_BACKGROUND_PRIORITY = 4  # MAXPRI_THROTTLE. An ordinary program has 31.
_GREEDY: dict[str, tuple[str, dict[str, Any]]] = {
    "memory": ("dd if=/dev/urandom bs=33554432 count=1 | sleep 20", {"memory_mib": 16}),
    "disk": ("dd if=/dev/urandom of=file bs=1048576 count=4; sleep 20", {"disk_kib": 1024}),
    "processes": ("for each in 1 2 3 4 5 6 7 8; do sleep 20 & done; wait", {"processes": 4}),
}


async def examine(scratch_root: Path, grants: Grants) -> list[Finding]:
    try:
        sandbox = await find_sandbox(scratch_root)
    except UserError as error:
        return [Finding("Sandbox", Verdict.FAILS, str(error))]
    if sandbox.level is Level.FULL:
        sentence = "The level is `full`. A test job could reach no outside file, program, network, screen or clipboard."
        level = Finding("Sandbox", Verdict.HOLDS, sentence)
    else:
        level = Finding("Sandbox", Verdict.FAILS, "The level is `none`.", sandbox.advice)
    if sandbox.refusal:
        return [level]
    return [
        level,
        *await examine_control(sandbox),
        await _judged("Priority", _priority(sandbox)),
        await _grants(sandbox, grants),
    ]


async def examine_control(sandbox: MacSandbox) -> list[Finding]:
    trials = {f"Limit on {resource}": _limit(sandbox, resource) for resource in _GREEDY} | {"Freeze": _freeze(sandbox)}
    return await asyncio.gather(*(_judged(topic, trial) for topic, trial in trials.items()))


async def _judged(topic: str, trial: Awaitable[str]) -> Finding:
    try:
        return Finding(topic, Verdict.HOLDS, await asyncio.wait_for(trial, _PATIENCE_SECONDS))
    except (SandboxFailure, OSError) as failure:
        fix = "Run this again when the Mac is less busy. If it still fails, pause the agent and report it."
        return Finding(topic, Verdict.FAILS, f"The trial failed: {str(failure) or 'it had no result in time'}.", fix)


async def _limit(sandbox: MacSandbox, resource: str) -> str:
    script, allowance = _GREEDY[resource]
    async with sandbox.trial(script, **allowance) as trial:
        excess = (await trial.job.wait()).excess
    if not excess or excess.resource != resource:
        raise SandboxFailure("a test job was not stopped for going over its allowance")
    unit = " KiB" * (resource != "processes")
    return f"A test job that was allowed {excess.allowed:,}{unit} was stopped at {excess.used:,}."


async def _freeze(sandbox: MacSandbox) -> str:
    async with sandbox.trial("(while :; do echo tick; sleep 0.02; done) & wait") as trial:
        await trial.lines_before("tick")
        trial.job.freeze()
        await asyncio.sleep(0.1)
        written = trial.output.read_bytes()
        await asyncio.sleep(0.3)
        if trial.output.read_bytes() != written:
            raise SandboxFailure("a frozen test job went on running")
        trial.job.thaw()
        while trial.output.read_bytes() == written:
            await asyncio.sleep(0.02)
    return "A test job stood still while frozen, and then went on."


async def _priority(sandbox: MacSandbox) -> str:
    async with sandbox.trial("echo on; exec sleep 20", idle=True) as trial:
        await trial.lines_before("on")
        command = ["/bin/ps", "-o", "pri=", "-p", str(trial.job.first)]
        said = (await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)).stdout.strip()
    if not said.isdecimal() or int(said) > _BACKGROUND_PRIORITY:
        raise SandboxFailure(f"a test job ran at priority {said or 'unknown'}, not in the background")
    return "A test job ran at background priority."


async def _grants(sandbox: MacSandbox, grants: Grants) -> Finding:
    if not any(grants):
        return Finding("Grants", Verdict.ABSENT, "The policy gives jobs neither the network nor any folder.")
    if reasons := (await asyncio.to_thread(sandbox.enforceable, grants))[1]:
        return Finding("Grants", Verdict.WEAK, reasons, "Mend that, or take the grant out of the policy.")
    return Finding("Grants", Verdict.HOLDS, "A test job could use each grant, and nothing more.")
