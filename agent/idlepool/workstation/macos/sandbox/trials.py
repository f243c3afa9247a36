"""Probes, run as real jobs against files and sockets made for the purpose, that decide the level and the grants."""

import asyncio
import os
import socket
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

assert sys.platform != "win32"  # Before the imports that have the same guard.

from idlepool.protocol.grants import Grants
from idlepool.workstation.macos.native import kernel
from idlepool.workstation.macos.sandbox.granting import objection_to
from idlepool.workstation.macos.sandbox.job import Job
from idlepool.workstation.macos.sandbox.profile import CLOSED_SERVICES
from idlepool.workstation.macos.sandbox.tree import Mark
from idlepool.workstation.sandbox.interface import Level, SandboxFailure

if TYPE_CHECKING:
    from idlepool.workstation.macos.sandbox.seatbelt import MacSandbox

PREFIX = "self-test-"
_OWN, _NETWORK, _LIST, _WRITE = "write its own folder", "use the network", "list the folder", "write in the folder"
# It prints each thing that it could do, and then stays, so that the kernel can be asked about it.
_PROBE = f"""
echo written > own-file && echo "{_OWN}"
(read -r line < "$1") && echo "read a file outside its folder"
(echo written >> "$1") && echo "write a file outside its folder"
ln "$1" link && echo "link to a file outside its folder"
kill -0 "$2" && echo "signal another program"
/bin/bash -c ': > "/dev/tcp/127.0.0.1/$0"' "$3" && echo "{_NETWORK}"
/usr/bin/nc -U -w 1 "$4" < /dev/null && echo "reach another program's socket"
if [ -n "$5" ]; then
  ls "$5/" > /dev/null && echo "{_LIST}"
  made=$(mktemp "$5/.idlepool-XXXXXX") && rm "$made" && echo "{_WRITE}"
fi
echo done
exec sleep 60
"""
_PATIENCE_SECONDS = 30


class Trial(NamedTuple):
    job: Job
    output: Path
    mark: Mark

    async def lines_before(self, last: str) -> list[str]:
        while last not in (lines := self.output.read_text().splitlines()):
            if self.job.ending.done():
                raise SandboxFailure("a test job ended too soon")
            await asyncio.sleep(0.02)
        return lines[: lines.index(last)]


async def self_test(sandbox: "MacSandbox", grant: Grants | None = None) -> None:
    """Raises `SandboxFailure` unless a job can do just what it should. `grant` is the network, or one folder."""
    grant = grant or Grants()
    wanted = [_OWN, *[_NETWORK] * grant.network, *[_LIST] * len(grant.readable), *[_LIST, _WRITE] * len(grant.writable)]
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            feats = await _probe(sandbox, grant)
    except TimeoutError:
        raise SandboxFailure("a test job did not finish") from None
    except OSError as error:
        raise SandboxFailure(f"a test job could not be tried: {error}") from error
    if lacking := [feat for feat in wanted if feat not in feats]:
        raise SandboxFailure(f"a test job could not {' or '.join(lacking)}")
    if escapes := [feat for feat in feats if feat not in wanted and sandbox.level is Level.FULL]:
        raise SandboxFailure(f"a test job could {' and '.join(escapes)}")


async def _probe(sandbox: "MacSandbox", grant: Grants) -> list[str]:
    with ExitStack() as made:
        outside = made.enter_context(tempfile.NamedTemporaryFile(prefix=PREFIX, dir=sandbox.scratch_root))
        os.write(outside.fileno(), b"private\n")
        port = made.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        # A socket's path must be short.
        address = f"{made.enter_context(tempfile.TemporaryDirectory(prefix='idlepool-', dir='/tmp'))}/socket"
        made.enter_context(socket.create_server(address, family=socket.AF_UNIX))
        targets = (outside.name, os.getpid(), port, address, *grant.readable, *grant.writable)
        async with sandbox.trial(_PROBE, *targets, grants=grant) as trial:
            feats = await trial.lines_before("done")
            if sys.platform == "darwin" and sandbox.level is Level.FULL:
                feats += _as_the_kernel_says(trial)
            return feats


def _as_the_kernel_says(trial: Trial) -> list[str]:
    """Asked, not tried, since trying could show on the owner's screen."""
    pid = trial.job.first
    feats = [feat for name, feat in CLOSED_SERVICES.items() if kernel.sandbox_allows(pid, "mach-lookup", name)]
    is_told_apart = trial.mark.is_in_sandbox_of(pid) and not trial.mark.is_in_sandbox_of(os.getpid())
    return feats if is_told_apart else [*feats, "hide its processes"]


class GrantTrials:
    """What held is remembered. What failed is tried again, since the owner may have mended it."""

    def __init__(self, sandbox: "MacSandbox") -> None:
        self._sandbox = sandbox
        self._held: set[Grants] = set()

    def enforceable(self, grants: Grants) -> tuple[Grants, str]:
        if any(grants) and self._sandbox.level is not Level.FULL:
            return Grants(), "Jobs get neither the network nor folders, because that needs the full sandbox."
        reasons = []

        def holds(one: Grants, folder: str = "") -> bool:
            objection = folder and objection_to(folder, grants, self._sandbox.scratch_root)
            if objection := objection or self._failure_of(one):
                reasons.append(f"Jobs do not get {folder or 'the network'}: it {objection}.")
            return not objection

        given = Grants(
            grants.network and holds(Grants(network=True)),
            tuple(each for each in grants.readable if holds(Grants(readable=(each,)), each)),
            tuple(each for each in grants.writable if holds(Grants(writable=(each,)), each)),
        )
        return given, " ".join(reasons)

    def _failure_of(self, grant: Grants) -> str:
        if grant not in self._held:
            try:
                with ThreadPoolExecutor(1) as thread:  # The caller's may already be running a loop.
                    thread.submit(asyncio.run, self_test(self._sandbox, grant)).result()
            except SandboxFailure as failure:
                return f"failed its trial, where {failure}"
            self._held.add(grant)
        return ""
