import itertools
import sqlite3
from contextlib import closing

import msgspec
import pytest

from idlepool.manager import pruning
from idlepool.manager.backup.rewinding import rewind
from idlepool.manager.enrolments import Enrolments
from idlepool.manager.schedd import store
from idlepool.protocol.api import Action, DeliveryRequest, InviteRequest, ProcSubmission, Role, Selection
from idlepool.protocol.ids import JobPattern
from rigs.api_callers import submission
from rigs.dag_jobs import deliver, start_dag
from rigs.waiting import wait_until

DAY, HOME = 86400, "home-of-alice"


class Keeper:
    """Submits as a client does, with a key, and lets the days pass for the pruner."""

    def __init__(self, bench):
        self.bench, self.store, self.now = bench, bench.store, bench.now.wall
        self._pruner = pruning.Pruner(bench.database, lambda: bench.core.queue)
        keys = map("key-{}".format, itertools.count())
        bench._clusters = (bench.store.reserve_cluster(HOME, key) for key in keys)
        self.store.remember("history_jobs", 3)

    def finish(self, *jobs):
        for job in jobs:
            self.bench.act("remove", job)
        deliver(self.bench, *jobs)

    def run(self, clusters, size=1):
        for _ in range(clusters):
            self.finish(*self.bench.submit(procs=[""] * size))

    def prune(self, days=0):
        for day in range(days + 1):
            self.now += DAY if day else 0
            steps = len(list(self._pruner.steps(self.now)))
        return steps

    def history(self):
        return [(ad["ClusterId"], ad["ProcId"]) for ad in self.store.history(None, None, 10**6)]

    def count(self, table):
        return self.bench.database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


@pytest.fixture
def keeper(bench):
    return Keeper(bench)


def test_the_newest_jobs_stay_and_the_rest_go_a_few_at_a_time(keeper, monkeypatch):
    monkeypatch.setattr(pruning, "ROWS_A_STEP", 4)
    keeper.run(10, size=2)
    assert keeper.prune() == 5
    assert keeper.history() == [(10, 1), (10, 0), (9, 1)]
    assert keeper.store.cluster(8) is None


def test_a_pruned_job_is_told_from_one_that_never_was(keeper):
    keeper.run(2, size=4)
    keeper.prune()
    asked = [JobPattern(1), JobPattern(2, 0), JobPattern(2, 4), JobPattern(3)]
    assert [keeper.store.was_pruned(each) for each in asked] == [True, True, False, False]


def test_the_history_is_read_in_pages_while_it_is_pruned_and_added_to(keeper, monkeypatch):
    monkeypatch.setattr(store, "_FIRST_POSITIONS", 2)
    monkeypatch.setattr(store, "_LATER_POSITIONS", 3)
    keeper.store.remember("history_jobs", 9)
    keeper.run(10)
    assert [ad["ClusterId"] for ad in keeper.store.history(None, "alice", 6)] == [10, 9, 8, 7, 6, 5]
    ads = keeper.store.history(None, None, 100)
    assert next(ads)["ClusterId"] == 10
    keeper.run(1)
    keeper.prune()
    assert [ad["ClusterId"] for ad in ads] == [9, 8, 7, 6, 5, 4, 3]


def test_what_is_queued_or_undelivered_stays_however_old(keeper, bench):
    done, waiting = bench.submit("Mark = 7", ["", ""])
    (undelivered,) = bench.submit()
    keeper.finish(done)
    bench.act("remove", undelivered)
    story = bench.story(undelivered)
    keeper.run(5)
    keeper.prune(days=400)
    bench.restart()
    assert bench.ad_of(waiting)["Mark"] == 7
    assert bench.story(undelivered) == story != []
    assert keeper.store.is_reserved(waiting.cluster, HOME)


