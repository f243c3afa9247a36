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
