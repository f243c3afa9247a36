from contextlib import closing

import pytest

from idlepool.formats.userlog import Aborted, Held, RunUsage, Terminated
from idlepool.home import Home
from idlepool.protocol.ids import JobId
from idlepool.submitter.intentions import Intention, Notification, Watch
from idlepool.submitter.ledger import Ledger

GOOD, BAD = (Terminated(code, None, RunUsage(), RunUsage(), 1, 1, 1) for code in (0, 1))
FINISHED, TROUBLE = "sweep has finished", "sweep is in trouble"


@pytest.mark.parametrize(
    ("when", "events", "titles"),
    [
        (Notification.COMPLETE, [BAD, BAD, GOOD], [FINISHED]),
        (Notification.COMPLETE, [Aborted("rm")] * 3, []),
        (Notification.ERROR, [GOOD, GOOD], []),
        (Notification.ERROR, [BAD, BAD, BAD], [TROUBLE]),
        (Notification.ERROR, [GOOD, BAD], [TROUBLE]),
        (Notification.ERROR, [Held("by its user", 1, 0)], []),
        (Notification.ERROR, [Held("out of memory", 34, 0)], [TROUBLE]),
        (Notification.ALWAYS, [BAD, BAD, GOOD], [TROUBLE, FINISHED]),
        (Notification.ALWAYS, [BAD], [FINISHED]),
    ],
)
def test_each_notice_is_due_once_though_events_come_twice_and_the_shadow_restarts(tmp_path, when, events, titles):
    jobs = [JobId(1, proc) for proc in range(len(events))]
    with closing(Ledger(Home.at(tmp_path))) as ledger:
        ledger.record({1: []}, 0, [Intention(job, None, Watch(1, "sweep", when, 0)) for job in jobs])
    shown = []
    for heard in zip(jobs, events, strict=True):
        for _ in range(2):
            with closing(Ledger(Home.at(tmp_path))) as ledger:
                shown += ledger.watchlist.hear([heard])
    assert [notice.title for notice in shown] == titles
