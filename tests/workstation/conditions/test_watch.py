import pytest

from idlepool.workstation.conditions.reading import Needs
from idlepool.workstation.conditions.watch import Pace, Watch

pytestmark = pytest.mark.timeout(20)
HOUR = 3600
BUSY = Needs(has_jobs=True)


def test_needs_that_change_during_a_look_are_met_without_a_rest():
    watch = Watch(Pace(HOUR, HOUR))
    rounds = watch.rounds(HOUR)
    assert next(rounds) == Needs()
    watch.configure(BUSY)
    assert next(rounds) == BUSY
    watch.close()
    assert list(rounds) == []


def test_the_watch_stays_close_after_a_job_that_came_and_went_between_two_looks():
    watch = Watch(Pace(HOUR, HOUR, aftermath=HOUR))
    rounds = watch.rounds(0.01)
    next(rounds)
    watch.configure(BUSY)
    watch.configure(Needs())
    assert [next(rounds) for _ in range(3)] == [Needs()] * 3


def test_only_changes_that_matter_are_reported_and_none_after_closing():
    watch, reports = Watch(Pace()), []
    watch.change(available_memory_mib=1000)
    watch.begin_reporting(reports.append)
    for available in (1031, 969, 968):
        watch.change(available_memory_mib=watch.steadied(available))
    watch.close()
    watch.change(available_memory_mib=1)
    assert [each.available_memory_mib for each in reports] == [1000, 968]
