"""Tries each grant on a real job, against sockets and folders made for the purpose, before the machine offers it."""

import asyncio
import os
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

assert sys.platform == "linux"

from idlepool.protocol.grants import Grants
from idlepool.workstation.sandbox.granting import X11_PORTS, objection_to
from idlepool.workstation.sandbox.interface import Launch, Level, SandboxFailure
from idlepool.workstation.sandbox.launcher import landlock

if TYPE_CHECKING:
    from idlepool.workstation.sandbox.linux import LinuxSandbox

Feat = tuple[str, str, str | int]
"""Its name in words; `connect`, `list` or `write`; and a path, or a port on loopback."""

_PATIENCE_SECONDS = 20


class GrantTrials:
    """What held is remembered. What failed is tried again when next asked for, since the owner may have mended it."""

    def __init__(self, sandbox: "LinuxSandbox") -> None:
        self._sandbox = sandbox
        self._held: set[Grants] = set()
        self._lock = threading.Lock()

    def enforceable(self, grants: Grants) -> tuple[Grants, str]:
        if not any(grants):
            return Grants(), ""
        if self._sandbox.level is not Level.FULL:
            return Grants(), "Jobs get neither the network nor folders, because that needs the full sandbox."
        # A thread of its own, since the caller's may already be running a loop.
        with self._lock, ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, self._sift(grants)).result()

    async def _sift(self, grants: Grants) -> tuple[Grants, str]:
        reasons = []

        async def holds(what: str, one: Grants, objection: str | None) -> bool:
            if not objection and one not in self._held:
                try:
                    objection = await (self._try_network() if one.network else self._try_folder(one))
                except (SandboxFailure, OSError) as failure:
                    objection = f"could not be given to a test job ({str(failure) or 'it did not finish'})"
                if objection and not one.network and self._sandbox.root.account:
                    objection += ". The agent is root, so jobs run as `nobody`, who needs leave to reach and use it"
            if objection:
                reasons.append(f"Jobs do not get {what}, because it {objection}.")
            else:
                self._held.add(one)
            return not objection

        async def sifted(kind: str, folders: tuple[str, ...]) -> tuple[str, ...]:
            kept = []
            for folder in folders:
                one = Grants(writable=(folder,)) if kind == "writable" else Grants(readable=(folder,))
                if await holds(folder, one, objection_to(folder, grants, self._sandbox.root)):
                    kept.append(folder)
            return tuple(kept)

        too_old = "needs Linux 6.7 with Landlock, to keep jobs from the display"
        network = grants.network and await holds(
            "the network", Grants(network=True), too_old if landlock.version() < landlock.GUARDS_PORTS_SINCE else None
        )
        given = Grants(network, await sifted("readable", grants.readable), await sifted("writable", grants.writable))
        return given, " ".join(reasons)

    async def _try_network(self) -> str | None:
        with (
            socket.create_server(("127.0.0.1", 0)) as ordinary,
            _listen_like_a_display() as display,
            socket.create_server("", family=socket.AF_UNIX) as abstract,
        ):
            feats: list[Feat] = [
                ("use the network", "connect", ordinary.getsockname()[1]),
                ("reach a display over TCP", "connect", display.getsockname()[1]),
                ("reach an abstract socket", "connect", os.fsdecode(abstract.getsockname())),
            ]
            return await self._verdict(Grants(network=True), feats, wanted=1)

    async def _try_folder(self, one: Grants) -> str | None:
        [folder] = one.readable or one.writable
        feats: list[Feat] = [("read it", "list", folder), ("write to it", "write", folder)]
        return await self._verdict(one, feats, wanted=2 if one.writable else 1)

    async def _verdict(self, grants: Grants, feats: list[Feat], wanted: int) -> str | None:
        """The first `wanted` feats must work, and no other."""
        done = await attempt(self._sandbox, grants, feats)
        if missed := [name for name, _, _ in feats[:wanted] if name not in done]:
            return f"failed a trial: a test job could not {' or '.join(missed)}"
        if escapes := done[wanted:]:
            return f"failed a trial: a test job could {' and '.join(escapes)}"
        return None


async def attempt(sandbox: "LinuxSandbox", grants: Grants, feats: list[Feat]) -> list[str]:
    """The feats that a job with these grants could do. It also tries a named socket that is in its plain sight."""
    with sandbox.root.trial_folder() as folder, ExitStack() as stack:
        (scratch := folder / "work").mkdir()
        if grants.readable or grants.writable:
            stack.callback(os.close, handle := os.open(scratch, os.O_PATH))  # A socket's path must be short.
            stack.enter_context(socket.create_server(f"/proc/self/fd/{handle}/socket", family=socket.AF_UNIX))
            feats = [*feats, ("reach another program's socket", "connect", "socket")]
        report = folder / "report"
        launch = Launch(scratch, ["trial"], {}, None, report, Path(os.devnull), 1, memory_mib=64, grants=grants)
        job = await sandbox.start(launch, idle=False, trial=feats)
        try:
            ended = await asyncio.wait_for(job.wait(), _PATIENCE_SECONDS)
        finally:
            job.kill()
        if ended.code != 0:
            raise SandboxFailure("it ended early")
        return report.read_text().splitlines()


def _listen_like_a_display() -> socket.socket:
    for port in reversed(X11_PORTS):
        with suppress(OSError):
            return socket.create_server(("127.0.0.1", port))
    raise SandboxFailure("no display's port is free to try")
