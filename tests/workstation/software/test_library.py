import io
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from idlepool.protocol.holdings import holding_key
from idlepool.protocol.software import Environment
from idlepool.workstation.sandbox.interface import Level
from idlepool.workstation.software.library import Library, Unbuildable
from idlepool.workstation.starter import cache as cache_module
from idlepool.workstation.starter.cache import Cache
from idlepool.workstation.starter.ledger import Ledger
from rigs.api_callers import entry_for
from rigs.waiting import wait_until

MIB, DAY = 1 << 20, 86400
A, B, C = (Environment("LINUX", "X86_64", (), 1100, (), (name,)) for name in "abc")


def unhurried(size):
    pass


class Desk:
    def __init__(self, root):
        self.root, self.enrolment, self.level = root, "first pool", Level.NONE
        self.start()

    def start(self):
        self.told = [()]
        self.ledger = Ledger(self.root, lambda: self.enrolment, self.told.append)
        self.library = Library(self.root / "software", self.ledger, self.level)
        self.cache = Cache(self.root / "cache", self.ledger)
        self.library.recover()

    def restart(self):
        self.ledger.close()
        self.start()
        self.library.finish_clearing()

    def begin(self, software):
        copy = self.library.obtain("alice", software, unhurried)
        copy.files.mkdir(parents=True)
        (copy.files / "data").write_bytes(b"x" * MIB)
        return copy

    def build(self, software, *, seconds_ago=0, in_use=False):
        self.library.seal(copy := self.begin(software), {}, [], unhurried)
        if not in_use:
            self.library.release(copy)
        copy.item.used_at = time.time() - seconds_ago
        return copy

    def fetch(self, content):
        self.cache.fetch("alice", entry_for("in", content), io.BytesIO(), lambda into: into.write(content), unhurried)

    def kept(self):
        self.ledger.tend()
        self.library.finish_clearing()
        kept = [each for each in (A, B, C) if holding_key("alice", each.key) in self.told[-1]]
        assert len(list(self.library.folder.glob("*"))) == len(kept)
        return kept


@pytest.fixture
def desk(tmp_path):
    made = Desk(tmp_path)
    yield made
    made.ledger.close()
    made.library.finish_clearing()


def test_only_what_was_finished_in_this_pool_outlasts_a_restart(desk):
    desk.build(A)
    desk.begin(B).workshop.mkdir()
    desk.build(C).label_file.write_text('{"identity": ')
    desk.restart()
    assert desk.kept() == [A] and not desk.library.find("bob", A)
    desk.enrolment = "second pool"
    desk.restart()
    assert desk.kept() == []


def test_what_was_built_at_another_level_of_the_sandbox_is_dropped(desk):
    desk.build(A)
    desk.level = Level.FULL
    desk.restart()
    assert desk.kept() == []


def test_software_and_inputs_share_the_cap_and_the_least_recently_used_goes(desk):
    desk.ledger.bound(int(3.5 * MIB), 0)
    desk.build(A, seconds_ago=300)
    desk.fetch(b"i" * MIB)
    desk.build(B, seconds_ago=200)
    desk.fetch(b"j" * MIB)
    assert desk.kept() == [B] and len(list(desk.cache.folder.iterdir())) == 2
    desk.build(C)
    assert desk.kept() == [B, C] and len(list(desk.cache.folder.iterdir())) == 1


@pytest.mark.parametrize(("free_mib", "left"), [(3000, [B, C]), (500, [C])])
def test_a_low_disk_gets_back_all_but_what_jobs_use(desk, monkeypatch, free_mib, left):
    desk.build(A, seconds_ago=300)
    desk.build(B)
    desk.build(C, seconds_ago=300, in_use=True)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free_mib * MIB, total=100_000 * MIB))
    assert desk.kept() == left


def test_it_expires_later_than_an_input(desk):
    desk.build(A, seconds_ago=15 * DAY)
    desk.build(B, seconds_ago=13 * DAY)
    assert desk.kept() == [B]


def test_software_for_which_there_is_no_room_displaces_nothing(desk):
    desk.build(A, seconds_ago=300)
    desk.ledger.bound(1050 << 10, 0)
    with pytest.raises(OSError, match="no room"):
        desk.begin(B)
    assert desk.kept() == [A]


def test_jobs_that_wait_for_a_build_share_its_failure(desk):
    copy, asked = desk.begin(A), []
    with ThreadPoolExecutor() as jobs:
        waiting = jobs.submit(desk.library.obtain, "alice", A, asked.append)
        wait_until(lambda: asked, "the other job to ask")
        copy.failure = "step 1 failed"
        desk.library.release(copy)
    assert isinstance(waiting.exception(), Unbuildable) and desk.kept() == []


def test_no_link_that_a_build_left_is_followed(desk, tmp_path):
    (outside := tmp_path / "outside/bin").mkdir(parents=True)
    (outside / "large").write_bytes(bytes(4 * MIB))
    copy = desk.begin(A)
    (copy.files / "way").symlink_to(outside.parent)
    desk.library.seal(copy, {}, ["way/bin", "../../../outside"], unhurried)
    assert copy.item.size < 2 * MIB
    assert copy.label.program_folders["way/bin"] == copy.label.program_folders["../../../outside"] == 0
    desk.library.release(copy)
    desk.enrolment = ""
    assert desk.kept() == [] and (outside / "large").exists()


def test_the_manager_hears_of_large_inputs_and_only_of_changes(desk, monkeypatch):
    monkeypatch.setattr(cache_module, "LARGE_INPUT_BYTES", 100)
    for content in (b"small", large := b"l" * 100, large):
        desk.fetch(content)
    desk.ledger.tend()
    assert desk.told == [(), (holding_key("alice", entry_for("in", large).sha256),)]