def test_a_key_names_its_cluster_for_a_week_and_its_number_is_never_given_again(keeper):
    keeper.run(10)
    keeper.prune(days=pruning.KEY_DAYS - 1)
    assert (keeper.store.reserve_cluster(HOME, "key-0"), keeper.store.owner_of(1)) == (1, "alice")
    keeper.prune(days=1)
    assert not keeper.store.is_reserved(1, HOME)
    assert keeper.count("clusters") == keeper.count("reservations") == 3
    assert keeper.store.reserve_cluster(HOME, "key-0") == 11


def test_the_highest_number_outlasts_its_jobs(keeper, bench):
    earlier = bench.submit(procs=[""] * 3)
    keeper.run(1)
    keeper.finish(*earlier)
    keeper.prune(days=30)
    assert keeper.store.reserve_cluster(HOME, "fresh") == 3


def test_a_restores_leap_is_not_undone(keeper, bench):
    keeper.run(10)
    restore = rewind(bench.database, keeper.now, keeper.now)
    keeper.prune(days=30)
    assert keeper.store.reserve_cluster(HOME, "fresh") > restore.leapt_to


def test_a_clock_that_leaps_ages_a_key_by_one_day(keeper):
    keeper.run(10)
    keeper.prune()
    keeper.now += 3650 * DAY
    keeper.prune(days=2)
    assert keeper.store.is_reserved(1, HOME)


def test_a_dags_keys_last_as_long_as_it_does(keeper, bench):
    dag = start_dag(bench)
    unsent, abandoned = keeper.store.reserve_cluster(HOME, "node"), keeper.store.reserve_cluster("other", "node")
    keeper.run(10)
    keeper.prune(days=30)
    assert keeper.store.is_reserved(unsent, HOME)
    assert keeper.store.owner_of(dag.cluster + 3) == "alice"
    assert not keeper.store.is_reserved(abandoned, "other")


def test_an_invite_is_forgotten_a_year_after_it_expires(keeper, bench):
    for days in (1, 500):
        Enrolments(bench.database).new_invite_secret(InviteRequest(Role.MACHINE, "", 1, days * DAY), keeper.now)
    keeper.prune(days=360)
    assert keeper.count("invites") == 2
    keeper.prune(days=20)
    assert keeper.count("invites") == 1


def test_the_file_stops_growing(keeper, bench):
    keeper.store.remember("history_jobs", 100)
    pages = []
    for _ in range(40):
        keeper.run(40)
        keeper.prune(days=1)
        pages.append(bench.database.execute("PRAGMA page_count").fetchone()[0])
    assert pages[0] < pages[19]
    assert pages[-1] <= pages[19] + 1  # Longer numbers may take a page more.


def test_a_real_manager_prunes_to_its_setting_and_a_pruned_submit_is_not_queued_again(pool):
    researcher = pool.researcher()
    with researcher.client() as client:
        first, second = submission(client), submission(client)
        second.clusters[0] = msgspec.structs.replace(second.clusters[0], procs=[ProcSubmission({}, 0)] * 1002)
        for each in first, second:
            client.submit(each)
            client.act(Action("remove", Selection([JobPattern(each.clusters[0].id)])))
            done = []
            while events := client.deliveries(DeliveryRequest(0, 0, delivered=done)).deliveries:
                done = [(event.job, event.number) for event in events]
    pool.manager.stop()
    pool.manager.start("--history", "1000")

    with researcher.client() as client:
        wait_until(lambda: not client.history(Selection([JobPattern(1)]), 1), pool.manager.log)
        client.submit(first)
        assert not client.jobs(Selection())
        assert len(client.history(Selection(attributes=["JobStatus"]), 5000)) == 1000
    assert "the history no longer has 2 of these jobs" in researcher.refused("wait", 2)
    for command in ("why", "wait"):
        assert "job 1 is over, and has since left the history, which keeps the last 1,000" in researcher.refused(
            command, 1
        )
    with closing(sqlite3.connect(pool.manager.home.manager_folder / "queue.sqlite")) as database:
        assert database.execute("SELECT value FROM settings WHERE name = 'history_jobs'").fetchone() == (1000,)
