"""A bench that plays the starter: it makes attempt folders, starts jobs, and watches them from outside."""

import asyncio
import os
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from idlepool.workstation.sandbox import cgroups, wipe
from idlepool.workstation.sandbox.choice import enclosure_for
from idlepool.workstation.sandbox.interface import Launch, Level
from idlepool.workstation.sandbox.linux import LinuxSandbox
from idlepool.workstation.sandbox.scratch import ScratchRoot
from rigs.waiting import wait_until

LEVELS = {
    Level.FULL: pytest.param(Level.FULL, marks=pytest.mark.needs("bubblewrap")),
    Level.REDUCED: pytest.param(Level.REDUCED, marks=pytest.mark.needs("landlock")),
    Level.NONE: Level.NONE,
}

AGENT = """
import asyncio, sys
from pathlib import Path
from idlepool.workstation.sandbox import cgroups
from idlepool.workstation.sandbox.choice import enclosure_for
from idlepool.workstation.sandbox.interface import Launch, Level
from idlepool.workstation.sandbox.linux import LinuxSandbox
from idlepool.workstation.sandbox.scratch import ScratchRoot

async def main(level, freezer, root, scratch, mark):
    level, scratch = Level(level), Path(scratch)
    parent = cgroups.find_parent() if freezer == "cgroup" else None
    sandbox = LinuxSandbox(level, enclosure_for(level), ScratchRoot(Path(root)), parent)
    output = scratch.parent / "stdout"
    job = await sandbox.start(Launch(scratch, ["./job"], {"MARK": mark}, None, output, output, 1, 64))
    await asyncio.to_thread(input)
    print(job.freeze(), flush=True)
    await job.wait()

asyncio.run(main(*sys.argv[1:]))
"""


def pytest_generate_tests(metafunc):
    """A test runs at every level, unless it or its module names the levels in a `level` parameter."""
    chosen = any(mark.args[0] == "level" for mark in metafunc.definition.iter_markers("parametrize"))
    if "level" in metafunc.fixturenames and not chosen:
        metafunc.parametrize("level", LEVELS.values())


class Attempt:
    def __init__(self, bench, program):
        self.bench = bench
        self.mark = uuid.uuid4().hex
        self.folder = bench.sandbox.scratch_root / self.mark
        self.scratch = self.folder / "work"
        self.folder.mkdir(mode=0o700)
        self.scratch.mkdir(mode=0o700)
        if isinstance(program, str):
            program = (program if program.startswith("#!") else f"#!/bin/sh\n{program}").encode()
        (self.scratch / "job").write_bytes(program)
        (self.scratch / "job").chmod(0o700)

    def launch(self, *arguments, environment=(), **changes):
        usual = {
            "scratch": self.scratch,
            "argv": ["./job", *map(str, arguments)],
            "environment": {"MARK": self.mark, **dict(environment)},
            "stdin": None,
            "stdout": self.folder / "stdout",
            "stderr": self.folder / "stderr",
            "cpus": 1,
            "memory_mib": 512,
        }
        return Launch(**usual | changes)

    def start(self, *arguments, **changes):
        self.job = self.bench.runner.run(self.bench.sandbox.start(self.launch(*arguments, **changes)))
        return self

    def wait(self):
        self.exit = self.bench.runner.run(self.job.wait())
        return self.exit

    def wait_for_output(self, text):
        self.bench.wait_until(lambda: text in self.stdout, lambda: f"{text!r}; stderr is {self.stderr!r}")

    @property
    def stdout(self):
        return self._text("stdout")

    @property
    def stderr(self):
        return self._text("stderr")

    def _text(self, name):
        return (self.folder / name).read_text() if (self.folder / name).exists() else ""

    def pids(self):
        """The job's living processes, known by their environment and not by the sandbox's own means."""
        found = []
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                if f"MARK={self.mark}".encode() in Path(f"/proc/{pid}/environ").read_bytes():
                    found.append(int(pid))
        return found


class Bench:
    def __init__(self, runner, level, freezer, wished_for):
        parent = cgroups.find_parent() if freezer != "signals" else None
        if freezer == "cgroup" and not parent:
            pytest.skip("this account may not make cgroups")
        self.runner, self.level, self.freezer, self.wished_for = runner, level, freezer, wished_for
        self.sandbox = LinuxSandbox(level, enclosure_for(level), ScratchRoot(wished_for), parent)
        self.agents = []

    def prepare(self, program):
        return Attempt(self, program)

    def start(self, program, *arguments, **changes):
        return self.prepare(program).start(*arguments, **changes)

    def run(self, program, *arguments, **changes):
        attempt = self.start(program, *arguments, **changes)
        attempt.wait()
        return attempt

    def output_of(self, program, *arguments, **changes):
        attempt = self.run(program, *arguments, **changes)
        assert attempt.exit.code == 0, attempt.stderr
        return attempt.stdout

    def start_in_another_agent(self, attempt):
        """The agent freezes the job when it is sent a line, and answers with the number of processes."""
        argv = [sys.executable, "-c", AGENT, self.level, self.freezer, self.wished_for, attempt.scratch, attempt.mark]
        self.agents.append(subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0))
        return self.agents[-1]

    def let_run(self, seconds):
        self.runner.run(asyncio.sleep(seconds))

    def wait_until(self, condition, what):
        return wait_until(lambda: self.let_run(0.01) or condition(), what, timeout=90, interval=0)


@pytest.fixture
def freezer():
    return "best"


@pytest.fixture
def bench(level, freezer, tmp_path):
    with asyncio.Runner() as runner:  # Closing the loop ends any job that is left.
        bench = Bench(runner, level, freezer, tmp_path / "home" / "scratch")
        yield bench
    for agent in bench.agents:
        with agent:
            agent.kill()
    wipe(bench.sandbox.scratch_root)
    cgroups.find_parent()
