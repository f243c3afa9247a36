"""For `idlepool doctor`: tries each limit and each confinement on a small, real job."""

import asyncio
import os
import socket
import sys
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from pathlib import Path

assert sys.platform == "linux"

from idlepool.errors import UserError
from idlepool.protocol.grants import Grants
from idlepool.workstation.findings import Finding, Verdict
from idlepool.workstation.sandbox import cgroups, priority
from idlepool.workstation.sandbox.choice import find_sandbox
from idlepool.workstation.sandbox.grant_trials import Feat, attempt
from idlepool.workstation.sandbox.interface import Launch, Level, SandboxFailure
from idlepool.workstation.sandbox.job import Job
from idlepool.workstation.sandbox.launcher.process_tree import Process
from idlepool.workstation.sandbox.linux import LinuxSandbox

_PATIENCE_SECONDS = 8
_GREEDY = {
    "memory": "dd if=/dev/zero bs=32M count=1 | sleep 20",
    "disk": "head -c 4194304 /dev/zero > file; sleep 20",
    "processes": "for each in 1 2 3 4 5 6 7 8 9 10 11 12; do sleep 20 & done; wait",
}
_TICKING = "i=0; while [ $((i += 1)) -lt 1000 ]; do echo; sleep 0.02; done"
_MOST_SHARE = 0.1
_GET_FULL = "Get the full sandbox."
_TRY_AGAIN = "Run this again when the machine is less busy. If it still fails, pause the agent and report it."
_GET_SCOPE = "Start the agent as a systemd user service, or give its unit `CPUWeight=idle` and `IOWeight=1`."

Outcome = tuple[Verdict, str, str]


async def examine(scratch_root: Path, grants: Grants) -> list[Finding]:
    try:
        sandbox = await find_sandbox(scratch_root)
    except UserError as error:
        return [Finding("Sandbox", Verdict.FAILS, str(error))]
    try:
        trials = {f"Limit on {resource}": _limit(sandbox, resource) for resource in _GREEDY}
        trials |= {"Freeze": _freeze(sandbox), "Confinement": _confinement(sandbox), "Grants": _grants(sandbox, grants)}
        findings = await asyncio.gather(*(_bounded(topic, trial) for topic, trial in trials.items()))
        return [_level(sandbox), *findings, await _bounded("Priority", _priority(sandbox))]
    finally:
        if not sandbox.root.was_there:
            sandbox.close()
        elif sandbox.scope:  # A running agent may be using the folder.
            sandbox.scope.close()


async def _bounded(topic: str, trial: Awaitable[Outcome]) -> Finding:
    try:
        return Finding(topic, *await asyncio.wait_for(trial, _PATIENCE_SECONDS))
    except TimeoutError:
        return Finding(topic, Verdict.FAILS, f"The trial had no result in {_PATIENCE_SECONDS} seconds.", _TRY_AGAIN)
    except (SandboxFailure, OSError) as failure:
        return Finding(topic, Verdict.FAILS, f"A test job could not run: {failure}.", _TRY_AGAIN)


def _level(sandbox: LinuxSandbox) -> Finding:
    verdict = {Level.FULL: Verdict.HOLDS, Level.REDUCED: Verdict.WEAK, Level.NONE: Verdict.FAILS}[sandbox.level]
    return Finding("Sandbox", verdict, f"The level is `{sandbox.level}`.", sandbox.advice)


@asynccontextmanager
async def _running(sandbox: LinuxSandbox, script: str, *, idle: bool = False) -> AsyncIterator[tuple[Job, Path]]:
    with sandbox.root.trial_folder() as folder:
        (folder / "work").mkdir()
        output, argv = folder / "output", ["/bin/sh", "-c", script]
        launch = Launch(folder / "work", argv, {}, None, output, output, 1, memory_mib=16, disk_kib=1024, processes=8)
        job = await sandbox.start(launch, idle=idle)
        try:
            yield job, output
        finally:
            job.kill()
            await job.wait()


async def _until_it_grows(output: Path, beyond: int = 0) -> None:
    while output.stat().st_size <= beyond:
        await asyncio.sleep(0.02)


