"""Real keepers and jobs, under a manager that is only a list."""

import os
from contextlib import closing

import pytest

from idlepool.home import Home
from idlepool.protocol import channel
from idlepool.protocol.api import LocalJob
from idlepool.protocol.ids import AttemptId, JobId
from idlepool.submitter.intentions import Intention, LocalProgram
from idlepool.submitter.ledger import Ledger
from idlepool.submitter.local import runner
from rigs.pool import Marker
from rigs.waiting import wait_until


@pytest.fixture
def runs_of(tmp_path):
    def recorded(*commands):
        programs = [LocalProgram(argv, str(tmp_path), grace_seconds=0.5) for argv in commands]
        ledger.record({}, 0, [Intention(JobId(1, proc), each, None) for proc, each in enumerate(programs)])
        return runs

    with closing(Ledger(Home.at(tmp_path))) as ledger:
        runs = runner.LocalRuns(Home.at(tmp_path), ledger)
        yield recorded
        wait_until(lambda: not runs.reconcile([]) and runs.is_idle(), "every run to be cleared away")


def listed(proc=0, should_run=True):
    return LocalJob(AttemptId(1, proc, 5, 1), should_run)


def outcomes(runs, jobs):
    def all_in():
        found = [report.news for report in runs.reconcile(jobs) if report.number == channel.OUTCOME_NUMBER]
        return len(found) == len(jobs) and found

    return wait_until(all_in, "the outcomes", interval=0.1)


def test_a_job_that_was_never_recorded_as_local_is_not_run(runs_of):
    (outcome,) = outcomes(runs_of(), [listed()])
    assert "no record" in outcome.reason


def test_a_missing_program_holds_the_job(runs_of):
    (outcome,) = outcomes(runs_of(["/nowhere/tool"]), [listed()])
    assert isinstance(outcome, channel.Faulted)
    assert "/nowhere/tool" in outcome.reason


def test_no_more_run_at_once_than_the_limit(runs_of, monkeypatch):
    monkeypatch.setattr(runner, "_MOST_LOCAL_JOBS", 1)
    alone = ["/bin/sh", "-c", "mkdir mine && sleep 0.7 && rmdir mine"]
    assert [each.exit_code for each in outcomes(runs_of(alone, alone), [listed(0), listed(1)])] == [0, 0]


def test_stopping_reaches_a_process_that_left_its_parent_and_ignores_signals(runs_of, tmp_path):
    marker = Marker()
    stray = f"(setsid sh -c 'trap \"\" TERM; touch ready; sleep 60; :' {marker} &); sleep 60"
    runs = runs_of(["/bin/sh", "-c", stray])
    wait_until(lambda: runs.reconcile([listed()]) and os.path.exists(tmp_path / "ready"), "the job to start")
    assert marker.processes()
    assert isinstance(outcomes(runs, [listed(should_run=False)])[0], channel.Evicted)
    assert not marker.processes()
