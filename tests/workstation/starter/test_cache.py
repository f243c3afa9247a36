import io
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from idlepool.workstation.starter import ledger as ledger_module
from idlepool.workstation.starter.cache import Cache
from idlepool.workstation.starter.ledger import Ledger
from idlepool.workstation.starter.transfers import CalledOff
from rigs.api_callers import entry_for
from rigs.waiting import wait_until

KIB, GIB = 1 << 10, 1 << 30
A, B, C = (letter * 8 * KIB for letter in (b"a", b"b", b"c"))


class Desk:
    def __init__(self, folder):
        self.enrolment, self.downloads, self.paced = "first pool", [], []
        self.told = []
        self.ledger = Ledger(folder, lambda: self.enrolment, self.told.append)
        self.cache = Cache(folder / "cache", self.ledger)

    def fetch(self, content, user="alice", meanwhile=lambda: None):
        def download(into):
            self.downloads.append(content)
            into.write(content[:10])
            meanwhile()
            into.write(content[10:])

        into = io.BytesIO()
        self.cache.fetch(user, entry_for("data", content), into, download, self.paced.append)
        assert into.getvalue() == content

    def kept(self):
        try:
            return list(self.cache.folder.iterdir())
        except FileNotFoundError:  # The folder goes with its last file.
            return []


@pytest.fixture
def desk(tmp_path):
    made = Desk(tmp_path)
    yield made
    made.ledger.close()
    assert not made.cache.folder.exists()


def test_jobs_that_start_together_fetch_once_and_copy_at_the_owners_pace(desk):
    def others_wait():
        wait_until(lambda: len(desk.paced) >= 6, "every job to ask")

    with ThreadPoolExecutor(6) as jobs:
        list(jobs.map(lambda _: desk.fetch(A, meanwhile=others_wait), range(6)))
    assert desk.downloads == [A] and sum(desk.paced) == 5 * len(A)


def test_a_waiting_job_takes_over_from_one_that_is_called_off(desk):
    def call_off():
        others.append(jobs.submit(desk.fetch, A))
        wait_until(lambda: len(desk.paced) >= 2, "the other job to ask")
        raise CalledOff

    others = []
    with ThreadPoolExecutor() as jobs, pytest.raises(CalledOff):
        desk.fetch(A, meanwhile=call_off)
    others[0].result()
    desk.fetch(A)
    assert desk.downloads == [A, A]


def test_one_users_file_is_no_use_to_another(desk):
    desk.fetch(A)
    desk.fetch(A, "bob")
    assert desk.downloads == [A, A]


@pytest.mark.parametrize("damage", [lambda p: p.write_bytes(B), lambda p: p.write_bytes(b"a"), lambda p: p.unlink()])
def test_a_damaged_copy_is_replaced(desk, damage):
    desk.fetch(A)
    damage(desk.kept()[0])
    desk.fetch(A)
    desk.fetch(A)
    assert desk.downloads == [A, A]


def test_the_least_recently_used_goes_first_and_a_file_too_large_displaces_nothing(desk):
    desk.ledger.bound(16 * KIB, 0)
    for content in (A, B, A, C, A * 3, A, C, B):
        desk.fetch(content)
    assert desk.downloads == [A, B, C, A * 3, B] and len(desk.kept()) == 2


def test_it_gives_way_to_a_jobs_claim_under_the_owners_cap(desk):
    desk.fetch(A)
    desk.ledger.bound(GIB, GIB)
    wait_until(lambda: not desk.kept(), "the cache to empty")


def test_it_gives_way_when_the_disk_runs_low_even_in_the_middle_of_a_fetch(desk, monkeypatch):
    def run_low():
        monkeypatch.setattr(ledger_module.shutil, "disk_usage", lambda _: SimpleNamespace(free=GIB, total=100 * GIB))
        desk.ledger.tend()

    desk.fetch(A)
    desk.fetch(B, meanwhile=run_low)
    assert not desk.kept()


def test_it_goes_when_the_machine_leaves_the_pool(desk):
    desk.fetch(A)
    desk.enrolment = ""
    desk.ledger.tend()
    assert not desk.cache.folder.exists()


def test_a_cache_that_cannot_be_written_fails_no_job(desk):
    desk.cache.folder.touch()
    desk.fetch(A)
    desk.cache.folder.unlink()
