"""The shadow's part in local jobs. The manager says when each runs; what runs is the ledger's word alone."""

import errno
import logging
import os
import shutil
import sqlite3
import subprocess
import threading
from collections import Counter
from contextlib import closing

import msgspec

from idlepool.durable import private_folder, write_file
from idlepool.errors import UserError
from idlepool.formats.userlog import RunUsage
from idlepool.home import Home
from idlepool.locks import try_lock
from idlepool.protocol import channel, local_jobs
from idlepool.protocol.api import LocalJob
from idlepool.protocol.ids import AttemptId, HoldCode, JobId, VacateCode
from idlepool.protocol.pool_client import PoolClient
from idlepool.relaunch import module_command, start_apart
from idlepool.submitter.intentions import LocalProgram
from idlepool.submitter.ledger import Ledger
from idlepool.submitter.local.run_folder import RunFolder

log = logging.getLogger(__name__)

_GLANCE_SECONDS = 0.2
_RETRY_SECONDS = 2
_MOST_LOCAL_JOBS = max(os.cpu_count() or 1, 2)
_MOST_SCHEDULER_JOBS = 20
"""Counted apart: they mostly wait, and often for local jobs."""
_LOST = channel.Evicted("its run on the submitting machine was cut short", VacateCode.STARTER_ERROR, RunUsage())


class LocalRuns:
    def __init__(self, home: Home, ledger: Ledger) -> None:
        self._home, self._ledger = home, ledger
        self._root = private_folder(home.shadow_folder / "local")
        self._keepers: dict[AttemptId, subprocess.Popen[bytes]] = {}
        self._programs: dict[JobId, LocalProgram | None] = {}

    def reconcile(self, listed: list[LocalJob]) -> list[channel.Report]:
        """Starts and stops jobs to match the manager's list, and returns all that there is to say of those on it."""
        wanted = {job.attempt: job for job in listed}
        known, going = self._folders(), []
        for attempt, run in known.items():
            if not self._has_ended(run):
                going.append(attempt.job)
                if attempt not in wanted or not wanted[attempt].should_run:
                    run.stop.touch()
            elif attempt not in wanted:
                shutil.rmtree(run.path, ignore_errors=True)
        self._keepers = {attempt: keeper for attempt, keeper in self._keepers.items() if keeper.poll() is None}
        jobs = {*going, *(attempt.job for attempt in wanted)}
        self._programs = {job: self._programs.get(job) or self._ledger.program(job) for job in jobs}
        running = Counter(program.is_scheduler for job in going if (program := self._programs[job]))
        for job in listed:
            if job.attempt not in known and job.attempt.job not in going and self._admit(job, running):
                going.append(job.attempt.job)
        return [report for attempt, run in self._folders().items() if attempt in wanted for report in run.reports()]

    def is_idle(self) -> bool:
        return not self._folders()

    def _folders(self) -> dict[AttemptId, RunFolder]:
        return {attempt: RunFolder(path) for path in self._root.iterdir() if (attempt := AttemptId.parse(path.name))}

    def _has_ended(self, run: RunFolder) -> bool:
        """If its keeper has died, whatever is left of the job is killed before it may run again."""
        keeper = self._keepers.get(run.attempt)
        if run.outcome.exists():
            return True
        if (keeper and keeper.poll() is None) or (lock := try_lock(run.lock)) is None:
            return False
        with lock:
            if not run.outcome.exists():
                run.kill_processes()
                run.conclude(_LOST if run.begun.exists() or not keeper else _fault("shadow.log says why"))
        return True

    def _admit(self, job: LocalJob, running: Counter[bool]) -> bool:
        """True if it was started."""
        if AttemptId.parse(str(job.attempt)) is None:
            return False
        program = self._programs[job.attempt.job]
        if job.started:
            self._folder_for(job).conclude(_LOST)
        elif not job.should_run:
            self._folder_for(job).conclude(channel.Declined("it was stopped before it started"))
        elif program is None or program.is_dag:
            self._folder_for(job).conclude(_fault("this home has no record of submitting it as a local job"))
        elif running[program.is_scheduler] < (_MOST_SCHEDULER_JOBS if program.is_scheduler else _MOST_LOCAL_JOBS):
            running[program.is_scheduler] += 1
            run = self._folder_for(job)
            write_file(run.program, msgspec.json.encode(program))
            command = module_command("idlepool.submitter.local.keeper", self._home.state, run.path)
            self._keepers[job.attempt] = start_apart(command, stdin=subprocess.DEVNULL)
            return True
        return False

    def _folder_for(self, job: LocalJob) -> RunFolder:
        return RunFolder(private_folder(self._root / str(job.attempt)))


def _fault(cause: str) -> channel.Faulted:
    reason = f"the job cannot be started: {cause}"
    return channel.Faulted(reason, HoldCode.FAILED_TO_CREATE_PROCESS, errno.EINVAL, RunUsage())


class LocalRunner:
    """Runs `LocalRuns` on a thread, so that neither a long poll nor a large download holds it up."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._listed: list[LocalJob] = []
        self._news = threading.Event()
        self._sent: set[tuple[AttemptId, int]] = set()
        self._is_closing = False
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def follow(self, listed: list[LocalJob]) -> None:
        if listed or self._listed or self._is_closing:
            self._listed = listed
            self._news.set()
        if self._thread.ident is None:
            self._thread.start()

    def repeat_reports(self) -> None:
        """For a manager that has been restored."""
        self._sent = set()

    def finish(self) -> None:
        """For when the home has no job left: returns once nothing of any runs."""
        self._is_closing = True
        self.follow([])
        self._thread.join()

    def _serve(self) -> None:
        last_obstacle = ""
        with closing(Ledger(self._home)) as ledger:
            runs = LocalRuns(self._home, ledger)
            while True:
                self._news.clear()
                try:
                    reports = runs.reconcile(self._listed)
                    if unsent := [report for report in reports if (report.attempt, report.number) not in self._sent]:
                        with closing(PoolClient(self._home)) as client:
                            local_jobs.report(client, unsent)
                    self._sent, last_obstacle = {(report.attempt, report.number) for report in reports}, ""
                    pause = None if runs.is_idle() else _GLANCE_SECONDS
                except (UserError, OSError, sqlite3.OperationalError) as obstacle:
                    if str(obstacle) != last_obstacle:
                        log.warning("Local jobs: %s", last_obstacle := str(obstacle))
                    pause = _RETRY_SECONDS
                if self._is_closing and pause != _GLANCE_SECONDS:
                    return
                self._news.wait(pause)