async def _limit(sandbox: LinuxSandbox, resource: str) -> Outcome:
    async with _running(sandbox, _GREEDY[resource]) as (job, _):
        excess = (await job.wait()).excess
    if not excess or excess.resource != resource:
        return Verdict.FAILS, "A test job went over its allowance and was not stopped for it.", _TRY_AGAIN
    unit = "" if resource == "processes" else " KiB"
    return Verdict.HOLDS, f"A test job that was allowed {excess.allowed:,}{unit} was stopped at {excess.used:,}.", ""


async def _freeze(sandbox: LinuxSandbox) -> Outcome:
    async with _running(sandbox, f"({_TICKING}) & wait") as (job, output):
        await _until_it_grows(output)
        job.freeze()
        await asyncio.sleep(0.1)
        when_frozen = output.stat().st_size
        await asyncio.sleep(0.3)
        if output.stat().st_size > when_frozen:
            return Verdict.FAILS, "A frozen test job went on running.", _TRY_AGAIN
        job.thaw()
        await _until_it_grows(output, when_frozen)
    means = "a cgroup" if sandbox.cgroup_parent else "signals; a job that wakes itself is killed"
    return Verdict.HOLDS, f"A test job stood still while frozen, and then went on. It is frozen by {means}.", ""


async def _confinement(sandbox: LinuxSandbox) -> Outcome:
    with (
        sandbox.root.trial_folder() as outside,
        socket.create_server(("127.0.0.1", 0)) as network,
        socket.create_server("", family=socket.AF_UNIX) as abstract,
    ):
        outside.chmod(0o777)  # So that only the sandbox stands in the way.
        feats: list[Feat] = [
            ("read another job's folder", "list", str(outside)),
            ("see other programs", "list", f"/proc/{os.getpid()}"),
            ("use the network", "connect", network.getsockname()[1]),
            ("reach a socket like the display's", "connect", os.fsdecode(abstract.getsockname())),
        ]
        if escapes := await attempt(sandbox, Grants(), feats):
            return Verdict.FAILS, f"A test job could {', '.join(escapes)}.", _GET_FULL
    return Verdict.HOLDS, f"A test job could not {', or '.join(name for name, _, _ in feats)}.", ""


async def _grants(sandbox: LinuxSandbox, grants: Grants) -> Outcome:
    if not any(grants):
        return Verdict.ABSENT, "The policy gives jobs neither the network nor any folder.", ""
    given, reasons = await asyncio.to_thread(sandbox.enforceable, grants)
    if reasons:
        return Verdict.WEAK, reasons, "Mend that, or take the grant out of the policy."
    names = ["the network"] * given.network + [*given.readable, *given.writable]
    return Verdict.HOLDS, f"A test job could use {', '.join(names)}, and could reach no display or other socket.", ""


async def _priority(sandbox: LinuxSandbox) -> Outcome:
    """A test job and an ordinary program compete for one core."""
    core = max(os.sched_getaffinity(0))
    async with _running(sandbox, "echo; while :; do :; done", idle=True) as (job, output):
        await _until_it_grows(output)
        os.sched_setaffinity(job.first, [core])
        rival = await asyncio.create_subprocess_exec(
            "/bin/sh", "-c", "i=0; while [ $((i += 1)) -lt 9999999 ]; do :; done", start_new_session=True
        )
        try:
            os.sched_setaffinity(rival.pid, [core])
            await asyncio.sleep(priority.RATION_SECONDS * 2)
            before = _seconds_run(job.first), _seconds_run(rival.pid)
            await asyncio.sleep(0.6)
            jobs, rivals = _seconds_run(job.first) - before[0], _seconds_run(rival.pid) - before[1]
        finally:
            rival.kill()
            await rival.wait()
    share = jobs / max(jobs + rivals, 0.01)
    said = f"Beside an ordinary program, a test job took {share:.0%} of the time that the two had on one core."
    if share > _MOST_SHARE:
        return Verdict.FAILS, said, _GET_SCOPE
    if group := cgroups.weighs_against_owner(sandbox.cgroup_parent):
        weighed = f"But systemd gives {group.name}, where it ran, as much time as any other application."
        return Verdict.WEAK, f"{said} {weighed}", _GET_SCOPE
    return Verdict.HOLDS, said, ""


def _seconds_run(pid: int) -> float:
    process = Process.read(pid)
    return process.user + process.system if process else 0.0
