"""Runs a probe as a real job, to see that a sandbox holds."""

import asyncio
import socket
import sys
from pathlib import Path

assert sys.platform == "linux"

from idlepool.workstation.sandbox.interface import CannotExecute, Launch, Level, SandboxFailure
from idlepool.workstation.sandbox.linux import LinuxSandbox

# The probe prints each thing that it could do. Of the shells, only bash can open a socket.
_PROBE = """#!/bin/sh
echo written > own-file && echo "write its own folder"
(read -r line < "$1") && echo "read a file outside its folder"
(echo written >> "$1") && echo "write a file outside its folder"
bash -c ': > "/dev/tcp/127.0.0.1/$0"' "$2" && echo "use the network"
exit 0
"""
_EXPECTED = "write its own folder"
_PATIENCE_SECONDS = 30


async def self_test(sandbox: LinuxSandbox) -> None:
    """Raises `SandboxFailure`, saying what did not hold."""
    try:
        with sandbox.root.trial_folder() as attempt:
            feats = await _run_probe(sandbox, attempt)
    except CannotExecute as error:
        raise SandboxFailure(f"a test job could not start: {error.strerror}") from error
    if _EXPECTED not in feats:
        raise SandboxFailure(f"a test job could not {_EXPECTED}")
    if escapes := [feat for feat in feats if feat != _EXPECTED and sandbox.level is not Level.NONE]:
        raise SandboxFailure(f"a test job could {' and '.join(escapes)}")


async def _run_probe(sandbox: LinuxSandbox, attempt: Path) -> list[str]:
    scratch, outside, report = attempt / "work", attempt / "outside", attempt / "report"
    scratch.mkdir()
    (scratch / "probe").write_text(_PROBE)
    (scratch / "probe").chmod(0o700)
    outside.write_text("private\n")
    outside.chmod(0o666)  # So that only the sandbox stands in the way.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        argv = ["./probe", str(outside), str(listener.getsockname()[1])]
        launch = Launch(scratch, argv, {}, None, report, attempt / "errors", cpus=1, memory_mib=16)
        # At idle priority the probe would take seconds on a busy machine.
        job = await sandbox.start(launch, idle=False)
        try:
            ended = await asyncio.wait_for(job.wait(), _PATIENCE_SECONDS)
        except TimeoutError:
            raise SandboxFailure("a test job did not finish") from None
        finally:
            job.kill()
    if ended.code != 0:
        raise SandboxFailure(f"a test job ended with {f'signal {ended.signal}' if ended.signal else ended.code}")
    return report.read_text().splitlines()
