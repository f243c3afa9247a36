import os

from idlepool.formats.userlog import Released
from idlepool.home import Home
from idlepool.protocol.api import Delivery
from idlepool.protocol.ids import JobId
from idlepool.submitter import feeds


def events(*numbers, cluster=1):
    return [Delivery(0, JobId(cluster, 0), number, 1e9, Released("why"), None, False) for number in numbers]


def test_each_event_is_read_once_though_a_crash_tore_and_repeated_some(tmp_path):
    home = Home.at(tmp_path)
    feeds.begin(home, 1, 1)
    reader, (path,) = feeds.Reader(home, 1), (home.shadow_folder / "feeds").iterdir()
    feeds.add(home, events(1, 2))
    path.write_bytes(path.read_bytes()[:-9])
    assert [entry.number for entry in reader.fresh()] == [1]
    feeds.add(home, events(1, 2, 3) + events(1, cluster=2))
    assert [entry.number for entry in reader.fresh()] == [2, 3]
    assert list(path.parent.iterdir()) == [path]


def test_only_old_feeds_of_finished_clusters_are_discarded(tmp_path):
    home = Home.at(tmp_path)
    for cluster in (1, 2, 3):
        feeds.begin(home, cluster, 1)
    for old in "12":
        os.utime(home.shadow_folder / "feeds" / old, (0, 0))
    feeds.discard_old(home, {1})
    assert sorted(os.listdir(home.shadow_folder / "feeds")) == ["1", "3"]
