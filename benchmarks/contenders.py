"""idlepool and HTCondor behind one face, so that a benchmark puts the same files and commands to both."""

import re
import shlex
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import psutil

from rigs.htcondor_pool import HTCondorPool
from rigs.pool import ALWAYS, IDLEPOOL, Pool
from rigs.waiting import wait_until

SLOTS = 2
SUBMITTED, TERMINATED = 0, 5


class Contender(ABC):
    """A pool on this machine, with one user and at most one workstation."""

    work: Path
    """The user's folder."""

    @abstractmethod
    def manager(self) -> psutil.Process:
        """The process that holds the queue."""

    @abstractmethod
    def workstation(self) -> psutil.Process:
        """The process beneath which jobs run."""

    @abstractmethod
    def shadows(self) -> list[psutil.Process]: ...

    @abstractmethod
    def _command(self, verb: str) -> str: ...

    @abstractmethod
    def _shell(self, script: str) -> str: ...

    def run(self, verb: str, *arguments: str) -> tuple[float, float, str]:
        """When the command began and ended, and what it printed. The way to the user's shell is not counted."""
        said = self._shell(f"date +%s.%N; {self._command(verb)} {shlex.join(arguments)}; date +%s.%N")
        began, *lines, ended = said.splitlines()
        return float(began), float(ended), "\n".join(lines)

    def describe(self, script: str, commands: str, jobs: int = 1) -> None:
        """As job.sub."""
        (self.work / "job.sh").write_text(f"#!/bin/sh\n{script}\n")
        (self.work / "job.sh").chmod(0o755)
        always = "executable = job.sh\nlog = job.log\nshould_transfer_files = yes"
        (self.work / "job.sub").write_text(f"{always}\n{commands}\nqueue {jobs}\n")

    def submit(self, script: str, commands: str = "", jobs: int = 1) -> str:
        """Returns the cluster."""
        self.describe(script, commands, jobs)
        return re.findall(r"cluster (\d+)", self.run("submit", "job.sub")[2])[0]

    def logged(self, event: int) -> int:
        log = self.work / "job.log"
        return len(re.findall(rf"(?m)^{event:03} \(", log.read_text())) if log.exists() else 0

    def wait_for_log(self, event: int, count: int, interval: float = 0.05) -> None:
        wait_until(lambda: self.logged(event) >= count, f"{count} of event {event}", timeout=600, interval=interval)


class Idlepool(Contender):
    def __init__(self, pool: Pool, has_workstation: bool) -> None:
        pool.manager.start()
        policy = f"{ALWAYS}MinimumSandbox = full\nMaxJobCpus = {SLOTS}\n"
        self._pool, self._desk = pool, pool.workstation("desk", policy, start=has_workstation)
        self.researcher = pool.researcher()
        self.work = self.researcher.folder

    def manager(self) -> psutil.Process:
        return psutil.Process(self._pool.manager.process.pid)

    def workstation(self) -> psutil.Process:
        return psutil.Process(self._desk.process.pid)

    def shadows(self) -> list[psutil.Process]:
        return [shadow] if (shadow := self.researcher.shadow()) else []

    def _command(self, verb: str) -> str:
        return f"{shlex.quote(IDLEPOOL)} {verb}"

    def _shell(self, script: str) -> str:
        shell = ["sh", "-ec", script]
        done = subprocess.run(shell, cwd=self.work, env=self.researcher.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout


class HTCondor(Contender):
    def __init__(self, pool: HTCondorPool) -> None:
        self._pool, self.work = pool, pool.work

    def manager(self) -> psutil.Process:
        return self._named("condor_schedd")[0]

    def workstation(self) -> psutil.Process:
        return self._named("condor_startd")[0]

    def shadows(self) -> list[psutil.Process]:
        return self._named("condor_shadow")

    def _command(self, verb: str) -> str:
        return f"condor_{verb}"

    def _shell(self, script: str) -> str:
        return self._pool.run(script)

    def _named(self, name: str) -> list[psutil.Process]:
        return [process for process in self._pool.processes() if is_named(process, name)]


def is_named(process: psutil.Process, name: str) -> bool:
    try:
        return process.name() == name
    except psutil.NoSuchProcess:
        return False


Opening = Callable[..., AbstractContextManager[Contender]]


@contextmanager
def idlepool_in(folder: Path, has_workstation: bool = True) -> Iterator[Contender]:
    with Pool(folder) as pool:
        yield Idlepool(pool, has_workstation)


@contextmanager
def htcondor_in(folder: Path, has_workstation: bool = True) -> Iterator[Contender]:
    """With its own timers. Only its limits on a submit are raised."""
    config = f"MAX_JOBS_PER_SUBMISSION = 1000000\nMAX_JOBS_PER_OWNER = 1000000\nSTART = {has_workstation}\n"
    with HTCondorPool(folder, cpus=SLOTS, config=config) as pool:
        yield HTCondor(pool)
