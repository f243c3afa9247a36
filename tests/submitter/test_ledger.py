from contextlib import closing

import pytest

from idlepool import clock
from idlepool.home import Home
from idlepool.protocol.ids import JobId
from idlepool.submitter.destination import Destination
from idlepool.submitter.intentions import Intention, LocalProgram
from idlepool.submitter.ledger import Ledger

HOUR, MONTH = 3600, 30 * 86400


@pytest.fixture
def ledger(tmp_path):
    with closing(Ledger(Home.at(tmp_path))) as ledger:
        ledger.record({7: [Destination(str(tmp_path))]}, now=0)
        yield ledger


@pytest.fixture
def given_up(ledger, monkeypatch):
    def ask(*, wall, awake):
        monkeypatch.setattr(clock, "awake", lambda: awake)
        return ledger.never_confirmed(wall)

    return ask


def test_a_submit_under_way_outlasts_a_sleep_or_a_step_of_the_clock(given_up):
    assert given_up(wall=MONTH, awake=1) == set()
    assert given_up(wall=2 * MONTH, awake=2) == set()
    assert given_up(wall=2 * MONTH + HOUR, awake=HOUR) == {7}


def test_a_node_that_a_dag_may_still_be_sending_is_kept(ledger, given_up):
    dag = Intention(JobId(6, 0), LocalProgram([], "", is_dag=True), None)
    ledger.record({6: [Destination("")]}, 0, [dag])
    ledger.confirm([6])
    assert given_up(wall=MONTH, awake=0) == given_up(wall=MONTH + HOUR, awake=HOUR) == set()
    ledger.forget([6])
    assert given_up(wall=MONTH + HOUR, awake=HOUR) == {7}


@pytest.mark.parametrize("size", [1, 100, 101, 250])
def test_each_job_of_a_sweep_has_its_own_record(ledger, size):
    destinations = [Destination("/work", f"/work/out.{proc}") for proc in range(size)]
    ledger.record({8: destinations}, 0)
    ledger.promise([], {JobId(8, size - 1): 3})
    found = ledger.jobs.of(JobId(8, proc) for proc in range(size + 200))
    assert found == {(8, proc): (each, 3 if proc == size - 1 else 0) for proc, each in enumerate(destinations)}
    assert ledger.jobs.count(8) == size
    ledger.forget([8])
    assert (ledger.jobs.count(8), ledger.lookup(JobId(8, 0))) == (0, None)
