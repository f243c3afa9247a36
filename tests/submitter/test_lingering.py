from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from idlepool.submitter import lingering, submitting
from idlepool.submitter.ledger import Ledger
from idlepool.submitter.shadow import run_shadow
from rigs.waiting import wait_until


@pytest.fixture
def researcher(pool):
    researcher = pool.researcher()
    researcher.write("job.sub", f"executable = /bin/sh\ninitialdir = {researcher.folder}\nlog = job.log\nqueue\n")
    return researcher


def submit_without_summoning(researcher):
    [cluster] = submitting.submit(researcher.home, researcher.folder / "job.sub", print)
    return cluster.id


def test_a_shadow_with_no_job_left_takes_up_the_next(researcher, monkeypatch):
    monkeypatch.setattr(lingering, "_LINGER_SECONDS", 60)
    first = submit_without_summoning(researcher)
    with ThreadPoolExecutor(1) as thread, closing(Ledger(researcher.home)) as ledger:
        shadow = thread.submit(run_shadow, researcher.home)
        researcher.wait_for_events(0)
        researcher.run("rm", first)
        wait_until(ledger.is_empty, "the shadow to finish with the first job")
        second = submit_without_summoning(researcher)
        monkeypatch.setattr(lingering, "_LINGER_SECONDS", 0)
        try:
            researcher.wait_for_events(0, 9, 0)
        finally:
            researcher.run("rm", second)
        shadow.result(60)


def test_before_it_goes_it_asks_for_jobs_that_only_the_manager_is_sure_of(pool, researcher, monkeypatch):
    monkeypatch.setattr(lingering, "_LINGER_SECONDS", 0)
    with closing(Ledger(researcher.home)) as ledger:
        assert not lingering.await_more_jobs(ledger)
        ledger.forget([submit_without_summoning(researcher)])
        assert lingering.await_more_jobs(ledger)
        pool.manager.stop()
        assert not lingering.await_more_jobs(ledger)
