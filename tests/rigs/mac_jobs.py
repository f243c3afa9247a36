"""Plays the starter for the macOS sandbox, whose handling of processes runs on any POSIX system."""

import asyncio
import tempfile
from dataclasses import replace
from pathlib import Path

import psutil

from idlepool.workstation.sandbox.interface import Launch
from rigs.waiting import wait_until

# Its parent ends at once, and it has a session of its own. It ends by itself, should a test fail.
DAEMON = """perl -MPOSIX -e 'fork and exit; setsid; fork and exit; $| = 1; print "$$\\n"; sleep 60'"""


def launch_of(sandbox, program, *arguments, **changes):
    folder = Path(tempfile.mkdtemp(dir=sandbox.scratch_root))
    (scratch := folder / "work").mkdir()
    (scratch / "job").write_bytes(program if isinstance(program, bytes) else f"#!/bin/sh\n{program}\n".encode())
    (scratch / "job").chmod(0o700)
    return replace(Launch(scratch, ["./job", *arguments], {}, None, folder / "out", folder / "err", 1, 256), **changes)


def run(sandbox, launch):
    async def to_its_end():
        return await (await sandbox.start(launch, idle=False)).wait()

    return asyncio.run(to_its_end())


async def until(condition, what):
    return await asyncio.to_thread(wait_until, condition, what)


def printed_pids(launch, count):
    words = launch.stdout.read_text().split() if launch.stdout.exists() else []
    return list(map(int, words)) if len(words) == count else None


def states(pids):
    def state(pid):
        try:
            return psutil.Process(pid).status().replace("zombie", "gone")
        except psutil.NoSuchProcess:
            return "gone"

    return set(map(state, pids))
